"""`rerail queues` and `rerail circuits`: holding jobs back, and letting them go."""

from collections.abc import Collection
from functools import partial

import click

from rerail.cli.connect import connect
from rerail.cli.options import OPERATOR, Commands, Parsed, echo_json, json_option, setting_options
from rerail.errors import RerailError, suggest
from rerail.names import check_name, check_queue

QUEUE = Parsed("queue", lambda value: check_queue(str(value)))


def _name(what: str) -> Parsed:
    return Parsed(what, partial(check_name, what))


@click.group(cls=Commands)
def queues() -> None:
    """Pause or resume a queue, or one task in it."""


@queues.command()
@click.argument("name", type=QUEUE)
@click.option("--task", type=_name("task"), help="Pause only this task.")
@click.option("--force", is_flag=True, help="Pause a name that looks like a misspelling.")
@json_option
@setting_options(OPERATOR)
def pause(name: str, task: str | None, force: bool, as_json: bool) -> None:
    """Start no more jobs of queue NAME, on any host. Running jobs finish, and enqueueing goes on."""
    admin = connect()
    if not force:
        _check_spelling("Queue", name, admin.queue_names())
        if task:
            _check_spelling("Task", task, admin.tasks())
    admin.pause(name, task)
    _report(as_json, name, task, True, f"Paused {_target(name, task)}. Jobs that are running will finish.")


@queues.command()
@click.argument("name", type=QUEUE)
@click.option("--task", type=_name("task"), help="Resume this task.")
@json_option
@setting_options(OPERATOR)
def resume(name: str, task: str | None, as_json: bool) -> None:
    """Undo a pause of queue NAME, or of one task in it."""
    admin = connect()
    admin.require_queue(name)
    admin.resume(name, task)
    queue = next(queue for queue in admin.queues() if queue.name == name)
    still = [_target(name, each) for each in [None] * queue.paused + queue.paused_tasks]
    said = f"Resumed {_target(name, task)}.{' Still paused: ' + '; '.join(still) + '.' if still else ''}"
    _report(as_json, name, task, False, said)


def _check_spelling(what: str, name: str, known: Collection[str]) -> None:
    """Pausing ahead of a deploy is fine. Believing that something is paused, while it runs on, is not."""
    if name in known:
        return
    if nearest := suggest(name, known):
        raise RerailError(f"{what} {name!r} isn't known, and nothing was paused.{nearest} If not, add --force.")
    click.echo(f"{what} {name!r} isn't known yet. The pause will hold for its first jobs.", err=True)


def _target(queue: str, task: str | None) -> str:
    return f"task {task} in queue {queue}" if task else f"queue {queue}"


def _report(as_json: bool, queue: str, task: str | None, paused: bool, said: str) -> None:
    echo_json({"queue": queue, "task": task, "paused": paused}) if as_json else click.echo(said)


@click.group(cls=Commands)
def circuits() -> None:
    """Close a circuit by hand."""


@circuits.command()
@click.argument("name", type=_name("circuit"))
@click.option("--queue", type=QUEUE, help="Only in this queue.")
@click.option("--group", type=_name("group"), help="Only for this group.")
@json_option
@setting_options(OPERATOR)
def reset(name: str, queue: str | None, group: str | None, as_json: bool) -> None:
    """Close circuit NAME now, without waiting for a probe to succeed."""
    admin = connect()
    admin.require_circuit(name, queue)
    closed = admin.reset_circuit(name, queue, group)
    if as_json:
        echo_json({"circuit": name, "closed": closed})
    elif closed:
        click.echo(f"Closed circuit {name}{f', which was open in {closed:,} places' if closed > 1 else ''}.")
    else:
        click.echo(f"Circuit {name} wasn't open.")
