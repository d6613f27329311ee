from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rerail.cron import Timing

NEW_YORK, BERLIN, LORD_HOWE = "America/New_York", "Europe/Berlin", "Australia/Lord_Howe"
CLOCK_CHANGES = [
    (NEW_YORK, "2024-03-10"),
    (NEW_YORK, "2024-11-03"),
    (BERLIN, "2024-03-31"),
    (BERLIN, "2024-10-27"),
    (LORD_HOWE, "2024-10-06"),
    (LORD_HOWE, "2024-04-07"),
]


def midnight(zone, day):
    return int(datetime.fromisoformat(day).replace(tzinfo=ZoneInfo(zone)).timestamp())


def ticks(timing, after, until):
    found = []
    while (after := timing.next_after(after)) <= until:
        found.append(after)
    return found


def local(zone, t):
    return datetime.fromtimestamp(t, ZoneInfo(zone))


@pytest.mark.parametrize(
    ("zone", "line", "day", "expected"),
    [
        (NEW_YORK, "30 2 * * *", "2024-03-10", "03:00-0400"),
        (NEW_YORK, "30 1 * * *", "2024-11-03", "01:30-0400"),
        (BERLIN, "30 2 * * *", "2024-03-31", "03:00+0200"),
        (BERLIN, "30 2 * * *", "2024-10-27", "02:30+0200"),
        (LORD_HOWE, "15 2 * * *", "2024-10-06", "02:30+1100"),
        (LORD_HOWE, "45 1 * * *", "2024-04-07", "01:45+1100"),
    ],
)
def test_a_skipped_or_repeated_time_fires_once(zone, line, day, expected):
    start = midnight(zone, day)
    found = ticks(Timing(line, None, zone), start, start + 20 * 3600)
    assert [local(zone, tick).strftime("%H:%M%z") for tick in found] == [expected]


@pytest.mark.parametrize(("zone", "day"), CLOCK_CHANGES)
def test_a_fixed_time_fires_once_a_day_across_a_clock_change(zone, day):
    start = midnight(zone, day) - 86400
    found = [local(zone, tick) for tick in ticks(Timing("0 9 * * *", None, zone), start, start + 3 * 86400)]
    assert [(tick.hour, tick.minute) for tick in found] == [(9, 0)] * 3
    assert len({tick.date() for tick in found}) == 3


@pytest.mark.parametrize(("zone", "day"), CLOCK_CHANGES)
@pytest.mark.parametrize(
    ("line", "matches"),
    [
        ("*/15 * * * *", lambda clock: clock.minute % 15 == 0),
        ("@hourly", lambda clock: clock.minute == 0),
        ("*/10 3 * * *", lambda clock: clock.minute % 10 == 0 and clock.hour == 3),
    ],
)
def test_a_wildcard_line_fires_whenever_the_clock_shows_a_match(zone, day, line, matches):
    start, end = midnight(zone, day), midnight(zone, day) + 6 * 3600
    expected = [t for t in range(start + 60, end + 1, 60) if matches(local(zone, t))]
    assert ticks(Timing(line, None, zone), start, end) == expected


@pytest.mark.parametrize(("zone", "day"), CLOCK_CHANGES)
@pytest.mark.parametrize("line", ["45 1 * * *", "15,30 2 * * *", "*/20 * * * *"])
def test_the_next_tick_is_the_same_whenever_a_new_leader_asks(zone, day, line):
    timing, start = Timing(line, None, zone), midnight(zone, day)
    every_tick = ticks(timing, start, start + 2 * 86400)
    for asked in range(start, start + 5 * 3600, 433):
        assert timing.next_after(asked) == min(tick for tick in every_tick if tick > asked)


@pytest.mark.parametrize(
    ("nickname", "expected"),
    [
        ("@hourly", "2024-05-15 11:00"),
        ("@daily", "2024-05-16 00:00"),
        ("@MIDNIGHT", "2024-05-16 00:00"),
        ("@weekly", "2024-05-19 00:00"),
        ("@monthly", "2024-06-01 00:00"),
        ("@yearly", "2025-01-01 00:00"),
        ("@annually", "2025-01-01 00:00"),
    ],
)
def test_nicknames_mean_what_they_do_in_cron(nickname, expected):
    tick = Timing(nickname).next_after(datetime(2024, 5, 15, 10, 20, tzinfo=UTC).timestamp())
    assert datetime.fromtimestamp(tick, UTC).strftime("%Y-%m-%d %H:%M") == expected


@given(st.integers(10, 10**8), st.floats(0, 4e9))
def test_interval_ticks_are_aligned_and_one_interval_apart(milliseconds, now):
    timing = Timing(None, milliseconds / 1000)
    first = timing.next_after(now)
    assert first > now
    assert round(first * 1000) % milliseconds == 0
    assert round((timing.next_after(first) - first) * 1000) == milliseconds


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((None, None), "either cron or every"),
        (("@daily", 5), "not both"),
        (("61 * * * *", None), "bad minute"),
        (("* * * * * *", None), "wrong number of fields"),
        (("0 0 30 2 *", None), "bad day-of-month"),
        (("0 0 */31 2 1#5", None), "never matches"),
        (("@dayly", None), "Did you mean '@daily'"),
        ((5, None), "cron must be text"),
        ((None, 0), "every must be at least"),
        ((None, float("nan")), "every must be"),
        (("@daily", None, "Europe/Berln"), "Did you mean 'Europe/Berlin'"),
        ((None, 5, "Europe"), "time zone database"),
        ((None, 5, None), "time zone database"),
    ],
)
def test_a_bad_timing_fails_where_it_is_defined_with_the_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        Timing(*arguments)


def test_a_timing_describes_itself():
    assert str(Timing(None, 5400)) == "every 1h 30m"
    assert str(Timing("0 9 * * mon", None, BERLIN)) == "0 9 * * mon (Europe/Berlin)"
