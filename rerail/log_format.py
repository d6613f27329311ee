"""Turns a log record into text of bounded size, whatever values it holds."""

import json
import re
from collections.abc import Callable
from itertools import islice
from typing import Any

Record = dict[str, Any]

MAX_LINE = 32_000
"""Bytes. journald would split a line at 48 KB."""

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_BARE = re.compile(r'[^\s"=]+')
_PASSWORD = re.compile(r'(//[^\s/:"\\]*:)[^\s/"\\]+@')
_BLOCKS = ("traceback", "exception", "stack")
_COLOURS = {"debug": 2, "info": 32, "warning": 33, "error": 31, "critical": 31}


def _text(value: object) -> str:
    try:
        return str(value)
    except Exception:
        return f"<unprintable {type(value).__name__}>"


_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=_text).encode


def as_json(record: Record) -> str:
    try:
        line = _encode(record)
    except (TypeError, ValueError, RecursionError):
        return _fitted(record, _encode)
    return line if len(line) <= MAX_LINE else _fitted(record, _encode)


def as_console(record: Record, *, colour: bool) -> str:
    """One line for people, with any traceback indented below it."""

    def paint(code: int, text: str) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if colour else text

    def draw(fields: Record) -> str:
        level = fields.pop("level")
        words = [
            paint(2, _harmless(str(fields.pop("timestamp"))[11:23])),
            paint(_COLOURS.get(level, 0), _harmless(str(level)).ljust(7)),
            paint(1, _harmless(str(fields.pop("event", "")))),
        ]
        blocks = [str(block) for name in _BLOCKS if (block := fields.pop(name, None))]
        words += [paint(36, _harmless(name) + "=") + _quoted(str(value)) for name, value in fields.items()]
        below = [_harmless(line) for block in blocks for line in block.rstrip().split("\n")]
        return "\n    ".join([" ".join(words), *below])

    return _fitted({name: _listed(value) for name, value in record.items()}, draw)


def _listed(value: object) -> object:
    return ",".join(value) if type(value) is list and value and all(type(each) is str for each in value) else value


def without_passwords(text: str) -> str:
    """Hides those in URLs, as in the line `App(redis_url=...)` of a traceback. JSON stays JSON."""
    return _PASSWORD.sub(r"\1***@", text)


def fit_to_show(message: str) -> str:
    """For an error that may quote the user's code or command line."""
    return "\n".join(map(_harmless, without_passwords(message).split("\n")))


def _harmless(text: str) -> str:
    """Spells out the characters that would steer a terminal or forge a line."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def _quoted(text: str) -> str:
    return _harmless(text if _BARE.fullmatch(text) else json.dumps(text, ensure_ascii=False))


def _fitted(record: Record, render: Callable[[Record], str]) -> str:
    """Renders the record with plain values only, shortening the longest until it fits."""
    fields = {_text(name)[:40]: _plain(value) for name, value in islice(record.items(), 50)}
    limit = MAX_LINE
    while True:
        line = render({name: _clipped(value, limit) for name, value in fields.items()})
        if len(line.encode()) <= MAX_LINE or limit < 8:
            return line
        limit = limit * 2 // 3


def _plain(value: object) -> object:
    if value is None or (isinstance(value, int | float) and abs(value) < 1e30):
        return value
    return _text(value)


def _clipped(value: object, limit: int) -> object:
    if not isinstance(value, str) or len(value) <= limit:
        return value
    # Both ends stay, because a traceback names its error last.
    return f"{value[: limit // 2]}[...]{value[-limit // 2 :]}"
