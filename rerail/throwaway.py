"""A private Redis server for demos, development and tests."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from random import SystemRandom
from typing import Self

from rerail.errors import RerailError
from rerail.processes import die_with

START_TIMEOUT = 30.0
READY = ("ready to accept connections", "sentinel id is")


class ThrowawayRedis:
    """A redis-server on a loopback port, which dies with the process that started it.

    `server_args` go to the server, and may begin with the path of a configuration file. It saves nothing unless
    they say so. Without `directory` it works in a temporary one, which `stop` removes.
    """

    process: subprocess.Popen[bytes]

    def __init__(self, *server_args: object, directory: str | Path | None = None, port: int | None = None) -> None:
        program = shutil.which("redis-server") or shutil.which("valkey-server")
        if program is None:
            raise RerailError(
                "There is no redis-server or valkey-server on PATH. "
                "Install one, for example with `sudo apt install redis-server`."
            )
        self._program = program
        self._args = [str(arg) for arg in server_args]
        self._temporary = directory is None
        self._port_is_fixed = port is not None
        self._parent: int | None = None
        self.directory = Path(directory or tempfile.mkdtemp(prefix="rerail-redis-")).absolute()
        self.port = port or free_port()

    @property
    def url(self) -> str:
        return f"redis://127.0.0.1:{self.port}/0"

    def start(self, *, wait: bool = True) -> Self:
        """Start the server, or kill it and start it again. With `wait`, return once it has loaded its data."""
        self._end(signal.SIGKILL)
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        log = self.directory / f"redis-{self.port}.log"
        self.process = _spawn(self._command(), log)
        self._parent = os.getpid()
        deadline = time.monotonic() + START_TIMEOUT
        while wait and not any(sign in log.read_text(errors="replace").lower() for sign in READY):
            if self.process.poll() is not None or time.monotonic() > deadline:
                said = log.read_text(errors="replace")
                if "already in use" in said and not self._port_is_fixed:
                    self.port = free_port()
                    return self.start()
                self.stop()
                raise RerailError(f"{self._program} didn't start on port {self.port}. It said:\n{said[-1000:]}")
            time.sleep(0.005)
        self._port_is_fixed = True
        return self

    def stop(self) -> None:
        if self._parent not in (None, os.getpid()):
            return  # A forked child is leaving the `with` block, and the server isn't its own.
        self._end(signal.SIGKILL if self._temporary else signal.SIGTERM)
        if self._temporary:
            shutil.rmtree(self.directory, ignore_errors=True)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _command(self) -> list[str]:
        config = [arg for arg in self._args[:1] if not arg.startswith("--")]
        defaults = ["--port", str(self.port), "--bind", "127.0.0.1", "--dir", str(self.directory), "--save", ""]
        return [self._program, *config, *defaults, *self._args[len(config) :]]

    def _end(self, how: signal.Signals) -> None:
        if self._parent is None:
            return
        self.process.send_signal(how)
        self.process.send_signal(signal.SIGCONT)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(10)
        self.process.kill()
        self.process.wait()


def free_port() -> int:
    """A port below those of outgoing connections, so that it is still free when its server restarts.

    A Cluster node also takes the port 10,000 higher.
    """
    while True:
        port = SystemRandom().randrange(10_000, 20_000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def _spawn(command: list[str], log: Path) -> subprocess.Popen[bytes]:
    def spawn() -> subprocess.Popen[bytes]:
        # In a session of its own, Ctrl-C doesn't take Redis away from a pool that is still draining.
        with log.open("wb") as output:
            return subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=partial(die_with, os.getpid()),
            )

    return spawn() if threading.current_thread() is threading.main_thread() else _from_lasting_thread(spawn)


def _from_lasting_thread(spawn: Callable[[], subprocess.Popen[bytes]]) -> subprocess.Popen[bytes]:
    """The kernel sends the parent-death signal when the thread that forked ends, so that thread has to stay."""
    spawned: Future[subprocess.Popen[bytes]] = Future()

    def keep() -> None:
        try:
            spawned.set_result(spawn())
        except Exception as error:
            spawned.set_exception(error)
            return
        with suppress(ChildProcessError):
            os.waitid(os.P_PID, spawned.result().pid, os.WEXITED | os.WNOWAIT)

    threading.Thread(target=keep, daemon=True).start()
    return spawned.result()
