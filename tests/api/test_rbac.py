import msgspec

from api.rbac import PolicyRule


def test_roles_that_are_decoded_apart_hold_one_copy_of_the_same_verbs():
    one, other = (msgspec.json.decode('{"verbs": ["get", "list"]}', type=PolicyRule) for _ in range(2))
    assert one.verbs == ("get", "list")
    assert one.verbs is other.verbs
