"""What a store operation asks of Redis, as plain values.

An operation is a generator: it yields requests and is sent their replies. `Link.run` and `Link.arun` do the I/O,
so sync and async callers share every operation.
"""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, NamedTuple

type Word = bytes | str | int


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
    """Under Sentinel and Cluster, don't return before a replica has the write."""


class Pause(NamedTuple):
    seconds: float


type Request = Call | list[Call] | Pause
"""A failed `Call` raises inside the operation. A list is pipelined, and a `RerailError` stands in place of each
reply that failed, so that one sick primary doesn't hide the answers of the others."""

type Op[T] = Generator[Request, Any, T]
