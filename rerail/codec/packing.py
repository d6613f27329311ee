"""From values to bytes: `lower` checks a value and tags what msgpack lacks, then `pack` writes it."""

from datetime import tzinfo
from typing import Any

from msgpack import Packer

from rerail.codec.registry import Registry, name_of
from rerail.codec.tags import BUILT_IN, PYDANTIC_ZONE, SCALARS, SPLITTERS, USER, Refused

MAX_DEPTH = 100  # in one argument or result; whatever is no scalar takes a level
TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep, or contains itself."

_TUPLE = SPLITTERS[tuple][0]
_KEPT_BUFFER = 2**21
_idle_packers: list[Packer] = []


def pack(lowered: object) -> bytes:
    # A packer is off the list while in use, so no other thread or signal handler shares it, and one that an
    # exception has interrupted is never used again.
    try:
        packer = _idle_packers.pop()
    except IndexError:
        packer = Packer(default=_lower_big_int, unicode_errors="surrogatepass")
    data: bytes = packer.pack(lowered)
    if len(data) < _KEPT_BUFFER:  # its buffer never shrinks
        _idle_packers.append(packer)
    return data


def lower(value: Any, registry: Registry, room: int = MAX_DEPTH) -> Any:
    """What to pack for a value that is no scalar. Raises Refused."""
    kind = type(value)
    room -= 1
    if room < 0:
        raise Refused(TOO_DEEP)
    if kind is tuple:
        lowered = [_TUPLE]
        parts = value
    elif kind is list:
        for item in value:
            if type(item) not in SCALARS:
                return [item if type(item) in SCALARS else lower(item, registry, room) for item in value]
        return value
    elif kind is dict and _is_record(value):
        return _lower_record(value, registry, room)
    elif kind in SPLITTERS:
        tag, split = SPLITTERS[kind]
        lowered = [tag]
        parts = split(value)
    else:
        return _lower_object(value, registry, room)
    for part in parts:
        lowered.append(part if type(part) in SCALARS else lower(part, registry, room))
    return lowered


def _is_record(mapping: dict[Any, Any]) -> bool:
    """Whether the keys look like field names rather than data, and so may be written as a msgpack map.

    msgpack interns a map's keys, and Python 3.12 never frees an interned string: a worker that was sent maps
    keyed by ids or addresses would grow for ever.
    """
    for key in mapping:
        if type(key) is not str:
            return False
    return len(mapping) <= 64 and "a".join(mapping).replace("_", "").isalpha()


def _lower_record(record: dict[str, Any], registry: Registry, room: int) -> dict[str, Any]:
    for item in record.values():
        if type(item) not in SCALARS:
            return {key: item if type(item) in SCALARS else lower(item, registry, room) for key, item in record.items()}
    return record


def _lower_object(value: Any, registry: Registry, room: int) -> Any:
    kind = type(value)
    if (kind.__name__, kind.__module__) == ("TzInfo", "pydantic_core._pydantic_core"):
        return (PYDANTIC_ZONE, value.utcoffset(None).total_seconds())
    entry = registry.by_class(kind)
    if entry is None:
        raise Refused(f"{name_of(kind)} is not a type that can travel. {_advice(kind, registry)}")
    name, adapter = entry
    state = adapter.split(value)
    if adapter.has_fields:
        return (USER, name, *[_lower_record(fields, registry, room) for fields in state])
    return (USER, name, state if type(state) in SCALARS else lower(state, registry, room))


def _lower_big_int(number: int) -> Any:
    tag, split = SPLITTERS[int]
    return [tag, *split(number)]


def _advice(kind: type, registry: Registry) -> str:
    if registry.by_name(name_of(kind)):
        return "A later class has taken its name; give each class a name of its own."
    if issubclass(kind, tzinfo):
        return "Use zoneinfo.ZoneInfo or datetime.timezone."
    base = bytes if kind is memoryview else next((base for base in kind.__mro__ if base in BUILT_IN), None)
    plain = f"Convert it to a plain {base.__name__}" if base else "Send plain data, such as an id"
    return (
        f"{plain}, or call app.register_type for the class. "
        "An enum, dataclass, named tuple or pydantic model only has to appear in a task's annotations."
    )
