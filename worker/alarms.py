"""Keeping an alarm that a job has left behind from ringing in another job, or killing the worker."""

import os
import signal

from rerail.logs import log


def ignore_strays() -> None:
    """Unless the app has a handler of its own."""
    if signal.getsignal(signal.SIGALRM) == signal.SIG_DFL:
        signal.signal(signal.SIGALRM, _on_stray)
        os.register_at_fork(after_in_child=_restore_default)


class Alarm:
    def __init__(self) -> None:
        self._is_the_apps = any(signal.getitimer(signal.ITIMER_REAL))  # a profiler's, say

    def disarm(self) -> None:
        if not self._is_the_apps:
            signal.alarm(0)


def _on_stray(*_: object) -> None:
    log.warning("stray SIGALRM ignored")


def _restore_default() -> None:
    if signal.getsignal(signal.SIGALRM) is _on_stray:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
