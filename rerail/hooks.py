"""The hooks that an app has registered."""

import inspect
from collections.abc import Callable
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

from rerail.context import CurrentJob

Middleware = Callable[[CurrentJob], Any]
"""Returns a context manager, sync or async."""


@dataclass
class Hooks:
    on_worker_start: list[Callable[[], object]] = field(default_factory=list)
    on_worker_stop: list[Callable[[], object]] = field(default_factory=list)
    on_enqueue: list[Callable[[Any], object]] = field(default_factory=list)
    middleware: list[Middleware] = field(default_factory=list)


def refuse_generator(function: Callable[..., Any]) -> None:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        name = getattr(function, "__qualname__", "The function")
        raise TypeError(f"{name} is a generator, so calling it would run none of its code. Only middleware may yield.")


def as_middleware(function: Callable[..., Any]) -> Middleware:
    """Takes a generator function, or anything that returns a context manager, with or without a job parameter."""
    if inspect.iscoroutinefunction(function):
        raise TypeError(f"Middleware {function.__qualname__} must yield where the task is to run")
    if inspect.isgeneratorfunction(function):
        function = contextmanager(function)
    elif inspect.isasyncgenfunction(function):
        function = asynccontextmanager(function)
    if inspect.signature(function).parameters:
        return function
    return wraps(function, updated=())(lambda job: function())
