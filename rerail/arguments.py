"""Hands a command line's arguments to another `rerail` process in its environment.

They may hold a password. Every user of a host can read a process's arguments, but only its owner the environment.
"""

import os
import shlex
import sys
from collections.abc import Iterable

_VARIABLE = "_RERAIL_ARGUMENTS"


def as_environment(arguments: Iterable[str]) -> dict[str, str]:
    return {_VARIABLE: shlex.join(arguments)}


def receive() -> None:
    """From here on, it is as if they had been typed."""
    given = shlex.split(os.environ.pop(_VARIABLE, ""))
    sys.argv += given
    sys.orig_argv += given


def program() -> list[str]:
    """What stands between the interpreter and the arguments: its options, then a script or `-m rerail`."""
    return sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
