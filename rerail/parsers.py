"""Values as people write them in flags, variables, TOML and JSON.

Each parser takes text or the matching native value, and raises a ValueError that says what is wanted. The caller
adds the name and the source.
"""

import re
from collections.abc import Callable
from typing import TypeVar

from rerail.durations import format_duration, format_size, parse_duration, parse_size, seconds
from rerail.errors import suggest
from rerail.names import check_queue

T = TypeVar("T")

_YES = ("true", "yes", "on", "1")
OFF = ("false", "no", "off", "0", "none")
FOREVER = ("forever",)


def _word(value: object) -> str:
    return str(value).strip().lower()


def secret(value: object) -> str:
    """Text exactly as given, and never repeated in the error."""
    if not isinstance(value, str):
        raise ValueError(f"must be text in quotes, not a value of type {type(value).__name__}")
    return value


def text(value: object) -> str:
    return secret(value).strip()


def token(value: object) -> str:
    if not re.fullmatch(r"[!-~]+", text(value)):
        raise ValueError("must be ASCII without spaces, to fit in an HTTP header")
    return text(value)


def boolean(value: object) -> bool:
    if _word(value) not in _YES + OFF:
        raise ValueError(f"must be true or false, not {value!r:.80}")
    return _word(value) in _YES


def whole(least: int, most: int) -> Callable[[object], int]:
    def parse(value: object) -> int:
        digits = re.fullmatch(r"([+-]?[0-9]{1,20})(\.0)?", _word(value))
        if not (digits and least <= int(digits[1]) <= most):
            raise ValueError(f"must be a whole number from {least} to {most}, not {value!r:.80}")
        return int(digits[1])

    return parse


def duration(least: float = 0) -> Callable[[object], float]:
    def parse(value: object) -> float:
        length = seconds("a duration", value) if isinstance(value, int | float) else parse_duration(str(value))
        if length < least:
            raise ValueError(f"must be at least {format_duration(least)}, not {value!r:.80}")
        return length

    return parse


def size(least: int, most: int = 2**50) -> Callable[[object], int]:
    def parse(value: object) -> int:
        count = parse_size(str(value))
        if count < least:
            raise ValueError(f"must be at least {format_size(least)}, not {value!r:.80} (a bare number is bytes)")
        if count > most:
            raise ValueError(f"must be at most {format_size(most)}, not {value!r:.80}")
        return count

    return parse


def choice(*words: str, **synonyms: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        word = synonyms.get(_word(value), _word(value))
        if word not in words:
            raise ValueError(f"must be one of {', '.join(words)}, not {value!r:.80}.{suggest(word, words)}")
        return word

    return parse


def or_none(parse: Callable[[object], T], words: tuple[str, ...]) -> Callable[[object], T | None]:
    return lambda value: None if _word(value) in words else parse(value)


def queue_names(value: object) -> tuple[str, ...]:
    """`a, b`, `a b` or a list, in the order given and each name once."""
    items = value if isinstance(value, list | tuple) else [value]
    return tuple(dict.fromkeys(check_queue(name) for item in items for name in text(item).replace(",", " ").split()))


def address(value: object) -> tuple[str, int]:
    """Where to listen: `host:port`, `[::1]:port`, a port on the loopback address, or `:port` on every interface."""
    match = re.fullmatch(r"(?:(\[[0-9a-f:.]+\]|[\w.-]*):)?([0-9]{1,5})", _word(value))
    if not match or int(match[2]) > 65535:
        raise ValueError(f"must be host:port or a port, such as 127.0.0.1:9747, not {value!r:.80}")
    return "127.0.0.1" if match[1] is None else match[1].strip("[]") or "0.0.0.0", int(match[2])


def format_address(address: tuple[str, int]) -> str:
    host, port = address
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
