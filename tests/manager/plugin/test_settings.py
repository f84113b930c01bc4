from importlib.metadata import version

from manager.plugin.settings import own_image


def test_the_variable_names_the_image_and_an_empty_one_is_unset():
    assert own_image({"WATCHBILL_IMAGE": "example.test/watchbill:1\n"}) == "example.test/watchbill:1"
    assert own_image({"WATCHBILL_IMAGE": " "}) == own_image({}) == f"watchbill:{version('watchbill')}"
