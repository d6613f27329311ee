"""One contender doing one piece of work: its processes, its ledger and the clock."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic, sleep

import psutil
from redis import Redis

from benchmarks.contenders import ROOT, Contender
from benchmarks.work import Ledger, Work
from rerail.throwaway import free_port


@dataclass(frozen=True)
class Stage:
    """What a measurement is given."""

    who: Contender
    url: str
    redis: Redis
    quick: bool

    def size(self, full: float, least: int = 40) -> int:
        """How many jobs, or other things, to use: a hundredth in a quick run."""
        return max(least, int(full / 100 if self.quick else full))

    @contextmanager
    def trial(self, work: Work, jobs: int) -> Iterator["Trial"]:
        self.redis.config_set("slowlog-log-slower-than", -1)  # Its entries would count as the jobs' memory.
        with ExitStack() as stack:
            stack.callback(self.redis.flushall)
            yield Trial(self, work, jobs, stack)


def free_address() -> str:
    return f"127.0.0.1:{free_port()}"


def family(process: psutil.Process) -> list[psutil.Process]:
    return [process, *process.children(recursive=True)]


def kill(process: psutil.Popen) -> None:
    """Kills a process that a trial started, and its descendants, parents first so that none is replaced."""
    if process.returncode is None:
        for member in family(process):
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


class Trial:
    def __init__(self, stage: Stage, work: Work, jobs: int, stack: ExitStack) -> None:
        self.who, self.work, self.jobs, self._stack = stage.who, work, range(jobs), stack
        self.folder = Path(tempfile.mkdtemp(prefix="rerail-bench-", dir="/dev/shm"))
        stack.callback(shutil.rmtree, self.folder, ignore_errors=True)
        os.mkfifo(self.folder / "go")
        with (self.folder / "ledger").open("wb") as file:
            file.truncate(16 * jobs)
        self.ledger = Ledger(self.folder)
        self.processes: list[psutil.Popen] = []
        self.metrics: list[str] = []
        """Where each of the processes serves /metrics, if it is a Rerail pool."""
        self._log = stack.enter_context(tempfile.TemporaryFile())
        self.environment = os.environ | {
            "PYTHONPATH": str(ROOT),
            "BENCH_WORK": work.to_json(),
            "BENCH_FOLDER": str(self.folder),
            "BENCH_URL": stage.url,
            "RERAIL_REDIS_URL": stage.url,
        }

    def run(self, command: list[str], timeout: float = 60) -> str:
        """Runs a command to its end and returns what it printed."""
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment, capture_output=True, text=True, timeout=timeout
        )
        if done.returncode:
            raise RuntimeError(f"{' '.join(command)} exited with {done.returncode}:\n{done.stderr[-2000:]}")
        return done.stdout

    def produce(self, mode: str, jobs: range, delay: float = 0) -> list[float]:
        """contenders/produce.py describes the modes."""
        command = [*self.who.producer, mode, str(jobs.start), str(jobs.stop), str(delay)]
        return json.loads(self.run(command, timeout=60 + len(jobs) / 20_000))

    def spawn(self, command: list[str]) -> None:
        self.metrics.append(free_address())
        environment = self.environment | {"RERAIL_METRICS": self.metrics[-1]}
        process = psutil.Popen(
            command, cwd=self.folder, env=environment, stdin=subprocess.DEVNULL, stdout=self._log, stderr=self._log
        )
        self.processes.append(process)
        self._stack.callback(kill, process)

    def start(self, pools: int = 1) -> float:
        """Starts the workers on jobs that are already enqueued, and lets them go once start-up is over. Says when."""
        for command in self.who.workers(self.work) * pools:
            self.spawn(command)
        self.until((self.folder / "arrived").exists, "a first job")
        self.until_quiet()
        began = monotonic()
        self._stack.callback(os.close, os.open(self.folder / "go", os.O_RDWR))
        return began

    def cpu_seconds(self) -> float:
        """Of all that the trial started. The scheduler's own count is finer than psutil's ticks of 10 ms."""
        total = 0
        for process in self.processes:
            for member in family(process):
                with suppress(OSError):
                    threads = Path(f"/proc/{member.pid}/task").glob("*/schedstat")
                    total += sum(int(thread.read_text().split()[0]) for thread in threads)
        return total / 1e9

    def cpu_share(self, seconds: float) -> float:
        before, began = self.cpu_seconds(), monotonic()
        sleep(seconds)
        return (self.cpu_seconds() - before) / (monotonic() - began)

    def until_quiet(self) -> None:
        self.until(lambda: self.cpu_share(0.1) < 0.2, "the end of start-up", 120)

    def until_finished(self, jobs: range, timeout: float = 40) -> list[float]:
        """When each of the jobs finished, by its own word."""
        self.until(lambda: self.ledger.has_finished(jobs), f"{len(jobs):,} jobs to finish", timeout)
        return self.ledger.finished[jobs.start : jobs.stop].tolist()

    def until(self, condition: Callable[[], object], what: str, timeout: float = 40) -> None:
        deadline = monotonic() + timeout
        while not condition():
            if monotonic() > deadline or any(process.poll() is not None for process in self.processes):
                end = os.fstat(self._log.fileno()).st_size
                log = os.pread(self._log.fileno(), 2000, max(0, end - 2000)).decode(errors="replace")
                raise RuntimeError(f"Gave up waiting for {what}. The log ends:\n{log}")
            sleep(0.025)
