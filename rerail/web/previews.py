"""Decoding no more of a large value than a page shows. Four megabytes of small objects take a second to decode."""

from collections import Counter, OrderedDict
from collections.abc import Iterator
from itertools import batched, chain, islice
from typing import Any

from msgpack import Packer, Unpacker, UnpackException, packb

from rerail.admin import Admin
from rerail.codec import Codec
from rerail.codec.tags import SPLITTERS
from rerail.codec.unpacking import CORRUPT
from rerail.errors import Unreadable

_BYTES_A_CHARACTER = 4  # at most, so whatever is left out would have been past the end of the text
_LEAST_ENTRY = _BYTES_A_CHARACTER * len("0, ")
_LEAST_ROOM = 512  # a datetime, or an object's tag and name, is never cut
_ARRAYS = {*range(0x90, 0xA0), 0xDC, 0xDD}
_MAPS = {*range(0x80, 0x90), 0xDE, 0xDF}
_MAPPING_TAGS = {packb(SPLITTERS[kind][0]) for kind in (dict, OrderedDict, Counter)}


def previewing(admin: Admin, characters: int) -> Admin:
    """Its jobs have enough of their arguments, meta and result to fill that many characters each."""
    return Admin(admin.store, _Previews(_BYTES_A_CHARACTER * characters))


class _Previews(Codec):
    def __init__(self, room: int) -> None:
        super().__init__()
        self._room = room

    def decode_call(
        self, data: bytes, lenient: bool = False
    ) -> tuple[list[Any], dict[str, Any], dict[str, Any] | None]:
        return super().decode_call(self._shortened(data, call=True), lenient)

    def decode(self, data: bytes, lenient: bool = False) -> Any:
        return super().decode(self._shortened(data, call=False), lenient)

    def _shortened(self, data: bytes, call: bool) -> bytes:
        try:
            if not call or len(data) <= self._room:
                return _start(data, self._room)
            parts = list(islice(_items(data)[1], 3))
            if _array(parts) != data:
                raise ValueError
            return _array([_start(part, self._room) for part in parts])
        except (RecursionError, UnpackException, ValueError):
            raise Unreadable(CORRUPT) from None


def _start(data: bytes, room: int) -> bytes:
    """A stored value, with only the items that it takes to fill `room` bytes."""
    room = max(room, _LEAST_ROOM)
    if len(data) <= room or data[0] not in _ARRAYS | _MAPS:
        return data
    count, items = _items(data)
    if data[0] in _MAPS:
        pairs = _first(batched(items, 2), room)
        header: bytes = Packer().pack_map_header(len(pairs))
        return header + b"".join(chain(*pairs))
    if (tag := next(items, b"")) in _MAPPING_TAGS:  # then all of its keys, then all of its values
        pairs = _first(zip(items, _items(data, skip=1 + count // 2)[1], strict=False), room)
        return _array([tag, *(key for key, _ in pairs), *(value for _, value in pairs)])
    return _array([item for (item,) in _first(zip(chain([tag], items), strict=False), room)])


def _first(entries: Iterator[tuple[bytes, ...]], room: int) -> list[list[bytes]]:
    kept = []
    for entry in entries:
        kept.append([_start(item, room) for item in entry])
        if (room := room - max(sum(map(len, entry)), _LEAST_ENTRY)) <= 0:
            break
    return kept


def _items(data: bytes, skip: int = 0) -> tuple[int, Iterator[bytes]]:
    """How many an array or a map has, and their bytes."""
    reader = Unpacker(max_buffer_size=len(data))
    reader.feed(data)
    count = 2 * reader.read_map_header() if data[0] in _MAPS else reader.read_array_header()
    for _ in range(skip):
        reader.skip()

    def take() -> bytes:
        at = reader.tell()
        reader.skip()
        return data[at : reader.tell()]

    return count, (take() for _ in range(count - skip))


def _array(items: list[bytes]) -> bytes:
    header: bytes = Packer().pack_array_header(len(items))
    return header + b"".join(items)
