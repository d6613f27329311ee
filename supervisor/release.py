"""The release that a pool runs, and the probe that learns of it. The supervisor itself never imports the app."""

import os
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any, NoReturn

from msgpack import packb, unpackb

from rerail import arguments
from rerail.errors import RedisRefused, RedisUnavailable, SettingsError
from rerail.loading import load_app, manifest_for_pool
from rerail.manifest import Manifest
from rerail.memory_file import memory_file
from rerail.settings import Settings
from rerail.store.server import Server, inspect_server
from rerail.store.store import Store
from rerail.worker.loops import InlineLoop
from rerail.worker.main import start, stop

from . import children, signals

HANDOVER_VERSION = 2
"""Of what passes between the releases on either side of a reload: `Release` with its settings and manifest, state.py,
the journal and the line. Raise it with any change to those, or that reload kills the supervisor and its workers."""
PROBE_VARIABLE = "_RERAIL_PROBE"


@dataclass(frozen=True)
class Release:
    settings: Settings
    manifest: Manifest
    command: list[str]
    """Starts this very release, wherever links point by then."""
    server: Server | None = None

    @property
    def queues(self) -> list[str]:
        return list(self.settings.queues or self.manifest.queues)

    def to_plain(self) -> dict[str, Any]:
        return asdict(self) | {"server": self.server and list(self.server)}

    @staticmethod
    def from_plain(plain: dict[str, Any]) -> "Release":
        values = {name: tuple(value) if isinstance(value, list) else value for name, value in plain["settings"].items()}
        server = plain["server"] and Server(*plain["server"])
        return Release(Settings(**values), Manifest.from_plain(plain["manifest"]), plain["command"], server)


def pin_imports() -> None:
    """Resolve links now, so that workers forked after a deploy has switched one still import this release."""
    sys.path[:] = map(os.path.realpath, sys.path)
    for module in list(sys.modules.values()):
        if isinstance(path := vars(module).get("__path__") if hasattr(module, "__dict__") else None, list):
            path[:] = map(os.path.realpath, path)
    sys.executable = os.path.join(os.path.realpath(os.path.dirname(sys.executable)), os.path.basename(sys.executable))


def own_command(directory: str) -> list[str]:
    """A console script names its own interpreter, which in the next release is another."""
    if os.path.basename(sys.argv[0]) == "rerail":
        return [os.path.join(directory, sys.argv[0])]
    return [sys.executable, *arguments.program()]


def become(command: list[str], variables: dict[str, str]) -> NoReturn:
    """Execute `command` with this process's arguments, which stay out of `ps`."""
    os.execve(command[0], command, {**os.environ, **arguments.as_environment(sys.argv[1:]), **variables})


def examine(settings: Settings, fd: int, *, rehearse: bool) -> int:
    """The probe's work. To `rehearse` is to try all that could stop a reload's new workers."""
    try:
        answer: object = _examine(settings, rehearse).to_plain()
    except (SettingsError, RedisRefused) as error:
        answer = str(error)
    write_file(fd, [HANDOVER_VERSION, answer])
    return 0


def _examine(settings: Settings, rehearse: bool) -> Release:
    program = [os.path.realpath(word) if word == sys.argv[0] else word for word in arguments.program()]
    settings = replace(settings, directory=os.path.realpath(settings.directory))
    app = load_app(settings)
    manifest = manifest_for_pool(app, settings)
    settings = settings.with_app(manifest.redis_url, manifest.namespace)
    server = None
    if rehearse:
        with suppress(RedisUnavailable):
            server = inspect_server(Store.connect(settings, timeout=1, patience=0))
        loop = InlineLoop()
        start(app, loop)
        stop(app, loop)
    return Release(settings, manifest, [sys.executable, *program], server)


class Probe:
    def __init__(self, settings: Settings, command: list[str] | None = None, directory: str = "") -> None:
        """A fork of this process; or with `command`, a fresh interpreter that reads its settings anew."""
        self._answer, self._output = memory_file("rerail-probe"), memory_file("rerail-probe-output")

        def main() -> int:
            if command is None:
                return examine(settings, self._answer, rehearse=False)
            os.dup2(self._output, 2)
            os.set_inheritable(self._answer, True)
            signals.hold()
            try:
                os.chdir(directory)
                become(command, {"PWD": directory, PROBE_VARIABLE: str(self._answer)})
            except OSError as error:
                os.write(2, f"{command[0]} can't be run in {directory}: {error.strerror}".encode())
                return 1

        self.pid = children.fork("probe", main, settings, [self._answer, self._output])

    def result(self, exit_code: int) -> Release:
        """Raises SettingsError."""
        children.kill_group(self.pid)
        answer, output = take_file(self._answer), take_file(self._output).decode(errors="replace").strip()
        if not answer:
            said = output[-8000:].removeprefix("Error: ")
            raise SettingsError(said or f"The process that imported the app {children.describe_exit(exit_code)}.")
        version, plain = unpackb(answer)
        if version != HANDOVER_VERSION:
            raise SettingsError("The new release has a version of Rerail that can't take over from this one. Restart.")
        if isinstance(plain, str):
            raise SettingsError(plain)
        return Release.from_plain(plain)


def write_file(fd: int, value: object) -> None:
    os.pwrite(fd, packb(value, unicode_errors="backslashreplace"), 0)


def take_file(fd: int) -> bytes:
    with open(fd, "rb") as file:
        file.seek(0)
        return file.read()
