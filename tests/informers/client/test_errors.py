from informers import Conflict, Gone
from informers.client.errors import error_from


def test_the_reason_of_an_error_counts_before_its_code_and_any_body_will_do():
    assert type(error_from(b'{"reason": "Expired", "code": 500}')) is Gone
    assert type(error_from(b"\xff<html>", 409)) is Conflict
