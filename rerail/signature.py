"""Checks a call against a task's parameters, so that a mistake fails in the producer and not in a worker."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rerail.errors import suggest

_REMEMBERED_SHAPES = 256  # a task with **kwargs has no end of them


class Signature:
    def __init__(self, task_name: str, function: Callable[..., Any]) -> None:
        self._task_name = task_name
        self._signature = _signature_of(function)
        parameters = self._signature.parameters.values()
        self.names = tuple(p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD))
        self._fitting: set[object] = set()

    def check(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """Raises a TypeError that names the task and the argument, and never shows a value."""
        shape = (len(args), *kwargs) if kwargs else len(args)
        if shape in self._fitting:
            return
        try:
            self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(
                f"Task {self._task_name!r} can't take this call: {self._explain(error, args, kwargs)}"
            ) from None
        if len(self._fitting) < _REMEMBERED_SHAPES:
            self._fitting.add(shape)

    def _explain(self, error: TypeError, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
        parameters = self._signature.parameters
        kinds = {p.kind for p in parameters.values()}
        unknown = [name for name in kwargs if name not in parameters]
        if unknown and inspect.Parameter.VAR_KEYWORD not in kinds:
            # `bind` would complain of the missing argument, not of the misspelt one.
            return f"it has no parameter {unknown[0]!r}.{suggest(str(unknown[0]), parameters)}"
        if len(args) > len(self.names) and inspect.Parameter.VAR_POSITIONAL not in kinds:
            return f"too many positional arguments: {len(args)} given, and it takes ({', '.join(self.names)})."
        return f"{error}."


def _signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """A decorator that spells out its parameters is what gets called; one with (*args, **kwargs) passes them on."""

    def spells_out(wrapper: Callable[..., Any]) -> bool:
        parameters = inspect.signature(wrapper, follow_wrapped=False).parameters.values()
        return not any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters)

    called = inspect.unwrap(function, stop=lambda f: inspect.isfunction(f) and spells_out(f))
    return inspect.signature(called, follow_wrapped=False)
