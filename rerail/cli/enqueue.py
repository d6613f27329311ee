"""`rerail enqueue`: one job from flags, or many from a file."""

from itertools import batched
from typing import Any, BinaryIO

import click

from rerail.app import App
from rerail.cli.connect import import_app
from rerail.cli.options import OPERATOR, current_settings, echo_json, json_option, setting_options
from rerail.cli.output import progress
from rerail.errors import RerailError
from rerail.requests import BadRequest, JobRequests, app_without_code, job_options, load_json
from rerail.task import Prepared
from rerail.views import counted

_JSON_FLAGS = ("args", "kwargs", "retry", "meta")
_BAD_LINES_SHOWN = 10
_STEP = 1000
_ONE_ARRAY = "The file must have one job a line, not an array of jobs. jq -c '.[]' converts it."


@click.command()
@click.argument("task", required=False)
@click.option("--args", metavar="JSON", help="Positional arguments, as an array.")
@click.option("--kwargs", metavar="JSON", help="Keyword arguments, as an object.")
@click.option("--file", type=click.File("rb"), metavar="JOBS.jsonl", help="One job a line; - reads standard input.")
@click.option("-q", "--queue", metavar="NAME", help="Instead of the task's own queue.")
@click.option("--delay", metavar="DURATION", help="Run no sooner than this from now.")
@click.option("--at", metavar="TIME", help="Run no sooner than this, such as 2024-06-01T09:30:00Z.")
@click.option(
    "--expires", metavar="WHEN", help="Cancel the job if it hasn't run by this time, or within this duration."
)
@click.option("--priority", metavar="N", help="Higher runs first.")
@click.option("--timeout", metavar="DURATION", help="The time limit of each attempt, or none.")
@click.option("--retry", metavar="JSON", help='A retry policy, such as {"max_attempts": 3, "base_delay": "10s"}.')
@click.option("--key", help="Make no new job while one of this task and queue with this key is unfinished.")
@click.option("--key-ttl", metavar="DURATION", help="Keep the key for this long after the job ends.")
@click.option("--key-until", metavar="finished|started", help="When the key is freed.")
@click.option("--group", metavar="NAME", help="Circuits and limits hold for each group apart.")
@click.option("--meta", metavar="JSON", help="An object that travels with the job.")
@json_option
@setting_options((*OPERATOR, "max_payload"))
def enqueue(file: BinaryIO | None, as_json: bool, **flags: str | None) -> None:
    """Enqueue a job of TASK and print its id.

    With --file, each line is an object with args, kwargs, options and perhaps its own task, or just an array of
    arguments. Flags apply where a line doesn't say otherwise. No job is sent unless every line is sound.

    If an app is set, it is imported, and arguments are checked against the task's signature.
    """
    if not (file or flags["task"]):
        raise click.UsageError("Name a TASK, or give --file.")
    settings = current_settings()
    app = import_app(settings) if settings.app else app_without_code(settings)
    try:
        given = {
            name: load_json(value, name) if name in _JSON_FLAGS else value
            for name, value in flags.items()
            if value is not None
        }
        job_options(given)  # so that a bad flag isn't blamed on every line of a file
        if file is None:
            return _send_one(JobRequests(app).prepare(given), as_json)
    except BadRequest as error:
        raise click.UsageError(str(error)) from None
    _send_all(app, _read(file, given, JobRequests(app)), as_json)


def _send_one(prepared: Prepared[Any], as_json: bool) -> None:
    id = prepared.enqueue().id
    if id != prepared.id:
        click.echo("No new job was made: this one holds the key.", err=True)
    echo_json({"id": id, "new": id == prepared.id}) if as_json else click.echo(id)


def _read(file: BinaryIO, flags: dict[str, Any], requests: JobRequests) -> list[Prepared[Any]]:
    jobs, bad = [], []
    with progress("Checking") as advance:
        for number, raw in enumerate(file.read().splitlines(), 1):
            try:
                line = raw.decode("utf-8-sig").rstrip()
            except UnicodeDecodeError:
                raise RerailError(f"Nothing was enqueued: line {number} isn't UTF-8. Save the file as UTF-8.") from None
            if line.lstrip() == "[":
                raise RerailError(_ONE_ARRAY)
            try:
                if line:
                    jobs.append(requests.prepare(_with_flags(load_json(line), flags)))
            except BadRequest as error:
                bad.append(f"line {number}: {error}")
            advance(1)
    if bad:
        more = [f"and {len(bad) - _BAD_LINES_SHOWN:,} more"] if len(bad) > _BAD_LINES_SHOWN else []
        head = f"Nothing was enqueued: the file has {counted(len(bad), 'bad line')}."
        raise RerailError("\n  ".join([head, *bad[:_BAD_LINES_SHOWN], *more]))
    return jobs


def _with_flags(line: object, flags: dict[str, Any]) -> object:
    if isinstance(line, list):
        if line and all(isinstance(item, dict) and item.keys() & {"task", "args", "kwargs"} for item in line):
            raise BadRequest(f'{_ONE_ARRAY} If these are one job\'s arguments, write {{"args": [...]}}.')
        return flags | {"args": line}
    if not isinstance(line, dict):
        return line
    own_time = {"delay": None, "at": None} if line.keys() & {"delay", "at"} else {}
    return flags | own_time | line


def _send_all(app: App, jobs: list[Prepared[Any]], as_json: bool) -> None:
    ids: list[str] = []
    try:
        with progress("Enqueueing", len(jobs)) as advance:
            for some in batched(jobs, _STEP):
                ids += [job.id for job in app.enqueue_many(some)]
                advance(len(some))
    except (RerailError, KeyboardInterrupt):
        unsure = min(_STEP, len(jobs) - len(ids))
        click.echo(f"The first {len(ids):,} of {len(jobs):,} jobs were sent; the next {unsure:,} may be.", err=True)
        raise
    new = sum(id == job.id for id, job in zip(ids, jobs, strict=True))
    if as_json:
        echo_json({"enqueued": new, "ids": ids})
    else:
        held = f" Left out {len(ids) - new:,} whose key another job holds." if new < len(ids) else ""
        click.echo(f"Enqueued {counted(new, 'job')}.{held}")
