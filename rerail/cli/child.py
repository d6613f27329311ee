"""`rerail run` as a child process, for `dev` and `demo`."""

import ctypes
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rerail import arguments
from rerail.supervisor import signals
from rerail.throwaway import PR_SET_PDEATHSIG


def _before_exec() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGQUIT)
    signals.hold()  # a HUP that comes while Python starts would kill it


@contextmanager
def child_pool(flags: Sequence[str], env: Mapping[str, str], **details: Any) -> Iterator[subprocess.Popen[bytes]]:
    """In a session of its own, the pool gets a Ctrl-C only from its parent. Twice would cut its drain short."""
    pool = subprocess.Popen(
        [sys.executable, "-P", "-m", "rerail"],
        env={**env, **arguments.as_environment(["run", *flags])},
        stdin=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=_before_exec,
        **details,
    )
    try:
        yield pool
    finally:
        pool.send_signal(signal.SIGQUIT)
        pool.wait()
