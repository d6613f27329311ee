"""`rerail dev`: a pool for a laptop."""

import hashlib
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from tempfile import NamedTemporaryFile

import click

from rerail.cli.child import child_pool
from rerail.cli.connect import import_app
from rerail.cli.options import POOL, app_argument, given_flags, pool_settings, setting_options
from rerail.sources import flag
from rerail.store.url import RedisAddress, parse_url
from rerail.throwaway import ThrowawayRedis

_LOOK_EVERY = 0.4
_NOT_THE_APPS = {"__pycache__", "node_modules", "site-packages"}
_PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGUSR1)


@click.command()
@app_argument
@setting_options(POOL)
def dev() -> None:
    """Run APP for development.

    Starts a private Redis if none answers on the loopback address, and reloads when a Python or TOML file changes.
    """
    settings = import_app(pool_settings()).settings
    seen = _stamps(settings.directory)
    with ExitStack() as stack:
        if _is_local_and_missing(address := parse_url(settings.redis_url)):
            redis = stack.enter_context(_private_redis(address, address.login.password or settings.redis_password))
            _say(f"Nothing answered at {redis.url}, so a private Redis runs there. Its jobs go when this command ends.")
        pool = stack.enter_context(child_pool(list(_run_flags()), os.environ))
        for number in _PASSED_ON:
            signal.signal(number, lambda number, _: pool.send_signal(number))
        while pool.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                pool.wait(_LOOK_EVERY)
            if (now := _stamps(settings.directory)) != seen:
                path, _ = min(now ^ seen)
                _say(f"{os.path.relpath(path)} changed: reloading.")
                seen = now
                pool.send_signal(signal.SIGHUP)
    sys.exit(pool.returncode if pool.returncode >= 0 else 1)


def _say(message: str) -> None:
    click.secho(message, fg="cyan", err=True)


def _run_flags() -> Iterator[str]:
    for name, value in given_flags().items():
        yield f"{flag(name)}={','.join(value) if isinstance(value, tuple) else value}"


def _is_local_and_missing(address: RedisAddress) -> bool:
    if address.scheme != "redis" or address.nodes[0].host not in ("127.0.0.1", "localhost"):
        return False
    with suppress(OSError), socket.create_connection(address.nodes[0], timeout=2):
        return False
    return True


@contextmanager
def _private_redis(address: RedisAddress, password: str | None) -> Iterator[ThrowawayRedis]:
    """A server for the very port and login in the settings, so that producers find it with nothing more to set."""
    with NamedTemporaryFile("w", prefix="rerail-redis-", suffix=".conf") as config:  # arguments would show in `ps`
        if password:
            digest = hashlib.sha256(os.fsencode(password)).hexdigest()
            for user in {"default", address.login.username or "default"}:
                print(f"user {user} on #{digest} ~* &* +@all", file=config, flush=True)
        with ThrowawayRedis(config.name, "--appendonly", "yes", port=address.nodes[0].port) as redis:
            yield redis


def _stamps(directory: str) -> set[tuple[str, int]]:
    found = set()
    for folder, folders, files in os.walk(directory):
        if "pyvenv.cfg" in files and folder != directory:
            folders.clear()
            continue
        folders[:] = [name for name in folders if not (name.startswith(".") or name in _NOT_THE_APPS)]
        for name in files:
            if name.endswith((".py", ".toml")) and not name.startswith("."):
                with suppress(OSError):  # an editor is replacing it
                    path = os.path.join(folder, name)
                    found.add((path, os.stat(path).st_mtime_ns))
    return found
