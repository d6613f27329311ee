"""The commands that start or signal a server: `run`, `reload` and `web`."""

import sys
from importlib.util import find_spec

import click

from rerail import parsers
from rerail.cli.connect import operator_settings
from rerail.cli.options import OPERATOR, POOL, Parsed, app_argument, pool_settings, setting_options
from rerail.errors import RerailError


@click.command()
@app_argument
@click.option("--burst", is_flag=True, help="Exit once nothing is running or due within 5 s.")
@setting_options(POOL)
def run(burst: bool) -> None:
    """Run a pool of workers for APP, written as module:attribute."""
    from rerail.supervisor.main import run as supervise

    sys.exit(supervise(pool_settings(), burst=burst))


@click.command()
@click.option("--pid", required=True, type=click.IntRange(min=1), metavar="PID", help="The pool's supervisor.")
@click.option(
    "--timeout", type=Parsed("duration", parsers.duration()), default="80s", show_default=True, help="How long to wait."
)
def reload(pid: int, timeout: float) -> None:
    """Make a pool reread its settings and code.

    Waits until the new workers run. If they can't, the old ones carry on, and this exits 1 with the reason.
    """
    from rerail.supervisor.control import request_reload

    request_reload(pid, timeout)
    click.echo(f"Pool {pid} reloaded: its new workers are running.")


@click.command()
@click.option(
    "--listen",
    type=Parsed("host:port", parsers.address),
    default="127.0.0.1:9748",
    show_default=True,
    help="Where to serve.",
)
@click.option("--read-only", is_flag=True, help="Refuse every change.")
@setting_options((*OPERATOR, "web_token", "max_payload", "log_level", "log_format"))
def web(listen: tuple[str, int], read_only: bool) -> None:
    """Serve the dashboard and the HTTP API."""
    if missing := [name for name in ("jinja2", "starlette", "uvicorn") if find_spec(name) is None]:
        raise RerailError(
            f"The dashboard needs Rerail's web extra ({', '.join(missing)} can't be imported). "
            "Install it with: pip install '/path/to/rerail[web]'"
        )
    from rerail.web.server import serve

    serve(operator_settings(), *listen, read_only)
