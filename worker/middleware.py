"""Calling a task inside the app's middleware, where either may be async."""

from collections.abc import Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, ExitStack
from contextvars import copy_context
from typing import Any

from rerail.hooks import Middleware
from rerail.worker.loops import InlineLoop
from rerail.worker.run import Run


def call_inside(middleware: Sequence[Middleware], run: Run, call: Callable[[], Any], loop: InlineLoop) -> Any:
    with ExitStack() as stack:
        for make in middleware:
            manager = make(run)
            stack.enter_context(manager if hasattr(manager, "__enter__") else _OnLoop(manager, loop))
        return call()


async def acall_inside(middleware: Sequence[Middleware], run: Run, call: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
    async with AsyncExitStack() as stack:
        for make in middleware:
            manager = make(run)
            if hasattr(manager, "__aenter__"):
                await stack.enter_async_context(manager)
            else:
                stack.enter_context(manager)
        return await call()


class _OnLoop:
    """Async middleware around a `def` task. It runs on the loop, and the task sees the context variables it sets."""

    def __init__(self, manager: AbstractAsyncContextManager[Any], loop: InlineLoop) -> None:
        self._manager, self._loop, self._context = manager, loop, copy_context()

    def __enter__(self) -> None:
        self._loop.wait(self._manager.__aenter__(), self._context)
        for variable, value in self._context.items():
            variable.set(value)

    def __exit__(self, *error: Any) -> bool | None:
        return self._loop.wait(self._manager.__aexit__(*error), self._context)
