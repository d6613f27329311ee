"""The classes that may travel, by class and by stored name. Nothing else is ever made from stored bytes."""

import sys
from collections.abc import Callable
from itertools import takewhile
from os.path import abspath
from pathlib import Path
from typing import Any

from rerail.codec import adapters
from rerail.codec.adapters import Adapter
from rerail.codec.annotations import Names, Search, local_classes
from rerail.codec.tags import BUILT_IN


def module_name(module: str) -> str:
    """What a worker will call this module. It stays "__main__" only for code that no worker can import."""
    if module not in ("__main__", "__mp_main__"):
        return module
    main = sys.modules[module]
    if main.__spec__:
        return main.__spec__.name
    script = Path(getattr(main, "__file__", ""))
    return _script_name(Path(abspath(script)), Path.cwd()) if script.suffix == ".py" else "__main__"


def _script_name(script: Path, here: Path) -> str:
    # Workers import from the working directory, unless told otherwise, so a package there is no part of the name.
    packages = takewhile(lambda up: (up / "__init__.py").exists() and up != here, script.parents)
    name = ".".join(reversed([script.stem, *(package.name for package in packages)]))
    parts = script.relative_to(here).with_suffix("").parts if script.is_relative_to(here) else ()
    if parts and all(map(str.isidentifier, parts)) and (from_here := ".".join(parts)) != name:
        raise ValueError(
            f"A pool might import {script} as {from_here} or as {name}, and jobs sent under the other name would "
            f"never run. Run it as the pool imports it: `python -m {from_here}` here, or `python -m {name}` in "
            f"{script.parents[name.count('.')]}."
        )
    return name


def name_of(cls: type) -> str:
    return cls.__qualname__ if cls.__module__ == "builtins" else f"{module_name(cls.__module__)}.{cls.__qualname__}"


class Registry:
    """Needs no lock: every step of learning may be repeated, and a root is dropped only when all of it is known."""

    def __init__(self) -> None:
        self._by_class: dict[type, tuple[str, Adapter]] = {}
        self._by_name: dict[str, type] = {}
        self._unread: dict[object, tuple[Any, Names]] = {}

    def register(self, cls: type, encode: Callable[[Any], Any] | None, decode: Callable[[Any], Any] | None) -> None:
        if not isinstance(cls, type):
            raise ValueError(f"register_type takes a class, not a {type(cls).__name__}.")
        if cls in BUILT_IN:
            raise ValueError(f"{name_of(cls)} is built in, and can't be registered.")
        if callable(encode) and callable(decode):
            self._add(cls, adapters.custom(cls, encode, decode))
            self.learn(encode)
        elif encode is None and decode is None and (adapter := adapters.automatic(cls)):
            self._add(cls, adapter)
            self._unread[object()] = (cls, {})
        else:
            raise ValueError(
                f"register_type needs both an encode and a decode function for {name_of(cls)}. "
                "Only enums, dataclasses, named tuples and pydantic models do without."
            )

    def learn(self, function: Callable[..., Any]) -> None:
        """Annotations are read when a class is first missed: by then, names further down the module are defined."""
        self._unread[object()] = (function, local_classes(function))

    def by_class(self, cls: type) -> tuple[str, Adapter] | None:
        if cls not in self._by_class:
            self._read_annotations()
        return self.known(cls)

    def known(self, cls: type) -> tuple[str, Adapter] | None:
        """Like `by_class`, but reads no annotations."""
        entry = self._by_class.get(cls)
        if entry is None:
            return None
        # Of two classes with one name, the earlier would arrive as the later. That is right only for a script
        # that has also been imported.
        holder = self._by_name[entry[0]]
        return entry if holder is cls or holder.__module__ != cls.__module__ else None

    def by_name(self, name: str) -> Adapter | None:
        if self._by_name.get(name) not in self._by_class:
            self._read_annotations()
        entry = self._by_class.get(self._by_name.get(name, object))
        return entry[1] if entry else None

    def _add(self, cls: type, adapter: Adapter) -> None:
        name = name_of(cls)
        self._by_name[name] = cls
        self._by_class[cls] = (name, adapter)

    def _read_annotations(self) -> None:
        for key, (root, local) in self._unread.copy().items():
            search = Search(root, local)
            for cls in search.classes:
                if cls not in self._by_class and (adapter := adapters.automatic(cls)):
                    self._add(cls, adapter)
            if search.complete:
                self._unread.pop(key, None)
