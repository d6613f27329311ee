"""Encodes and decodes calls and results."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from rerail.codec.packing import TOO_DEEP, lower, pack
from rerail.codec.registry import Registry
from rerail.codec.tags import SCALARS, Refused
from rerail.codec.unpacking import CORRUPT, unpack
from rerail.durations import LONGEST
from rerail.errors import Unreadable

T = TypeVar("T")


class Codec:
    """One app's types. Safe to share between threads, and to interrupt with an exception."""

    def __init__(self) -> None:
        self._registry = Registry()

    def register(
        self, cls: type[T], encode: Callable[[T], Any] | None = None, decode: Callable[[Any], T] | None = None
    ) -> None:
        """Let instances of exactly this class travel."""
        self._registry.register(cls, encode, decode)

    def learn(self, function: Callable[..., Any]) -> None:
        """Let the enums, dataclasses, named tuples and pydantic models in the function's annotations travel."""
        self._registry.learn(function)

    def encode_call(
        self,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        extra: dict[str, Any] | None = None,
        names: Sequence[str] = (),
    ) -> bytes:
        """[args], [args, kwargs] or [args, kwargs, extra]. `names`, of the positional parameters, are for errors."""
        for value in args:
            if type(value) not in SCALARS:
                args = [
                    self._lower(item, "Argument", names[i] if i < len(names) else i + 1) for i, item in enumerate(args)
                ]
                break
        if extra:
            return pack((args, self._lower_named(kwargs, "Argument"), self._lower_named(extra, "Option")))
        return pack((args, self._lower_named(kwargs, "Argument")) if kwargs else (args,))

    def decode_call(
        self, data: bytes, lenient: bool = False
    ) -> tuple[list[Any], dict[str, Any], dict[str, Any] | None]:
        """Raises Unreadable or UnknownType. With `lenient`, objects of unknown classes come back as Foreign."""
        call = unpack(data, self._registry, lenient)
        if type(call) is list and call and type(call[0]) is list:
            if len(call) == 1:
                return call[0], {}, None
            if len(call) == 2 and _is_named(call[1]):
                return call[0], call[1], None
            if len(call) == 3 and _is_named(call[1]) and _is_extra(call[2]):
                return call[0], call[1], call[2]
        raise Unreadable(CORRUPT)

    def encode(self, value: Any) -> bytes:
        return pack(value if type(value) in SCALARS else self._lower(value, "The result", None))

    def decode(self, data: bytes, lenient: bool = False) -> Any:
        return unpack(data, self._registry, lenient)

    def _lower_named(self, values: dict[str, Any], what: str) -> dict[str, Any]:
        for name, value in values.items():
            if type(value) not in SCALARS or type(name) is not str:
                break
        else:
            return values
        for name in values:
            if type(name) is not str:
                raise TypeError(f"{what} {name!r} can't be sent: its name is a {type(name).__name__}, not a plain str.")
        return {name: self._lower(value, what, name) for name, value in values.items()}

    def _lower(self, value: Any, what: str, name: str | int | None) -> Any:
        try:
            return value if type(value) in SCALARS else lower(value, self._registry)
        except (Refused, RecursionError) as error:
            subject = what if name is None else f"{what} {name!r}"
            why = error if isinstance(error, Refused) else TOO_DEEP
            raise TypeError(f"{subject} can't be sent: {why}") from error.__cause__


def _is_named(values: Any) -> bool:
    if type(values) is not dict:
        return False
    for name in values:  # noqa: SIM110 (a generator would double the cost of decoding a small call)
        if type(name) is not str:
            return False
    return True


def _is_extra(extra: Any) -> bool:
    """Whether it has the shape of `Options.extra`, which workers and readers rely on."""
    if not _is_named(extra):
        return False
    meta, timeout, retry = extra.get("meta"), extra.get("timeout"), extra.get("retry")
    return (
        (meta is None or type(meta) is dict)
        and (timeout is None or (type(timeout) in (float, int) and 0 < timeout <= LONGEST))
        and (retry is None or (type(retry) is list and len(retry) == 2 and all(map(_is_texts, retry))))
    )


def _is_texts(values: Any) -> bool:
    return type(values) is list and all(type(value) is str for value in values)
