"""Checks of option values. Each raises a ValueError that names the option."""

from collections.abc import Iterable
from datetime import datetime

from rerail.durations import Duration, seconds


def whole_number(name: str, value: object, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise ValueError(f"{name} must be a whole number from {least:,} to {most:,}, not {value!r:.80}")
    return int(value)


def positive_seconds(name: str, value: Duration) -> float:
    if (length := seconds(name, value)) == 0:
        raise ValueError(f"{name} must be more than zero")
    return length


def instant(name: str, value: object) -> float:
    if not isinstance(value, datetime):
        raise ValueError(f"{name} must be a datetime, not {type(value).__name__}")
    if value.utcoffset() is None:
        raise ValueError(
            f"{name} is a naive datetime, which means another moment on each host. "
            "Give it a time zone, as datetime.now(UTC) does."
        )
    if value.year > 9000:
        raise ValueError(f"{name} must be before the year 9000")
    return value.timestamp()


def exception_classes(name: str, value: object) -> tuple[type[BaseException], ...]:
    classes = tuple(value) if isinstance(value, Iterable) else (value,)
    if not all(isinstance(cls, type) and issubclass(cls, BaseException) for cls in classes):
        raise ValueError(f"{name} must be exception classes, not {value!r:.80}")
    return classes
