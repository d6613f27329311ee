"""The stored form of the built-in types that msgpack lacks.

A tagged value is an array: an empty extension whose code names the type, then the value's parts. Unlike an
extension with a body, that takes one pass to write and one to read, however deep the value is.
The codes are part of the data format: never change or reuse one.
"""

import sys
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from pathlib import PosixPath, PurePosixPath, PureWindowsPath
from typing import Any
from uuid import UUID

from msgpack import ExtType

from rerail.errors import UnknownType

Split = Callable[[Any], Iterable[Any]]
Build = Callable[[list[Any]], Any]

MICROSECOND = timedelta(microseconds=1)


class Refused(Exception):
    """A value can't travel. The text goes on from "Argument 'x' can't be sent: "."""


def _split_mapping(mapping: Mapping[Any, Any]) -> Iterable[Any]:
    return (*mapping, *mapping.values())


def _build_dict(parts: list[Any]) -> dict[Any, Any]:
    half = len(parts) // 2
    return dict(zip(parts[:half], parts[half:], strict=True))


def _split_time(t: time | datetime) -> Iterable[Any]:
    return (t.hour, t.minute, t.second, t.microsecond, t.tzinfo, t.fold)


def _split_timezone(zone: Any) -> Iterable[Any]:
    offset, *name = zone.__getinitargs__()  # the only way to tell a given name from a derived one
    return (offset // MICROSECOND, *name)


def _split_zone(zone: Any) -> Iterable[Any]:
    try:
        _build_zone([zone.key or ""])
    except UnknownType:
        raise Refused("it holds a ZoneInfo that was read from a file. Use ZoneInfo(key).") from None
    return (zone.key,)


def _build_zone(parts: list[Any]) -> tzinfo:
    from zoneinfo import ZoneInfo  # slow to import

    try:
        return ZoneInfo(*parts)
    except (KeyError, OSError, ValueError):
        raise UnknownType(
            "A stored time zone is missing from this host's database. Install or update tzdata."
        ) from None


def _build_pydantic_zone(parts: list[Any]) -> tzinfo:
    plain = timezone(timedelta(0, *parts))
    core = sys.modules.get("pydantic_core")
    zone: tzinfo = core.TzInfo(*parts) if core else plain  # the two are equal
    return zone


_TABLE: list[tuple[int, type | str, Split, Build]] = [
    (1, tuple, iter, tuple),
    (2, dict, _split_mapping, _build_dict),
    (3, set, iter, set),
    (4, frozenset, iter, frozenset),
    (5, int, lambda n: (n.to_bytes(n.bit_length() // 8 + 1, signed=True),), lambda p: int.from_bytes(*p, signed=True)),
    # bytearray(n) would allocate whatever corrupt data asks for.
    (6, bytearray, lambda b: (bytes(b),), lambda p: bytearray().join(p)),
    (7, complex, lambda c: (c.real, c.imag), lambda p: complex(*p)),
    (8, datetime, lambda d: (d.year, d.month, d.day, *_split_time(d)), lambda p: datetime(*p[:-1], fold=p[8])),
    (9, date, lambda d: (d.year, d.month, d.day), lambda p: date(*p)),
    (10, time, _split_time, lambda p: time(*p[:-1], fold=p[5])),
    (11, timedelta, lambda d: (d.days, d.seconds, d.microseconds), lambda p: timedelta(*p)),
    (12, timezone, _split_timezone, lambda p: timezone(timedelta(microseconds=p[0]), *p[1:])),
    (14, Decimal, lambda d: (str(d),), lambda p: Decimal("".join(p))),
    (15, UUID, lambda u: (u.bytes,), lambda p: UUID(bytes=b"".join(p))),
    (16, PosixPath, lambda p: (str(p),), lambda p: PosixPath("".join(p))),
    (17, PurePosixPath, lambda p: (str(p),), lambda p: PurePosixPath("".join(p))),
    (18, PureWindowsPath, lambda p: (str(p),), lambda p: PureWindowsPath("".join(p))),
    (19, OrderedDict, _split_mapping, lambda p: OrderedDict(_build_dict(p))),
    (20, Counter, _split_mapping, lambda p: Counter(_build_dict(p))),
    (21, deque, lambda d: (d.maxlen, *d), lambda p: deque(p[1:], p[0])),
    (22, range, lambda r: (r.start, r.stop, r.step), lambda p: range(*p)),
    # By name, so that nothing has to be imported. TzInfo is the zone of every datetime that pydantic has parsed.
    (13, "zoneinfo.ZoneInfo", _split_zone, _build_zone),
    (23, "pydantic_core._pydantic_core.TzInfo", lambda z: (z.utcoffset(None).total_seconds(),), _build_pydantic_zone),
]

USER = ExtType(0, b"")  # then the class's name and its state
ROWS = ExtType(24, b"")  # a list of tuples of scalars, such as a query's rows: one tag does for all

SPLITTERS = {kind: (ExtType(code, b""), split) for code, kind, split, _ in _TABLE}
BUILDERS: dict[int, Build] = {code: build for code, _, _, build in _TABLE} | {ROWS.code: lambda p: list(map(tuple, p))}

# Exactly these types go to msgpack as they are. It would also take bytearray and memoryview, and make bytes of them.
SCALARS = frozenset({type(None), bool, int, float, str, bytes})
BUILT_IN = SCALARS | {list, *SPLITTERS}
