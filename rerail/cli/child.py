"""`rerail run` as a child process, for `dev` and `demo`."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from rerail import arguments
from rerail.processes import die_with
from rerail.supervisor import signals


def _before_exec(parent: int) -> None:
    die_with(parent, signal.SIGQUIT)
    signals.hold()  # a HUP that comes while Python starts would kill it


@contextmanager
def child_pool(flags: Sequence[str], env: Mapping[str, str], **details: Any) -> Iterator[subprocess.Popen[bytes]]:
    """In a session of its own, the pool gets a Ctrl-C only from its parent. Twice would cut its drain short."""
    pool = subprocess.Popen(
        [sys.executable, "-P", "-m", "rerail"],
        env={**env, **arguments.as_environment(["run", *flags])},
        stdin=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=partial(_before_exec, os.getpid()),
        **details,
    )
    try:
        yield pool
    finally:
        pool.send_signal(signal.SIGQUIT)
        pool.wait()
