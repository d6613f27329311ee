"""What `Admin` returns, as JSON and in words. The command line and the web say things the same way."""

from dataclasses import fields, is_dataclass
from datetime import UTC, datetime
from typing import Any

from rerail.codec import to_json
from rerail.durations import format_duration
from rerail.info import JobInfo

_USERS_VALUES = ("args", "kwargs", "result", "meta")


def plain(value: Any) -> Any:
    """Records become objects, times ISO 8601 text, and states their names."""
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, str):
        return str(value)
    if isinstance(value, datetime):
        return value.isoformat()
    if is_dataclass(value):
        users = _USERS_VALUES if isinstance(value, JobInfo) else ()
        parts = {each.name: getattr(value, each.name) for each in fields(value)}
        return {name: to_json(part) if name in users else plain(part) for name, part in parts.items()}
    if hasattr(value, "_asdict"):
        return plain(value._asdict())
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    return [plain(item) for item in value]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def relative(moment: datetime) -> str:
    ahead = round((moment - datetime.now(UTC)).total_seconds())
    return f"in {format_duration(ahead)}" if ahead > 0 else f"{format_duration(-ahead)} ago" if ahead else "now"
