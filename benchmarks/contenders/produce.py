"""The producer: `python -m benchmarks.contenders.produce APP MODE START STOP DELAY` prints a list of numbers.

An app has `enqueue(n, delay)`, or `aenqueue` for coroutines, and `enqueue_many(jobs)` if it has a bulk call.

MODE    sends the jobs                     and prints
bulk    as fast as the library can         when it ended its warm-up, and when it ended
single  each after the reply to the last   the same
paced   at a gentle pace                   when each job is due
"""

import asyncio
import json
import sys
from collections.abc import Iterable, Iterator
from importlib import import_module
from time import monotonic, sleep

from benchmarks.contenders import GAP, warm_up
from benchmarks.contenders.jobs import WORK


def single(jobs: range, times: list[float]) -> Iterator[int]:
    yield from jobs[: warm_up(jobs)]
    times.append(monotonic())
    yield from jobs[warm_up(jobs) :]
    times.append(monotonic())


def paced(jobs: range, delay: float, times: list[float]) -> Iterator[int]:
    for n in jobs:
        sleep(GAP)
        times.append(monotonic() + delay)
        yield n


def main(name: str, mode: str, jobs: range, delay: float) -> list[float]:
    app = import_module(name)
    loop = asyncio.new_event_loop()
    times: list[float] = []

    async def send_async(numbers: Iterable[int]) -> None:
        for n in numbers:
            await app.aenqueue(n, delay)

    def send(numbers: Iterable[int]) -> None:
        if WORK.coroutine or not hasattr(app, "enqueue"):
            loop.run_until_complete(send_async(numbers))
        else:
            for n in numbers:
                app.enqueue(n, delay)

    if mode == "bulk":
        for part in jobs[: warm_up(jobs)], jobs[warm_up(jobs) :]:
            getattr(app, "enqueue_many", send)(part)
            times.append(monotonic())
    else:
        send(single(jobs, times) if mode == "single" else paced(jobs, delay, times))
    return times


if __name__ == "__main__":
    name, mode, start, stop, delay = sys.argv[1:]
    print(json.dumps(main(name, mode, range(int(start), int(stop)), float(delay))))
