"""A worker's one event loop, which its async tasks and hooks share."""

import asyncio
import inspect
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from contextvars import Context, copy_context
from functools import cached_property
from typing import Any, TypeVar

from rerail.worker import offloading

T = TypeVar("T")


class InlineLoop:
    """Runs in the caller's thread, and only while the caller waits for it, so a `def` task never finds it running.

    Nor is it that thread's current loop, which a `def` task may close.
    """

    @cached_property
    def loop(self) -> asyncio.AbstractEventLoop:
        return _new_loop()

    @property
    def in_use(self) -> bool:
        return "loop" in vars(self)

    def wait(self, coroutine: Coroutine[Any, Any, T], context: Context | None = None) -> T:
        task = self.loop.create_task(coroutine, context=context)
        try:
            return self.loop.run_until_complete(task)
        finally:
            task.cancel()


class ThreadLoop(InlineLoop):
    """Runs all the time, in a thread of its own."""

    @cached_property
    def loop(self) -> asyncio.AbstractEventLoop:
        loop = _new_loop()
        threading.Thread(target=_run_for_ever, args=(loop,), name="rerail-loop", daemon=True).start()
        return loop

    def wait(self, coroutine: Coroutine[Any, Any, T], context: Context | None = None) -> T:
        outcome: Future[T] = Future()

        async def relay() -> None:
            try:
                outcome.set_result(await coroutine)
            except BaseException as error:
                outcome.set_exception(error)

        self.loop.call_soon_threadsafe(lambda: self.loop.create_task(relay(), context=context))
        return outcome.result()


def call_hook(hook: Callable[[], object], loop: InlineLoop) -> None:
    """The context variables that it sets stay set, whether or not it is async."""
    if inspect.iscoroutine(result := hook()):
        loop.wait(result, context := copy_context())
        adopt(context)


def adopt(context: Context) -> None:
    for variable, value in context.items():
        variable.set(value)


def _new_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    loop.set_default_executor(offloading.Executor(thread_name_prefix="asyncio"))
    return loop


def _run_for_ever(loop: asyncio.AbstractEventLoop) -> None:
    asyncio.set_event_loop(loop)
    while True:
        # Some job's own subtask may raise these, which asyncio lets out of the loop.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
