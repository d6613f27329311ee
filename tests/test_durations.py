from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rerail.durations import LONGEST, format_duration, format_size, parse_duration, parse_size, seconds

UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800, "minutes": 60, "HOURS": 3600}
spaces = st.sampled_from(["", " ", "  "])


@pytest.mark.parametrize(
    ("text", "expected"),
    [("90", 90), ("0", 0), (".5", 0.5), ("1.5s", 1.5), ("250ms", 0.25), ("1h30m", 5400), (" 2 Days ", 172800)],
)
def test_durations_are_read_as_people_write_them(text, expected):
    assert parse_duration(text) == expected


@pytest.mark.parametrize("text", ["", "s", "-5s", "5x", "1h30", "nan", "inf", "1e3", "1,5s", "1:30", "1mo", "9" * 400])
def test_text_without_an_evident_duration_is_refused(text):
    with pytest.raises(ValueError, match="duration"):
        parse_duration(text)


@given(st.lists(st.tuples(st.integers(0, 999), spaces, st.sampled_from(list(UNITS)), spaces), min_size=1, max_size=4))
def test_the_terms_of_a_duration_add_up(terms):
    text = "".join(f"{count}{gap}{unit}{after}" for count, gap, unit, after in terms)
    assert parse_duration(text) == pytest.approx(sum(count * UNITS[unit] for count, _, unit, _ in terms))


@given(st.text() | st.text("0123456789.-+ mshdwe"))
def test_any_text_gives_a_duration_in_range_or_a_value_error(text):
    try:
        length = parse_duration(text)
    except ValueError as error:
        assert "duration" in str(error)
    else:
        assert 0 <= length <= LONGEST


@given(st.floats(0, LONGEST - 3600))
def test_a_formatted_duration_reads_back_nearly_the_same(length):
    assert parse_duration(format_duration(length)) == pytest.approx(length, rel=0.05, abs=0.001)


@pytest.mark.parametrize(
    ("length", "text"),
    [(0, "0s"), (0.25, "250ms"), (59.99, "1m"), (90, "1m 30s"), (3599.9, "1h"), (86399, "1d"), (90000, "1d 1h")],
)
def test_rounding_carries_into_the_next_unit(length, text):
    assert format_duration(length) == text


def test_a_timedelta_is_taken_as_seconds():
    assert seconds("delay", timedelta(minutes=2)) == seconds("delay", 120) == 120.0


@pytest.mark.parametrize("value", [True, "5s", None, float("nan"), float("inf"), -1, 10**400, timedelta(days=-1)])
def test_a_bad_duration_names_its_option(value):
    with pytest.raises(ValueError, match="^delay must be"):
        seconds("delay", value)


@pytest.mark.parametrize(
    ("text", "expected"), [("100", 100), ("4MB", 4 << 20), ("1.5 GiB", 3 << 29), ("256Mi", 256 << 20), ("2k", 2048)]
)
def test_sizes_are_read_as_people_write_them(text, expected):
    assert parse_size(text) == expected


@pytest.mark.parametrize("text", ["", "MB", "-1MB", "4XB", "1,5GB", "9" * 400])
def test_text_without_an_evident_size_is_refused(text):
    with pytest.raises(ValueError, match="size"):
        parse_size(text)


@given(st.integers(0, 2**50))
def test_a_formatted_size_reads_back_nearly_the_same(size):
    assert parse_size(format_size(size)) == pytest.approx(size, rel=0.05)
