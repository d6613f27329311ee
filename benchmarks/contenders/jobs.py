"""The job bodies, the same for every Python contender. bullmq.mjs has their twins."""

import asyncio
import os
from dataclasses import dataclass
from time import monotonic, sleep

from benchmarks.work import Ledger, from_environment

WORK, FOLDER, URL = from_environment()
QUEUES = [f"q{number}" for number in range(WORK.queues)]

_ledger = Ledger(FOLDER)
_finished, _notes = _ledger.finished, _ledger.notes
_text = "x" * WORK.payload
_held = True


@dataclass
class Order:
    id: int
    customer: str
    items: list[str]
    total: float


def arguments(n: int) -> tuple[object, ...]:
    if WORK.kind == "order":
        return n, Order(n, "ada@example.com", ["tea", "milk"], 12.5)
    return (n, _text) if _text else (n,)


def _hold() -> None:
    """Keeps a worker's first jobs waiting until the harness starts the clock, which leaves start-up out."""
    global _held
    (FOLDER / "arrived").touch()
    os.close(os.open(FOLDER / "go", os.O_RDONLY))
    _held = False


def empty(n: int, text: str = "") -> None:
    if _held:
        _hold()
    _finished[n] = monotonic()


def flaky(n: int) -> None:
    if _held:
        _hold()
    if not _notes[n]:
        _notes[n] = 1
        raise ConnectionError("the first attempt fails")
    _finished[n] = monotonic()


def call_provider(n: int) -> None:
    if _held:
        _hold()
    if (FOLDER / "down").exists():
        _notes[n] += 1
        raise ConnectionError("the provider is down")
    _finished[n] = monotonic()


def compute(n: int) -> None:
    if _held:
        _hold()
    end = monotonic() + WORK.lengths[n % len(WORK.lengths)]
    while monotonic() < end:
        pass
    _finished[n] = monotonic()


def wait(n: int) -> None:
    if _held:
        _hold()
    sleep(WORK.lengths[0])
    _finished[n] = monotonic()


def order(n: int, order: Order) -> None:
    empty(order.id)


def result(n: int) -> dict[str, int]:
    empty(n)
    return {"invoice": n}


def stuck(n: int) -> None:
    """The first attempt says which process to kill, and waits for that."""
    if _held:
        _hold()
    if not _notes[n]:
        _notes[n] = os.getpid()
        sleep(3600)
    _finished[n] = monotonic()


KINDS = {body.__name__: body for body in (empty, flaky, call_provider, compute, wait, order, result, stuck)}
job = KINDS[WORK.kind]


async def async_job(n: int) -> None:
    if _held:
        _hold()
    if WORK.kind == "wait":
        await asyncio.sleep(WORK.lengths[0])
        _finished[n] = monotonic()
    else:
        job(n)
