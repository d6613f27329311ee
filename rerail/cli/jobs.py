"""`rerail jobs`: finding jobs and reading about them."""

import json
import shlex
from collections.abc import Iterable, Iterator
from itertools import islice

import click

from rerail.admin import Admin
from rerail.cli import changes
from rerail.cli.connect import connect
from rerail.cli.gates import QUEUE
from rerail.cli.options import OPERATOR, Commands, echo_json, json_option, setting_options
from rerail.cli.output import Part, coloured, console, indented, printable, show, text
from rerail.cli.selection import LIMIT, Selection, nothing_matches, selects_jobs
from rerail.cli.timeline import LONGEST_LINE, draw_job, draw_list
from rerail.errors import JobNotFound
from rerail.info import JobInfo, State
from rerail.overview import FailureGroup, Filter
from rerail.store.reads import Depth
from rerail.views import counted, plain, relative

_LISTED = 50


@click.group(cls=Commands, commands=[changes.retry, changes.cancel, changes.delete])
def jobs() -> None:
    """Find, inspect, retry, cancel and delete jobs."""


def _find(admin: Admin, selection: Selection, limit: int | None, depth: Depth) -> Iterable[JobInfo]:
    return [admin.job(id) for id in selection.ids] or islice(admin.jobs(selection.filter, depth), limit)


def _echo_array(found: Iterable[JobInfo]) -> None:
    """A job a line, as they come: there may be a million."""
    lead = "["
    for job in found:
        print(lead, json.dumps(plain(job)), sep="\n", end="")
        lead = ","
    click.echo("[]" if lead == "[" else "\n]")


@jobs.command("list")
@selects_jobs
def list_jobs(selection: Selection, as_json: bool) -> None:
    """List jobs: the first 50 that match, or with --json all of them."""
    admin = connect()
    if as_json:
        return _echo_array(_find(admin, selection, selection.limit, "all"))
    limit = len(selection.ids) or selection.limit or _LISTED
    found = list(_find(admin, selection, limit + 1, "brief"))
    if not found:
        return click.echo(nothing_matches(admin, selection.filter))
    show(draw_list(found[:limit]))
    if len(found) > limit:
        click.echo(f"These are the first {limit:,}. Raise --limit for more.", err=True)


@jobs.command("show")
@click.option("--tracebacks", is_flag=True, help="Show every attempt's traceback, not just the latest.")
@selects_jobs
def show_jobs(selection: Selection, tracebacks: bool, as_json: bool) -> None:
    """Show jobs in full, each with the timeline of its attempts. With a filter, the first that matches."""
    selection.require_something()
    admin = connect()
    found = list(_find(admin, selection, selection.limit or 1, "all"))
    if not found:
        raise JobNotFound(nothing_matches(admin, selection.filter))
    if as_json:
        return echo_json(found if len(selection.ids) > 1 or selection.limit else found[0])
    for number, job in enumerate(found):
        show(*[""] * bool(number), *draw_job(job, tracebacks))


@jobs.command()
@click.option("--queue", type=QUEUE, help="Only in this queue.")
@click.option("--task", metavar="NAME", help="Only of this task.")
@click.option("--state", type=click.Choice(["dead", "retrying", "scheduled"]), help="Only in this state.")
@click.option("--limit", type=LIMIT, help="At most this many groups.")
@json_option
@setting_options(OPERATOR)
def errors(queue: str | None, task: str | None, state: str | None, limit: int | None, as_json: bool) -> None:
    """Group dead and retrying jobs by task and error."""
    admin = connect()
    groups = [each for each in admin.failures(queue) if task in (None, each.task) and state in (None, each.state)]
    if as_json:
        return echo_json(groups[:limit])
    if not groups:
        return click.echo(nothing_matches(admin, Filter(queue=queue, task=task), "failing jobs"))
    shown = groups[: limit or _LISTED]
    show(*(part for group in shown for part in _draw_group(group)))
    rest = f" Raise --limit to see the other {len(groups) - len(shown):,}." if len(shown) < len(groups) else ""
    show(f"{counted(sum(group.count for group in groups), 'job')} in {counted(len(groups), 'group')}.{rest}")
    if console().is_terminal:
        click.secho("\n".join(_next_steps(shown[0])), dim=True)  # not wrapped, so that they can be copied


def _next_steps(largest: FailureGroup) -> Iterator[str]:
    yield f"See one:  rerail jobs show {largest.example_id}"
    if largest.state is State.DEAD:
        yield f"Try ten:  rerail jobs retry --task {printable(shlex.quote(largest.task))} --limit 10"


def _draw_group(group: FailureGroup) -> Iterator[Part]:
    state = "not understood by their workers" if group.state is State.SCHEDULED else group.state
    count = coloured(group.state, f"{group.count:,} {state}{f' ({group.reason})' if group.reason else ''}")
    yield text("").append(count).append("  ").append(text(group.task, "bold")).append(f"  in queue {group.queue}")
    yield from indented("  ", group.example_error[:LONGEST_LINE] or group.kind)
    yield from indented(
        "  ", f"first {relative(group.first_at)}, latest {relative(group.last_at)}: {group.example_id}", "dim"
    )
    yield ""
