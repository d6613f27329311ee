"""How users' classes are taken apart and put together again.

Dataclasses and models are restored as they were, without their constructors: validators and `__post_init__` have
run once already, and a second run could change the value.
"""

import dataclasses
import sys
from collections.abc import Callable, Iterable
from enum import Enum, Flag
from functools import cached_property, partial
from types import MemberDescriptorType
from typing import Any, NamedTuple

from rerail.codec.tags import Refused
from rerail.errors import UnknownType

Fields = dict[str, Any]

_HEAP_TYPE = 1 << 9
_TEXT_TYPES = {"Url", "MultiHostUrl", "_BaseUrl", "_BaseMultiHostUrl", "_IPAddressBase"}


class Adapter(NamedTuple):
    split: Callable[[Any], Any]
    build: Callable[..., Any]
    has_fields: bool = False  # `split` gives a tuple of dicts keyed by attribute names, and `build` takes them


def custom(cls: type, encode: Callable[[Any], Any], decode: Callable[[Any], Any]) -> Adapter:
    def split(value: Any) -> Any:
        try:
            return encode(value)
        except Exception as error:
            raise Refused(f"the encode function of {cls.__qualname__} raised {type(error).__name__}.") from error

    return Adapter(split, lambda state: decode(state))  # stored bytes mustn't choose further arguments


def automatic(cls: Any) -> Adapter | None:
    """The adapter of a class that needs no encode and decode functions."""
    if issubclass(cls, Flag):
        return Adapter(lambda flag: flag._value_, lambda bits: cls(bits))
    if issubclass(cls, Enum):
        return Adapter(_member_name, lambda name: cls[name])
    if is_model(cls):
        return _model(cls)
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return _named_tuple(cls)
    if dataclasses.is_dataclass(cls) and all(base.__flags__ & _HEAP_TYPE for base in cls.__mro__[:-1]):
        return _dataclass(cls)  # a base such as dict or Exception has state that no attribute shows
    if cls.__module__.partition(".")[0] in ("pydantic", "pydantic_core", "ipaddress"):
        if hasattr(cls, "get_secret_value"):
            return custom(cls, cls.get_secret_value, cls)
        if any(base.__name__ in _TEXT_TYPES for base in cls.__mro__):
            return custom(cls, str, cls)
    return None


def is_model(cls: type) -> bool:
    pydantic = sys.modules.get("pydantic.main")
    return pydantic is not None and issubclass(cls, pydantic.BaseModel) and cls is not pydantic.BaseModel


def _member_name(member: Enum) -> str:
    if type(member).__members__.get(member._name_) is not member:
        raise Refused(f"it holds a {type(member).__qualname__} that is not one of the enum's members.")
    return member._name_


def _check_shape(cls: type, stored: Fields, names: Iterable[str], required: Iterable[str]) -> None:
    """Bytes from another release of a class still fit if all that changed is new fields with defaults."""
    for name in stored.keys() - names:
        raise UnknownType(f"A stored {cls.__qualname__} has the field {name[:100]!r}, which the class lacks here.")
    for name in required - stored.keys():
        raise UnknownType(f"A stored {cls.__qualname__} lacks the field {name!r}. Give the new field a default.")


def _cached(cls: type) -> set[str]:
    """Attributes that are not worth sending, and often can't be sent."""
    members = (item for base in cls.__mro__ for item in vars(base).items())
    return {name for name, member in members if isinstance(member, cached_property)} | {"__orig_class__"}


def _named_tuple(cls: Any) -> Adapter:
    required = set(cls._fields) - cls._field_defaults.keys()

    def split(value: Any) -> tuple[Fields]:
        if getattr(value, "__dict__", None):
            raise Refused(f"it holds a {cls.__qualname__} with attributes beside its fields.")
        return (dict(zip(cls._fields, value, strict=True)),)

    def build(stored: Fields) -> Any:
        _check_shape(cls, stored, cls._fields, required)
        fields = cls._field_defaults | stored
        return tuple.__new__(cls, [fields[name] for name in cls._fields])

    return Adapter(split, build, has_fields=True)


def _dataclass(cls: Any) -> Adapter:
    members = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
    slots = [name for name, member in members.items() if isinstance(member, MemberDescriptorType)]
    # A field behind a property keeps its value in some other attribute, which travels among the others.
    fields = {
        f.name: f for f in dataclasses.fields(cls) if f.name in slots or not hasattr(members.get(f.name), "__set__")
    }
    names = fields.keys()
    defaults = {name: f.default_factory for name, f in fields.items() if f.default_factory is not dataclasses.MISSING}
    defaults |= {name: partial(_same, f.default) for name, f in fields.items() if f.default is not dataclasses.MISSING}
    required = {name for name, f in fields.items() if f.init and name not in defaults}
    skipped = _cached(cls) | names

    def split(value: Any) -> tuple[Fields, ...]:
        state: Fields = getattr(value, "__dict__", {})
        if slots:
            state = state | {name: getattr(value, name) for name in slots if hasattr(value, name)}
        if state.keys() == names:
            return (state,)
        _check_complete(cls, state, required)
        others = {name: item for name, item in state.items() if name not in skipped}
        return ({name: state[name] for name in names if name in state}, others)

    def build(stored: Fields, others: Fields | None = None) -> Any:
        if stored.keys() != names:
            _check_shape(cls, stored, names, required)
            stored |= {name: make() for name, make in defaults.items() if name not in stored}
        if others:
            stored |= others
        value = object.__new__(cls)
        for name in slots:
            if name in stored:
                object.__setattr__(value, name, stored.pop(name))
        if stored:
            value.__dict__.update(stored)
        return value

    return Adapter(split, build, has_fields=True)


def _model(cls: Any) -> Adapter:
    skipped = _cached(cls)

    def required() -> set[str]:
        return {name for name, field in cls.model_fields.items() if field.is_required()}

    def split(model: Any) -> tuple[Fields, Fields]:
        fields = model.__dict__
        if fields.keys() != cls.model_fields.keys():
            _check_complete(cls, fields, required())
            if fields.keys() - cls.model_fields.keys() - skipped:
                raise Refused(f"it holds a {cls.__qualname__} with attributes beside its fields.")
            fields = {name: item for name, item in fields.items() if name in cls.model_fields}
        rest = {"set": list(model.__pydantic_fields_set__)} if model.__pydantic_fields_set__ != fields.keys() else {}
        for key in ("extra", "private"):
            if (item := getattr(model, f"__pydantic_{key}__", None)) is not None:
                rest[key] = item
        return (fields, rest)

    def build(stored: Fields, rest: Fields) -> Any:
        given = set(rest.get("set", stored))
        if stored.keys() != cls.model_fields.keys():
            _check_shape(cls, stored, cls.model_fields, required())
            stored = {
                name: stored[name] if name in stored else field.get_default(call_default_factory=True)
                for name, field in cls.model_fields.items()
            }
        model = object.__new__(cls)
        model.__setstate__(
            {
                "__dict__": stored,
                "__pydantic_fields_set__": given,
                "__pydantic_extra__": rest.get("extra"),
                "__pydantic_private__": rest.get("private"),
            }
        )
        return model

    return Adapter(split, build, has_fields=True)


def _check_complete(cls: type, state: Fields, required: set[str]) -> None:
    for name in required - state.keys():
        raise Refused(f"it holds a {cls.__qualname__} whose field {name!r} is not set.")


def _same(value: Any) -> Any:
    return value
