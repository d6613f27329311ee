"""`rerail jobs retry`, `cancel` and `delete`: find the jobs, say how many, ask, and change just those."""

import sys
from collections import Counter
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from itertools import chain, islice

import click

from rerail import parsers
from rerail.admin import Admin, Changed, oldest_first
from rerail.cli.connect import connect
from rerail.cli.options import Parsed, echo_json
from rerail.cli.output import console, progress, show
from rerail.cli.selection import Selection, nothing_matches, selects_jobs
from rerail.cli.timeline import draw_list
from rerail.durations import format_duration
from rerail.errors import JobNotFound, RerailError
from rerail.info import State
from rerail.overview import Filter
from rerail.requests import CHANGEABLE
from rerail.store.changes import Action
from rerail.store.listing import narrowed
from rerail.store.records import split_id
from rerail.views import counted

_REFUSALS_SHOWN = 10
_PREVIEWED = 20
_WORDS = {"retry": ("Retrying", "Retried"), "cancel": ("Cancelling", "Cancelled"), "delete": ("Deleting", "Deleted")}

Found = dict[State | None, list[str]]


def _changes_jobs(command: Callable[..., None]) -> Callable[..., None]:
    command = click.option("--dry-run", is_flag=True, help="Say what would change, and change nothing.")(command)
    return selects_jobs(click.option("-y", "--yes", is_flag=True, help="Don't ask first.")(command))


@click.command()
@click.option("--spread", type=Parsed("duration", parsers.duration()), help="Trickle them out over this long.")
@_changes_jobs
def retry(selection: Selection, spread: float | None, **how: bool) -> None:
    """Run dead, cancelled or retrying jobs again. A filter without --state means the dead ones."""
    _carry_out("retry", selection, spread or 0.0, **how)


@click.command()
@_changes_jobs
def cancel(selection: Selection, **how: bool) -> None:
    """Cancel unfinished jobs. Those that are running are stopped."""
    _carry_out("cancel", selection, 0.0, **how)


@click.command()
@_changes_jobs
def delete(selection: Selection, **how: bool) -> None:
    """Delete jobs and their history, for good. Running jobs have to be cancelled first."""
    _carry_out("delete", selection, 0.0, **how)


def _carry_out(action: Action, selection: Selection, spread: float, *, yes: bool, dry_run: bool, as_json: bool) -> None:
    selection.require_something()
    admin = connect()
    found = _find(admin, action, selection)
    total = sum(map(len, found.values()))
    pace = f", spread over {format_duration(spread)}" if spread else ""
    if total and console().is_terminal and not (as_json or selection.ids):
        _preview(admin, list(chain(*found.values())))
    if dry_run:
        for id in selection.ids:
            admin.job(id)  # a mistyped id should show now
        changed, said = Changed(0, {}), f"Would {action} {_describe(found)}{pace}. Nothing was changed."
    else:
        if total and not (yes or selection.ids):
            _confirm(f"{action.capitalize()} {_describe(found)}{pace}?")
        changed = _apply(admin, action, found, spread, strict=action != "cancel" or bool(selection.filter.state))
        said = f"{_WORDS[action][1]} {counted(changed.done, 'job')}{pace}."
    if as_json:
        refused = {id: str(error) for id, error in changed.refused.items()}
        echo_json({"action": action, "matched": total, "changed": changed.done, "refused": refused})
    else:
        states = "dead jobs" if action == "retry" and not narrowed(selection.filter).state else "jobs"
        click.echo(said if total else nothing_matches(admin, selection.filter, states))
    if changed.refused:
        reasons = islice(changed.refused.values(), _REFUSALS_SHOWN)
        raise RerailError("\n  ".join([f"Left {counted(len(changed.refused), 'job')} unchanged:", *map(str, reasons)]))


def _find(admin: Admin, action: Action, selection: Selection) -> Found:
    if selection.ids:
        return {None: list(selection.ids)}
    named = narrowed(selection.filter).state
    if named and named not in CHANGEABLE[action]:
        raise click.UsageError(f"Can't {action} {named} jobs, only {', '.join(CHANGEABLE[action])} ones.")
    found: Found = {}
    seen: set[str] = set()  # a job that moves on during the search is met again
    with progress("Searching") as advance:
        for state in [named] if named else [State.DEAD] if action == "retry" else CHANGEABLE[action]:
            fresh = (id for id in admin.ids(replace(selection.filter, state=state)) if id not in seen)
            for id in islice(fresh, selection.limit and selection.limit - len(seen)):
                found.setdefault(state, []).append(id)
                seen.add(id)
                advance(1)
    return found


def _preview(admin: Admin, ids: list[str]) -> None:
    """A few jobs are listed, so that a trial can be followed up by id. Of many, the queues are named."""
    if len(ids) > _PREVIEWED:
        queues = Counter(split_id(id)[0] for id in ids)
        return show(*(f"{count:>{len(f'{len(ids):,}')},} in queue {queue}" for queue, count in queues.most_common()))
    jobs = []
    for id in ids:
        with suppress(JobNotFound):  # the change will report it
            jobs.append(admin.job(id))
    show(*[draw_list(jobs)] if jobs else [])


def _describe(found: Found) -> str:
    if len(found) == 1:
        [(state, ids)] = found.items()
        return counted(len(ids), f"{state} job" if state else "job")
    each = ", ".join(f"{len(ids):,} {state}" for state, ids in found.items())
    return f"{counted(sum(map(len, found.values())), 'job')} ({each})"


def _confirm(question: str) -> None:
    try:
        with redirect_stdout(sys.stderr):  # click writes the prompt's last space to stdout even with err=True
            agreed = click.confirm(question)
    except click.Abort:
        agreed = False
        click.echo(err=True)
    if not agreed:
        raise RerailError(f"Nothing was changed.{'' if sys.stdin.isatty() else ' In a script, add --yes.'}")


def _apply(admin: Admin, action: Action, found: Found, spread: float, strict: bool) -> Changed:
    """If `strict`, a job that has changed state since it was found is left alone."""
    done = 0
    refused: dict[str, RerailError] = {}
    with progress(_WORDS[action][0], sum(map(len, found.values()))) as advance:
        for state, ids in found.items():
            ordered = oldest_first(Filter(state=state), ids)
            guard = state if strict else None
            changed = admin.change(action, ordered, state=guard, spread=spread, progress=advance)
            done, refused = done + changed.done, refused | changed.refused
    return Changed(done, refused)
