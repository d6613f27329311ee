"""What a store operation asks of Redis, as plain values.

An operation is a generator: it yields requests and is sent their replies. `Link.run` and `Link.arun` do the I/O,
so sync and async callers share every operation.
"""

from collections.abc import Generator, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from rerail.errors import RerailError

T = TypeVar("T")

Word = bytes | str | int


class Script(NamedTuple):
    sha: bytes
    source: bytes


@dataclass(slots=True)
class Call:
    """One command. Every call is safe to send twice."""

    key: bytes
    """Picks the primary on a Cluster."""
    command: tuple[Word, ...]
    script: Script | None = None
    """Given when the command is EVALSHA, for a server that doesn't have the script."""
    durable: bool = False
    """Under Sentinel and Cluster, don't return before a replica has the write.

    From Redis 7.2, WAIT covers only what its own connection wrote, so the script must write even when it is sent again.
    """
    bulky: bool = False
    """Its words are all bytes, and one is large."""


class Pause(NamedTuple):
    seconds: float


Request = Call | list[Call] | Pause
"""A failed `Call` raises inside the operation. A list is pipelined, and a `RerailError` stands in place of each
reply that failed, so that one sick primary doesn't hide the answers of the others."""

Op = Generator[Request, Any, T]


def together(ops: Iterable[Op[T]]) -> Op[list[T | RerailError]]:
    """Run operations that never pause side by side, each round in one pipeline. Their errors are returned."""
    active = dict(enumerate(ops))
    results: list[Any] = [None] * len(active)
    replies = list(results)
    while True:
        calls: dict[int, Any] = {}
        for (index, op), reply in zip(active.items(), replies, strict=True):
            try:
                calls[index] = op.throw(reply) if isinstance(reply, RerailError) else op.send(reply)
            except StopIteration as end:
                results[index] = end.value
            except RerailError as error:
                results[index] = error
        if not calls:
            return results
        active = {index: active[index] for index in calls}
        answers = iter((yield [call for some in calls.values() for call in (some if type(some) is list else (some,))]))
        replies = [list(islice(answers, len(some))) if type(some) is list else next(answers) for some in calls.values()]


def all_of(ops: Iterable[Op[T]]) -> Op[list[T]]:
    """As `together`, but raises the first error."""
    results = []
    for result in (yield from together(ops)):
        if isinstance(result, RerailError):
            raise result
        results.append(result)
    return results
