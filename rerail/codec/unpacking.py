"""From bytes to values. The bytes may be corrupt, or written by anyone who can reach Redis."""

from dataclasses import dataclass
from typing import Any

from msgpack import Unpacker, UnpackException, unpackb

from rerail.codec.registry import Registry
from rerail.codec.tags import BUILDERS, USER
from rerail.errors import RerailError, UnknownType, Unreadable

CORRUPT = "The stored bytes are corrupt: they are not what Rerail writes."

_DAMAGE = (ArithmeticError, IndexError, RecursionError, TypeError, UnpackException, ValueError)
_TAG_BYTE = 0xC7  # starts every tag
_TOO_SHORT_TO_HARM = 256
_TAG = object()
_USER_CODE = USER.code


@dataclass(frozen=True)
class Foreign:
    """Stands in for an object whose class this process doesn't know: the class's name and the stored state."""

    name: str
    value: Any

    def __hash__(self) -> int:
        # The object may have been a key, though its state is a dict.
        parts = self.value.values() if type(self.value) is dict else [self.value]
        return hash((self.name, frozenset(map(repr, parts))))


def unpack(data: bytes, registry: Registry, lenient: bool) -> Any:
    try:
        if len(data) > _TOO_SHORT_TO_HARM:
            _check_lengths(data)
        if _TAG_BYTE in data:
            return _Reader(registry, lenient).read(data)
        return unpackb(data, unicode_errors="surrogatepass", max_ext_len=0, ext_hook=_refuse_extension)
    except _DAMAGE:
        raise Unreadable(CORRUPT) from None  # the cause may quote the arguments


def _check_lengths(data: bytes) -> None:
    """msgpack allocates an array when it reads its header, so nested false headers could claim gigabytes."""
    unpacker = Unpacker(max_buffer_size=len(data))
    unpacker.feed(data)
    unpacker.skip()


def _refuse_extension(code: int, body: bytes) -> None:
    raise Unreadable(CORRUPT)


class _Reader:
    """One pass over bytes with tags in them. Errors wait for its end: msgpack leaks what it holds if a hook raises."""

    __slots__ = ("codes", "error", "lenient", "missing", "registry")

    def __init__(self, registry: Registry, lenient: bool) -> None:
        self.registry = registry
        self.lenient = lenient
        self.codes: list[int] = []  # of the tagged arrays that are still open
        self.missing: set[str] = set()
        self.error: RerailError | None = None

    def read(self, data: bytes) -> Any:
        value = unpackb(data, unicode_errors="surrogatepass", max_ext_len=0, ext_hook=self.tag, list_hook=self.array)
        if self.codes:
            raise Unreadable(CORRUPT)
        if self.error:
            raise self.error
        return value

    def tag(self, code: int, body: bytes) -> object:
        self.codes.append(code)
        return _TAG

    def array(self, parts: list[Any]) -> Any:
        if not parts or parts[0] is not _TAG:
            return parts
        code = self.codes.pop()
        if self.error:
            return None
        del parts[0]
        try:
            return self.user_object(*parts) if code == _USER_CODE else BUILDERS[code](parts)
        except UnknownType as error:
            if self.lenient:
                # The other case is a zone that this host lacks: its times are shown without it.
                return Foreign(parts[0], parts[1]) if code == _USER_CODE else None
            self.error = error
        except (KeyError, *_DAMAGE):
            self.error = Unreadable(CORRUPT)
        return None

    def user_object(self, name: object, *state: Any) -> Any:
        if type(name) is not str or not state:
            raise ValueError
        adapter = None if name in self.missing else self.registry.by_name(name)
        if adapter is None:
            self.missing.add(name)
            raise UnknownType(
                f"This process doesn't know the class {name[:200]!r}. "
                "Name it in a task's annotations, or pass it to app.register_type."
            )
        try:
            return adapter.build(*state)
        except UnknownType:
            raise
        except Exception as error:
            raise UnknownType(
                f"A stored {name} no longer fits its class: {type(error).__name__} was raised."
            ) from error
