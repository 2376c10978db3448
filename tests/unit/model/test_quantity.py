from fractions import Fraction

import pytest

from moorage import format_quantity, parse_duration, parse_quantity, parse_resources


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("250m", Fraction(1, 4)),
        (".5", Fraction(1, 2)),
        ("1.5Gi", 3 * 2**29),
        ("2e9", 2 * 10**9),
        ("1E", 10**18),
        ("1E3", 1000),
        ("50E", 50 * 10**18),
        ("100n", Fraction(1, 10**7)),
        (0.1, Fraction(1, 10)),
        (4, 4),
    ],
)
def test_quantities_are_exact(text, value):
    assert parse_quantity(text) == value


@pytest.mark.parametrize("text", ["", "NaN", "2GB", "1K", "1 Gi", "1,5", "٣", "1e9999", True, None])
def test_what_is_not_a_quantity_is_refused(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        parse_quantity(text)


def test_resources_round_up():
    assert parse_resources({"cpu": "100u", "memory": "1100m"}) == {"cpu": 1, "memory": 2}


@pytest.mark.parametrize(
    ("resource", "text"),
    [
        ("cpu", "250m"),
        ("cpu", "1024"),
        ("memory", "0"),
        ("memory", "1536Mi"),
        ("memory", "2Ti"),
        ("memory", "1000001"),
        ("example.com/gpu", "8"),
    ],
)
def test_an_amount_is_written_as_it_was_read(resource, text):
    assert format_quantity(resource, parse_resources({resource: text})[resource]) == text


@pytest.mark.parametrize(("text", "seconds"), [("0", 0), ("1h30m", 5400), ("-1.5s", -1.5)])
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "15", "1d", "5 s"])
def test_what_is_not_a_duration_is_refused(text):
    with pytest.raises(ValueError, match="is not a duration"):
        parse_duration(text)
