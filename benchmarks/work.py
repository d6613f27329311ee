"""What the jobs of one trial do. Every contender's process imports this, so it needs only the standard library."""

import json
import mmap
import os
from dataclasses import asdict, dataclass
from pathlib import Path

TASK = "shop.tasks.job"


@dataclass(frozen=True)
class Work:
    kind: str = "empty"
    """A key of `jobs.KINDS`."""
    lengths: tuple[float, ...] = ()
    """Seconds that a job computes or waits, taken in rotation."""
    payload: int = 0
    """Bytes of text in a second argument."""
    option: str = ""
    """key, priority, circuit, rate or max_running; hourly, for a second task that its rate holds back; or latency."""
    attempts: int = 20
    backoff: float = 0
    """Seconds before the first retry; it doubles from there."""
    queues: int = 1
    concurrency: int = 0
    """Jobs at once in a worker; 0 leaves it to the contender's set-up."""
    coroutine: bool = False
    spare_tasks: int = 0
    """Tasks that are registered and never run."""

    def to_json(self) -> str:
        return json.dumps(asdict(self))


class Ledger:
    """Shared memory in which job n leaves the time at which it finished, and one note, such as its failed attempts.

    Times are CLOCK_MONOTONIC, which all processes share.
    """

    def __init__(self, folder: Path) -> None:
        with (folder / "ledger").open("r+b") as file:
            self._memory = mmap.mmap(file.fileno(), 0)
        cells = memoryview(self._memory).cast("d")
        self.finished = cells[: len(cells) // 2]
        self.notes = cells[len(cells) // 2 :]

    def has_finished(self, jobs: range) -> bool:
        # The top byte of a time is never zero, so eight zero bytes in a row mean an empty cell.
        return self._memory.find(bytes(8), 8 * jobs.start, 8 * jobs.stop) < 0


def from_environment() -> tuple[Work, Path, str]:
    """The work, the trial's folder and the Redis URL, as the harness passed them to this process."""
    return Work(**json.loads(os.environ["BENCH_WORK"])), Path(os.environ["BENCH_FOLDER"]), os.environ["BENCH_URL"]
