from fractions import Fraction

import pytest

from api import parse_quantity
from api.machinery.quantity import canonical_quantity


@pytest.mark.parametrize(
    ("text", "value", "canonical"),
    [
        (8, 8, "8"),
        ("8000m", 8, "8"),
        ("1.5", Fraction(3, 2), "1500m"),
        ("1.5Gi", 3 << 29, "1536Mi"),
        ("0.5Ki", 512, "512"),
        ("1000", 1000, "1k"),
        ("12e6", 12_000_000, "12e6"),
        ("1E", 10**18, "1E"),
        ("-0.1n", Fraction(-1, 10**9), "-1n"),
        ("0Gi", 0, "0"),
    ],
)
def test_quantities(text, value, canonical):
    assert (parse_quantity(text), canonical_quantity(text)) == (value, canonical)


@pytest.mark.parametrize("text", ["", "1K", "1 Gi", "Gi", "1e999999999", "1" * 5000])
def test_what_is_no_quantity(text):
    with pytest.raises(ValueError, match="not a quantity"):
        parse_quantity(text)
