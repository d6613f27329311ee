"""Durations and sizes: checked as Python values, read from text and written for people."""

import math
import re
from datetime import timedelta

Duration = float | timedelta

# Far beyond any real use, and small enough to stay exact as milliseconds in Lua.
LONGEST = 100 * 365.25 * 86400

_SECONDS_IN = {
    unit: length
    for length, units in (
        (0.001, "ms msec millisecond milliseconds"),
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86400, "d day days"),
        (7 * 86400, "w week weeks"),
    )
    for unit in units.split()
}
_NUMBER = r"(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)"
_TERM = rf"({_NUMBER})\s*([a-z]+)\s*"
_SIZE_UNITS = ("B", "KB", "MB", "GB", "TB")


def seconds(name: str, value: Duration) -> float:
    """The value of the option `name` in seconds."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    elif isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError(f"{name} must be a number of seconds or a timedelta, not {value!r:.80}")
    if not 0 <= value <= LONGEST:  # NaN fails this too
        raise ValueError(f"{name} must be between 0 seconds and 100 years, not {value!r:.80}")
    return float(value)


def parse_duration(text: str) -> float:
    """Seconds in text such as `90`, `1.5s`, `250ms`, `1h 30m` or `2 days`."""
    plain = text.strip().lower()
    if re.fullmatch(_NUMBER, plain):
        return seconds("a duration", float(plain))
    terms = re.findall(_TERM, plain) if re.fullmatch(f"(?:{_TERM})+", plain) else []
    if not terms or any(unit not in _SECONDS_IN for _, unit in terms):
        raise ValueError(f"{text!r:.80} isn't a duration; write seconds, or text such as 250ms, 30s, 5m, 1h30m or 7d")
    return seconds("a duration", round(math.fsum(float(count) * _SECONDS_IN[unit] for count, unit in terms), 9))


def format_duration(seconds: float) -> str:
    """Rounded to the two largest units, such as `1h 30m`. `parse_duration` reads it back."""
    if seconds < 0:
        return "-" + format_duration(-seconds)
    if 0 < seconds < 0.9995:
        return f"{round(seconds * 1000, 3 if seconds < 0.001 else 0):g}ms"
    if seconds < 59.95:
        return f"{round(seconds, 1):g}s"
    for large, small, small_in_large, large_in_next in (("m", "s", 60, 60), ("h", "m", 60, 24), ("d", "h", 24, 0)):
        whole, rest = divmod(round(seconds / _SECONDS_IN[small]), small_in_large)
        text = f"{whole}{large} {rest}{small}" if rest else f"{whole}{large}"
        if whole < large_in_next:
            break
    return text


def parse_size(text: str) -> int:
    """Bytes in text such as `4096`, `512MB`, `1.5 GiB` or `256Mi`. Every unit is a power of 1024."""
    match = re.fullmatch(rf"({_NUMBER})\s*(?:([KMGT])I?)?(?:B|BYTES?)?", text.strip().upper())
    if not match:
        raise ValueError(f"{text!r:.80} isn't a size; write bytes, or text such as 64KB, 512MB or 1.5GB")
    size = float(match[1]) * (1 << 10 * _SIZE_UNITS.index(f"{match[2] or ''}B"))
    if size > 2**50:
        raise ValueError(f"a size must be at most 1024TB, not {text!r:.80}")
    return round(size)


def format_size(n: int) -> str:
    power = min(max(n.bit_length() - 1, 0) // 10, len(_SIZE_UNITS) - 1)
    return f"{round(n / (1 << 10 * power), 1):g}{_SIZE_UNITS[power]}"
