"""`rerail demo`: a real pool on a throwaway Redis, and four things that go wrong or wait."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from subprocess import Popen

import click
from rich.live import Live

from rerail.cli import demo_stories
from rerail.cli.child import child_pool
from rerail.cli.demo_app import app, charge_card
from rerail.cli.output import console, heading, indented, joined, show
from rerail.cli.status import draw_queues
from rerail.cli.timeline import draw_job
from rerail.errors import RerailError
from rerail.settings import Settings
from rerail.throwaway import ThrowawayRedis, free_port

_GIVE_UP_AFTER = 60
_COUNTERS = tuple(f"rerail_{name}_total" for name in ("attempts", "retries", "dead_letters", "worker_restarts"))
_COLOURS = {"outage": "magenta", "crash": "red", "delay": "cyan", "failure": "yellow"}


@click.command()
def demo() -> None:
    """Take a short tour, on a throwaway Redis.

    It reads no settings and leaves nothing behind.
    """
    with tempfile.TemporaryDirectory(prefix="rerail-demo-") as name, ThrowawayRedis() as redis:
        directory, port = Path(name), free_port()
        app.settings = Settings(redis_url=redis.url)
        show(f"Starting a pool of 2 workers on a throwaway Redis at {redis.url}", "")
        flags = ["rerail.cli.demo_app:app", "--workers=2", f"--redis-url={redis.url}", f"--metrics={port}"]
        environment = {key: value for key, value in os.environ.items() if not key.startswith("RERAIL_")}
        with (
            open(directory / "log", "wb") as log,
            child_pool(flags, cwd=directory, env=environment, stdout=log, stderr=log) as pool,
        ):
            turns = _turns(pool, directory / "log")
            next(None for _ in turns if any(each.state == "running" for each in app.admin.pools()))
            charge = charge_card.enqueue(1042)
            stories = {
                "outage": demo_stories.outage(directory),
                "crash": demo_stories.crash(),
                "delay": demo_stories.delay(),
                "failure": demo_stories.failure(charge),
            }
            _tell(stories, turns)
            show(heading("The dead letter's history, as `rerail jobs show` draws it"), "")
            show(*draw_job(charge.info(), tracebacks=False))
            show(heading("The counters, read from /metrics"), "", *_counters(port))
    show("", "To run your own tasks like this: rerail dev myapp:app")


def _turns(pool: Popen[bytes], log: Path) -> Iterator[None]:
    deadline = time.monotonic() + _GIVE_UP_AFTER
    while pool.poll() is None and time.monotonic() < deadline:
        yield
        time.sleep(0.1)
    raise RerailError(f"The demo's pool didn't finish its jobs. Its log ends:\n{log.read_text()[-3000:]}")


def _tell(stories: dict[str, demo_stories.Story], turns: Iterator[None]) -> None:
    began = time.monotonic()
    with Live(console=console(), auto_refresh=False) as live:
        while stories:
            next(turns)
            for title, story in list(stories.items()):
                for line in story:
                    if line is None:
                        break
                    lead = f"{time.monotonic() - began:4.1f}s {title:8}"
                    show(*indented(lead, line, _COLOURS[title], follow=" " * len(lead)))
                else:
                    del stories[title]
            live.update(joined(["", draw_queues(app.admin.queues())]), refresh=True)
    if not live.console.is_terminal:
        show("")  # Live ends its last line only on a terminal


def _counters(port: int) -> list[str]:
    with closing(HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        connection.request("GET", "/metrics")
        lines = connection.getresponse().read().decode().splitlines()
    return [line for line in lines if line.startswith(_COUNTERS) and float(line.rpartition(" ")[2])]
