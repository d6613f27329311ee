"""Which jobs a `rerail jobs` command is about: some ids, or a filter."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

import click

from rerail import parsers
from rerail.admin import Admin
from rerail.cli.options import OPERATOR, Parsed, json_option, setting_options
from rerail.errors import suggest
from rerail.info import Reason, State
from rerail.overview import Filter
from rerail.requests import BadRequest, job_filter

LIMIT = Parsed("N", parsers.whole(1, 10**12))
_FILTERS = {
    "state": ("STATE", f"One of {', '.join(State)}."),
    "queue": ("NAME", "Jobs of this queue."),
    "task": ("NAME", "Jobs of this task."),
    "reason": ("REASON", f"One of {', '.join(Reason)}."),
    "error": ("TEXT", "Jobs whose latest error contains this, in any case."),
    "since": ("WHEN", "Jobs last changed since this long ago (15m), or since this time (2024-06-01T09:30:00Z)."),
    "until": ("WHEN", "Jobs last changed before then."),
}


@dataclass(frozen=True)
class Selection:
    ids: tuple[str, ...]
    filter: Filter
    limit: int | None

    def require_something(self) -> None:
        if not self.ids and self.filter == Filter():
            raise click.UsageError("Give job ids, or a filter such as --state dead.")


def selects_jobs(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the ids and the filter flags, which reach the command as its first argument."""

    @wraps(command)
    def with_selection(ids: tuple[str, ...], limit: int | None, **others: Any) -> None:
        given = {name: value for name in _FILTERS if (value := others.pop(name)) is not None}
        if ids and (given or limit):
            raise click.UsageError("Give either ids or filters, not both.")
        try:
            filter = job_filter(given)
        except BadRequest as error:
            raise click.UsageError(f"--{error}") from None
        command(Selection(tuple(dict.fromkeys(ids)), filter, limit), **others)

    flags = [click.option(f"--{name}", metavar=metavar, help=text) for name, (metavar, text) in _FILTERS.items()]
    flags.append(click.option("--limit", type=LIMIT, help="At most this many jobs."))
    decorated: Callable[..., None] = with_selection
    for decorate in reversed([click.argument("ids", nargs=-1), *flags, json_option, setting_options(OPERATOR)]):
        decorated = decorate(decorated)
    return decorated


def nothing_matches(admin: Admin, filter: Filter, what: str = "jobs") -> str:
    said = f"No {what} match."
    if filter.queue and filter.queue not in (queues := admin.queue_names()):
        said += f" There is no queue {filter.queue!r}.{suggest(filter.queue, queues)}"
    elif filter.task and filter.task not in (tasks := admin.tasks()):
        said += suggest(filter.task, tasks)
    return said
