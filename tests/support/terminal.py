"""The `rerail` command as a script or a person would meet it."""

import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import termios
from contextlib import suppress

from tests.support.project import RERAIL


def output(project, *args, **details):
    done = project.cli(*args, **details)
    assert done.returncode == 0, done.stderr
    return done.stdout


def data(project, *args, **details):
    return json.loads(output(project, *args, "--json", **details))


def refusal(project, status, *args, **details):
    done = project.cli(*args, **details)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr


def on_terminal(project, *args, columns=80):
    """What the command draws on a terminal of this width, without colours."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, columns, 0, 0))
    env = project.env() | {"TERM": "xterm", "COLUMNS": str(columns)}
    with subprocess.Popen([RERAIL, *args], cwd=project.folder, env=env, stdin=theirs, stdout=theirs, stderr=theirs):
        os.close(theirs)
        drawn = b""
        with open(ours, "rb", buffering=0) as screen, suppress(OSError):  # Linux ends a terminal's output with EIO
            while chunk := screen.read(4096):
                drawn += chunk
    return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", drawn.decode()).replace("\r\n", "\n")
