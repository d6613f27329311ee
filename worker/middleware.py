"""Calling a task inside the app's middleware, where either may be async."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, ExitStack
from contextvars import copy_context
from typing import Any

from rerail.hooks import Middleware
from rerail.worker import offloading
from rerail.worker.loops import InlineLoop, adopt
from rerail.worker.run import STOPS, Run


def call_inside(middleware: Sequence[Middleware], run: Run, call: Callable[[], Any], loop: InlineLoop) -> Any:
    with ExitStack() as stack:
        for make in middleware:
            manager = make(run)
            if hasattr(manager, "__enter__"):
                stack.enter_context(manager)
            elif hasattr(manager, "__aenter__"):
                on_loop = _OnLoop(manager, run, loop)
                stack.push(on_loop.exit)  # first, since a stop may land while this thread waits for the entry
                on_loop.enter()
            else:
                raise _no_manager(make, manager)
        return call()


async def acall_inside(middleware: Sequence[Middleware], run: Run, call: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
    async with AsyncExitStack() as stack:
        for make in middleware:
            manager = make(run)
            if hasattr(manager, "__aenter__"):
                await stack.enter_async_context(manager)
            elif hasattr(manager, "__enter__"):
                stack.enter_context(manager)
            else:
                raise _no_manager(make, manager)
        return await call()


def _no_manager(make: Middleware, returned: object) -> TypeError:
    function = inspect.unwrap(make)
    name = getattr(function, "__qualname__", function)
    return TypeError(f"Middleware {name} must yield or return a context manager, not {type(returned).__name__}")


class _OnLoop:
    """Async middleware around a `def` task, which sees the context variables that it sets.

    One asyncio task enters it, waits and leaves it. While it enters or leaves, a stop cancels that task.
    """

    def __init__(self, manager: AbstractAsyncContextManager[Any], run: Run, loop: InlineLoop) -> None:
        self._manager, self._run, self._loop, self._context = manager, run, loop, copy_context()
        self._holder: asyncio.Task[None] | None = None
        self._entered, self._ended = asyncio.Event(), asyncio.Event()
        self._thrown: BaseException | None = None
        self._raised: BaseException | None = None
        self._swallowed = False

    def enter(self) -> None:
        self._loop.wait(self._enter())
        if self._raised:
            raise self._raised
        if self._run.stop:
            raise STOPS[self._run.stop]
        adopt(self._context)

    def exit(self, _: object, error: BaseException | None, __: object) -> bool:
        self._thrown = error
        self._loop.wait(self._exit())
        if self._raised is not None and self._raised is not error:
            raise self._raised
        return self._swallowed and self._raised is None

    async def _enter(self) -> None:
        self._holder = asyncio.create_task(self._hold(), context=self._context)
        await self._entered.wait()

    async def _exit(self) -> None:
        self._ended.set()
        if self._holder:
            await self._holder
        if self._run.stop:
            await offloading.outlast(self._run)

    async def _hold(self) -> None:
        run = self._run
        run.coroutine = self._holder
        try:
            async with self._manager:
                run.coroutine = None
                self._entered.set()
                await self._ended.wait()
                run.coroutine = self._holder
                if self._thrown is not None:
                    self._swallowed = True  # unless it comes out again
                    raise self._thrown
        except BaseException as error:
            self._raised = error
        finally:
            if run.coroutine is self._holder:
                run.coroutine = None
            self._entered.set()
