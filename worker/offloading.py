"""The work that coroutines hand to threads, which cancelling them doesn't stop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from rerail.context import running

T = TypeVar("T")

_under_way: dict["Future[Any]", object] = {}
"""With the job that each is for."""


class Executor(ThreadPoolExecutor):
    """The loop's default one, and so that of `asyncio.to_thread`."""

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> "Future[T]":
        future = super().submit(function, *args, **kwargs)
        _under_way[future] = running.get(None)
        future.add_done_callback(_under_way.pop)
        return future


async def outlast(job: object) -> None:
    """A stopped attempt lasts as long as its threads. If one is stuck then so is the job, which costs the worker."""
    futures = [future for future, owner in _under_way.copy().items() if owner is job]
    await asyncio.gather(*map(asyncio.wrap_future, futures), return_exceptions=True)
