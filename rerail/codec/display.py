"""Decoded values as JSON, for people to read. Types are lost on the way."""

import dataclasses
import json
import math
from collections import deque
from datetime import date, time
from enum import Enum
from typing import Any

from rerail.codec.adapters import is_model
from rerail.codec.packing import MAX_DEPTH
from rerail.codec.unpacking import Foreign

_PRINTABLE_BITS = 2000  # Python may refuse to print more than 640 digits


def to_json(value: Any, room: int = MAX_DEPTH) -> Any:
    """Something that strict JSON and UTF-8 can hold, whatever was decoded."""
    if isinstance(value, Enum):
        return f"{type(value).__name__}.{value.name}"
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, int):
        return value if value.bit_length() <= _PRINTABLE_BITS else hex(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, bytes | bytearray):
        return repr(bytes(value))
    if isinstance(value, date | time):
        return value.isoformat()
    if room <= 0:
        return "..."
    room -= 1
    if isinstance(value, dict):
        return {_key(to_json(key, room)): to_json(item, room) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset | deque):
        return [to_json(item, room) for item in value]
    if isinstance(value, range):
        return "range({}, {}, {})".format(*to_json([value.start, value.stop, value.step]))
    if isinstance(value, Foreign):
        return {"$type": to_json(value.name), "value": to_json(value.value, room)}
    if dataclasses.is_dataclass(value):
        return to_json({f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)}, room + 1)
    return to_json(dict(value) if is_model(type(value)) else str(value), room + 1)


def _key(shown: Any) -> str:
    return shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False)
