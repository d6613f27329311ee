"""Finds the classes that annotations mention, however deep."""

import inspect
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import InitVar, is_dataclass
from enum import Enum
from typing import Annotated, Any, ClassVar, ForwardRef, Literal, NewType, TypeVar, get_args, get_origin

from rerail.codec.adapters import is_model

Names = Mapping[str, Any]


def local_classes(function: Callable[..., Any]) -> Names:
    """The classes of the function that is now defining this one, which a quoted annotation may mean."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    frame = inspect.currentframe() if code and "<locals>" in code.co_qualname else None
    while frame and code not in frame.f_code.co_consts:
        frame = frame.f_back
    return {name: item for name, item in frame.f_locals.items() if isinstance(item, type)} if frame else {}


class Search:
    """The classes that a function's annotations, or a class, lead to. Not `complete` while a name is undefined."""

    def __init__(self, root: Any, local: Names) -> None:
        self.classes: list[type] = []
        self.complete = True
        self._local = local
        self._seen: dict[object, Any] = {}
        if isinstance(root, type):
            self._visit(root, {})
        else:
            function = inspect.unwrap(root)
            self._visit_all(getattr(function, "__annotations__", {}).values(), getattr(function, "__globals__", {}))

    def _visit_all(self, hints: Iterable[Any], names: dict[str, Any]) -> None:
        for hint in hints:
            self._visit(hint, names)

    def _visit(self, hint: Any, names: dict[str, Any]) -> None:
        key = (hint, id(names)) if isinstance(hint, str) else (id(hint), 0 if isinstance(hint, type) else id(names))
        if key in self._seen:
            return
        self._seen[key] = (hint, names)  # kept alive, so that their ids stay theirs
        origin = get_origin(hint)
        if isinstance(hint, str):
            self._visit_text(hint, names)
        elif isinstance(hint, ForwardRef):
            self._visit(hint.__forward_arg__, _names_of(hint.__forward_module__) or names)
        elif origin is Literal:
            self._visit_all([type(item) for item in get_args(hint) if isinstance(item, Enum)], names)
        elif origin is Annotated:
            self._visit(get_args(hint)[0], names)
        elif origin is not None and origin is not ClassVar:
            self._visit_all([origin, *get_args(hint)], names)
        elif isinstance(hint, type):
            self._visit_class(hint)
        elif isinstance(hint, TypeVar):
            self._visit_all([hint.__bound__, *hint.__constraints__], names)
        elif isinstance(hint, NewType):
            self._visit(hint.__supertype__, names)
        elif isinstance(hint, InitVar):
            self._visit(hint.type, names)
        elif type(hint).__name__ == "TypeAliasType":  # typing_extensions has one of its own
            try:
                self._visit(hint.__value__, _names_of(hint.__module__))
            except NameError:
                self.complete = False

    def _visit_text(self, text: str, names: dict[str, Any]) -> None:
        try:
            hint = eval(text, names, self._local)  # the app's own source, as with typing.get_type_hints
        except Exception:
            # A name that is imported only for type checkers mustn't hide the names beside it.
            self.complete = False
            hint = None
            self._visit_all(re.findall(r"[^\W\d][\w.]*", text), names)
        self._visit(hint, names)

    def _visit_class(self, cls: Any) -> None:
        self.classes.append(cls)
        if is_model(cls):
            # Unlike the annotations, the fields have their type variables filled in.
            hints = [field.annotation for field in cls.model_fields.values()]
            self._visit_all([*hints, cls.__pydantic_generic_metadata__["origin"]], _names_of(cls.__module__))
        elif cls.__module__ == "pydantic.networks" and cls.__name__.startswith("IPvAny"):
            kind = cls.__name__.removeprefix("IPvAny")
            self._visit_all([f"IPv4{kind}", f"IPv6{kind}"], _names_of("ipaddress"))
        if is_model(cls) or is_dataclass(cls) or issubclass(cls, tuple | dict):
            for base in cls.__mro__:
                if not base.__module__.startswith("pydantic."):
                    nested = {name: item for name, item in vars(base).items() if isinstance(item, type)}
                    names = _names_of(base.__module__) | nested | {base.__name__: base}
                    self._visit_all(inspect.get_annotations(base).values(), names)


def _names_of(module: str | None) -> dict[str, Any]:
    return getattr(sys.modules.get(module or ""), "__dict__", {})
