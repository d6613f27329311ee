"""A real pool on a private Redis, for the length of a test."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Self
from unittest.mock import patch

from rerail.app import App
from rerail.durations import Duration, seconds
from rerail.errors import RerailError, suggest
from rerail.loading import load_app
from rerail.overview import UNFINISHED
from rerail.settings import SETTINGS, load_settings
from rerail.sources import variable
from rerail.store.enqueue import RedisSender
from rerail.store.store import Store
from rerail.testing.inline import replaced
from rerail.throwaway import ThrowawayRedis

_APP_VARIABLE = "APP_UNDER_RERAIL_TEST"
_FIXED = {"app", "redis_url", "redis_password", "redis_password_file"}
_START_TIMEOUT = 60


class Pool:
    """Runs `module:attribute` as `rerail run` would. Meanwhile that app, in this process too, uses the private Redis.

    Only the settings given here count. The environment's and the settings file's might lead to a Redis that matters.
    """

    app: App
    url: str
    process: subprocess.Popen[bytes]

    def __init__(self, app: str, **settings: object) -> None:
        if not isinstance(app, str):
            raise TypeError(f"Workers import the app, so name it as 'module:attribute', not as {type(app).__name__}")
        for name in settings.keys() - (SETTINGS.keys() - _FIXED):
            raise ValueError(
                f"{name!r} is not a setting that a test can choose.{suggest(name, SETTINGS.keys() - _FIXED)}"
            )
        self._name = app
        self._settings = {"workers": 1, "metrics": "off", "log_format": "console", **settings}

    def __enter__(self) -> Self:
        with ExitStack() as exits:
            folder = Path(exits.enter_context(tempfile.TemporaryDirectory(prefix="rerail-test-")))
            self.url = exits.enter_context(ThrowawayRedis()).url
            self._log = folder / "pool.log"
            (folder / "rerail.toml").touch()
            self._isolate(exits, {**self._settings, "redis_url": self.url, "config": folder / "rerail.toml"})
            self.app = self._redirected_app(exits)
            self._start(exits)
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._exits.close()

    @property
    def log(self) -> str:
        """All that the pool and its tasks have printed."""
        return self._log.read_text(errors="replace")

    def wait(self, timeout: Duration = 30) -> None:
        """Return once every job has finished, delayed ones and retries too. Raises TimeoutError."""

        def unfinished() -> dict[str, int]:
            stats = self.app.stats().items()
            return {
                f"{queue}: {state}": counts[state] for queue, counts in stats for state in UNFINISHED if counts[state]
            }

        def finished() -> bool:
            # Queues are read one by one, so a job may pass from one to another unseen. It would show in the next look.
            before = self.app.stats()
            return not unfinished() and self.app.stats() == before

        if not self._await(finished, seconds("timeout", timeout)):
            raise TimeoutError(f"Some jobs haven't finished: {unfinished()}")

    def _isolate(self, exits: ExitStack, settings: dict[str, object]) -> None:
        exits.enter_context(patch.dict(os.environ))
        for name in SETTINGS:
            os.environ.pop(variable(name), None)
        for name, value in settings.items():
            os.environ[variable(name)] = ",".join(value) if isinstance(value, list | tuple) else str(value)

    def _redirected_app(self, exits: ExitStack) -> App:
        # Loading changes these two for the whole process.
        exits.enter_context(patch("rerail.settings._adopted"))
        exits.enter_context(patch("sys.path", sys.path.copy()))
        settings = load_settings({"app": self._name})
        app = load_app(settings)
        store = Store.connect(settings)
        exits.callback(store.link.close)
        exits.enter_context(replaced(app, settings=settings, store=store, sender=RedisSender(store)))
        return app

    def _start(self, exits: ExitStack) -> None:
        environment = os.environ | {_APP_VARIABLE: self._name, "PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-m", "rerail", "run", f"{__name__}:app_under_test"]
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        exits.callback(self._stop)
        if not self._await(self._is_ready, _START_TIMEOUT):
            raise RerailError(f"The pool wasn't ready after {_START_TIMEOUT}s. It said:\n{self.log}")

    def _is_ready(self) -> bool:
        if "worker couldn't start" in self.log:  # the pool would keep trying
            raise RerailError(f"The pool's workers can't start. It said:\n{self.log}")
        return any(pool.state == "running" for pool in self.app.admin.pools())

    def _await(self, condition: Callable[[], bool], timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        while not condition():
            if self.process.poll() is not None:
                raise RerailError(f"The pool exited with status {self.process.returncode}. It said:\n{self.log}")
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
        return True

    def _stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(2)  # enough for idle workers to run their on_worker_stop hooks
        except subprocess.TimeoutExpired:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()
        print(self.log, end="", file=sys.stderr)  # a test runner shows it if the test has failed


def app_under_test() -> App:
    """What the pool's processes load: the app, without any Redis address that its code gives."""
    app = load_app(load_settings({"app": os.environ[_APP_VARIABLE]}))
    vars(app).update(_redis_url=None, _namespace=None)
    for made in ("settings", "store", "sender"):
        vars(app).pop(made, None)
    return app
