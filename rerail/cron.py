"""When a recurring job is due.

cronsim only finds the matching wall-clock times. Turning them into instants is done here, because around a
clock change cronsim can return a past instant, and steps over the start of an hour if the clocks move by 30 minutes.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo

from rerail.durations import format_duration, seconds
from rerail.errors import suggest

SHORTEST_INTERVAL = 0.01
NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


@dataclass(frozen=True)
class Timing:
    """A cron line in a time zone, or an interval in seconds.

    A line with a fixed minute and hour fires once on the day of a clock change: right after the jump if its time is
    skipped, and the first time round if it is repeated. A line whose minute or hour starts with `*` fires whenever
    the clock shows a match.
    """

    cron: str | None = None
    every: float | None = None
    timezone: str = "UTC"

    def __post_init__(self) -> None:
        if (self.cron is None) == (self.every is None):
            raise ValueError("a schedule needs either cron or every, and not both")
        _zone(self.timezone)
        if self.every is None:
            self.next_after(0)
            return
        object.__setattr__(self, "every", seconds("every", self.every))
        if self.every < SHORTEST_INTERVAL:
            raise ValueError(f"every must be at least {SHORTEST_INTERVAL} seconds, not {self.every:g}")

    def __str__(self) -> str:
        if self.every is not None:
            return f"every {format_duration(self.every)}"
        return f"{self.cron} ({self.timezone})"

    def next_after(self, t: float) -> float:
        """The first tick strictly later than `t`, in epoch seconds."""
        if self.every is not None:
            # In whole milliseconds, as Redis keeps times: with floats a tick of 0.1 s could follow itself.
            step = round(self.every * 1000)
            return (math.floor(round(t * 1000, 3)) // step + 1) * step / 1000

        line, zone = _line(self.cron), _zone(self.timezone)
        fixed = not any(field.startswith("*") for field in line.split()[:2])
        # If the clocks are about to go back, earlier wall-clock times lie ahead too.
        start = min(_wall(t, zone), _wall(t + 86400, zone) - timedelta(days=1))
        best = math.inf
        for wall in _matches(line, start):
            instants = _instants(wall, zone, fixed)
            best = min([best, *(instant for instant in instants if instant > t)])
            if instants and instants[0] > t:
                return best
        raise ValueError(f"cron line {self.cron!r} never matches a date")


def _line(cron: object) -> str:
    if not isinstance(cron, str):
        raise ValueError(f"cron must be text such as '0 9 * * mon-fri', not {cron!r:.80}")
    nickname = cron.strip().lower()
    if nickname.startswith("@") and nickname not in NICKNAMES:
        raise ValueError(f"cron line {cron!r:.80} is none of {', '.join(NICKNAMES)}.{suggest(nickname, NICKNAMES)}")
    return NICKNAMES.get(nickname, cron)


def _matches(line: str, after: datetime) -> Iterator[datetime]:
    from cronsim import CronSim, CronSimError

    try:
        return CronSim(line, after)
    except (CronSimError, AssertionError, TypeError) as error:  # the last two: a step on `5L` or `5#2`
        cause = str(error).lower() if isinstance(error, CronSimError) else "bad step"
        raise ValueError(
            f"cron line {line!r:.80}: {cause}. The five fields are minute, hour, day of month, month and day of week"
        ) from None


def _zone(name: str) -> tzinfo:
    if name == "UTC":
        return UTC  # needs no time zone database, which slim images lack
    from zoneinfo import ZoneInfo, available_timezones

    try:
        return ZoneInfo(name)
    except (KeyError, OSError, TypeError, ValueError):
        raise ValueError(
            f"timezone {name!r:.80} isn't a name in this system's time zone database, such as 'Europe/Berlin'."
            + suggest(str(name), available_timezones())
        ) from None


def _wall(t: float, zone: tzinfo) -> datetime:
    return datetime.fromtimestamp(math.floor(t), zone).replace(tzinfo=None, fold=0)


def _instants(wall: datetime, zone: tzinfo, fixed: bool) -> list[float]:
    """When a matching wall-clock time fires, earliest first."""
    while True:
        readings = (wall.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
        real = [instant for instant in readings if _wall(instant, zone) == wall]
        if not fixed:
            return real
        if real:
            return real[:1]
        wall += timedelta(minutes=1)
