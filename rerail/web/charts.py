"""A day of counts by the minute, as the bars of the overview's charts."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import batched
from typing import NamedTuple

from rerail.overview import Minute

_SERIES = {"succeeded": "Succeeded", "failed": "Failed attempts", "dead": "Dead letters"}
_LEAST_HEIGHT = 3  # one among thousands must still show


class Period(NamedTuple):
    minutes: int
    bar_minutes: int
    step: str
    axis: tuple[str, ...]


PERIODS = {
    "hour": Period(60, 1, "a minute", ("1h ago", "30m ago", "now")),
    "day": Period(1440, 30, "in 30 minutes", ("24h ago", "12h ago", "now")),
}


class Bar(NamedTuple):
    at: datetime
    jobs: int
    height: int
    """From 0 to 100."""


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    total: int
    peak: int
    bars: list[Bar]


def charts(day: Sequence[Minute], period: Period) -> list[Chart]:
    """Each has a scale of its own, or successes would flatten the failures."""
    spans = list(batched(day[-period.minutes :], period.bar_minutes))
    drawn = []
    for name, title in _SERIES.items():
        counts = [sum(getattr(minute, name) for minute in span) for span in spans]
        peak = max(counts)
        bars = [
            Bar(span[0].at, count, count and max(_LEAST_HEIGHT, round(100 * count / peak)))
            for span, count in zip(spans, counts, strict=True)
        ]
        drawn.append(Chart(name, title, sum(counts), peak, bars))
    return drawn
