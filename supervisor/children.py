"""Forking, killing and reaping the supervisor's children."""

import gc
import io
import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NoReturn

import psutil
from setproctitle import setproctitle

from rerail import logs
from rerail.errors import SettingsError
from rerail.logs import log
from rerail.processes import die_with
from rerail.settings import Settings
from rerail.worker import offspring

from . import signals
from .systemd import hide_from_child

_QUICK_DEATH = 10.0


def fork(title: str, main: Callable[[], int], settings: Settings, keep: Iterable[int], *, patient: bool = True) -> int:
    """The child leads its own process group, dies with the supervisor, and has only the descriptors in `keep`."""
    parent = os.getpid()
    _flush()
    gc.freeze()  # or the children's collectors would write to, and so copy, every page that they share
    signals.hold()
    try:
        pid = os.fork()
        if pid == 0:
            _live(parent, title, main, settings, {*keep, logs.share_lock()}, patient)
        with suppress(OSError):
            os.setpgid(pid, pid)
    finally:
        signals.release()
    return pid


def _live(
    parent: int, title: str, main: Callable[[], int], settings: Settings, keep: set[int], patient: bool
) -> NoReturn:
    status = 1
    try:
        os.setpgid(0, 0)
        die_with(parent)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        _close_all_but(keep)
        signals.settle_in_child()
        hide_from_child()
        if isinstance(sys.stdout, io.TextIOWrapper):  # or a job's print() would show late, and never after a kill
            sys.stdout.reconfigure(line_buffering=True)
        logs.configure(settings, patient=patient)
        setproctitle(f"rerail: {title}")
        status = main()
    except SettingsError as error:
        log.error("can't go on", process=title, error=str(error))
    except BaseException:
        log.exception("unexpected error", process=title)
    finally:
        _flush()
        logs.flush(0.2)
        os._exit(status)


def _close_all_but(keep: set[int]) -> None:
    for fd in map(int, os.listdir("/proc/self/fd")):
        if fd > 2 and fd not in keep:
            with suppress(OSError):
                os.close(fd)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()


def send(pid: int, number: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, number)


def kill(pid: int) -> None:
    """With its descendants, even those that have left its group."""
    descendants = []
    with suppress(psutil.Error):
        descendants = psutil.Process(pid).children(recursive=True)
    send(pid, signal.SIGKILL)
    offspring.kill_all(descendants)


def kill_group(pid: int) -> None:
    with suppress(OSError):
        os.killpg(pid, signal.SIGKILL)


def kill_offspring(worker: str) -> None:
    """Again and again, since they may be starting more."""
    killed: set[int] = set()
    while more := offspring.marked(worker) - killed:
        for pid in more:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        killed |= more


def reap() -> Iterator[tuple[int, int]]:
    """The pid and exit code of each child that has ended, including the orphans that a PID 1 inherits."""
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            yield ended[0], os.waitstatus_to_exitcode(ended[1])


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    name = signal.Signals(-code).name if -code in list(signal.Signals) else f"signal {-code}"
    return f"was killed by {name}" + (" (as the kernel does when memory runs out)" if name == "SIGKILL" else "")


class Backoff:
    """When to replace a child. At once, unless it keeps dying young."""

    def __init__(self) -> None:
        self.deaths = 0
        self.until = 0.0

    def died(self, now: float, age: float, longest: float = 10.0) -> None:
        self.deaths = self.deaths + 1 if age < _QUICK_DEATH else 1
        self.until = now + (0.0 if self.deaths <= 2 else min(longest, 0.1 * 2 ** min(self.deaths - 3, 10)))
