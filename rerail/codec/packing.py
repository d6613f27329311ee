"""From values to bytes: `lower` checks a value and tags what msgpack lacks, then `pack` writes it."""

from datetime import tzinfo
from itertools import chain
from typing import Any

from msgpack import Packer

from rerail.codec.registry import Registry, name_of
from rerail.codec.tags import BUILT_IN, ROWS, SCALARS, SPLITTERS, USER, Refused

MAX_DEPTH = 100  # in one argument or result; whatever is no scalar takes a level
TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep, or contains itself."

_TUPLE = SPLITTERS[tuple][0]
_TUPLES = frozenset({tuple})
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
                if type(item) is tuple and room and _are_rows(value):
                    return (ROWS, *value)
                return [item if type(item) in SCALARS else lower(item, registry, room) for item in value]
        return value
    elif kind is dict and _is_record(value):
        return _lower_record(value, registry, room)
    elif splitter := SPLITTERS.get(kind):
        lowered = [splitter[0]]
        parts = splitter[1](value)
    else:
        return _lower_object(value, registry, room)
    for part in parts:
        lowered.append(part if type(part) in SCALARS else lower(part, registry, room))
    return lowered


def _are_rows(items: list[Any]) -> bool:
    return _TUPLES.issuperset(map(type, items)) and SCALARS.issuperset(map(type, chain.from_iterable(items)))


def _is_record(mapping: dict[Any, Any]) -> bool:
    """Whether the keys look like field names rather than data, and so may be written as a msgpack map.

    msgpack interns a map's keys, and early releases of Python 3.12 never free an interned string: a worker that
    was sent maps keyed by ids or addresses would grow for ever.
    """
    for key in mapping:
        if type(key) is not str:
            return False
    return len(mapping) <= 64 and "a".join(mapping).replace("_", "a").isalpha()


def _lower_record(record: dict[str, Any], registry: Registry, room: int) -> dict[str, Any]:
    lowered = record
    for key, item in record.items():
        if type(item) not in SCALARS:
            if lowered is record:
                lowered = record.copy()
            lowered[key] = lower(item, registry, room)
    return lowered


def _lower_object(value: Any, registry: Registry, room: int) -> Any:
    kind = type(value)
    if (entry := registry.known(kind)) is None:
        if splitter := SPLITTERS.get(name_of(kind)):
            return (splitter[0], *splitter[1](value))
        if (entry := registry.by_class(kind)) is None:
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
    bases = [base for base in (bytes.__mro__ if kind is memoryview else kind.__mro__) if base in BUILT_IN]
    plain = f"Convert it to a plain {bases[0].__name__}" if bases else "Send plain data, such as an id"
    return (
        f"{plain}, or call app.register_type for the class. "
        "An enum, dataclass, named tuple or pydantic model only has to appear in a task's annotations."
    )
