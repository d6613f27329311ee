"""Jobs as people see them: in a list, or one in full with what happened to it when."""

import json
from collections.abc import Iterator
from datetime import datetime

from rich.text import Text

from rerail.cli.output import Cell, Part, absolute, coloured, fits, indented, table, text
from rerail.codec import to_json
from rerail.durations import format_duration
from rerail.info import Attempt, JobInfo, State
from rerail.views import relative

LONGEST_LINE = 300
_LONGEST_VALUE = 2000


def _written(value: object) -> str:
    shown = json.dumps(to_json(value), ensure_ascii=False)
    return shown if len(shown) <= _LONGEST_VALUE else f"{shown[:_LONGEST_VALUE]}... (--json has it all)"


def _written_call(job: JobInfo) -> str:
    arguments = [*map(_written, job.args), *(f"{name}={_written(value)}" for name, value in job.kwargs.items())]
    return f"{job.task}({', '.join(arguments) or ('...' if job.problem else '')})"


def draw_list(found: list[JobInfo]) -> Part:
    def row(job: JobInfo) -> list[Cell]:
        latest = job.attempts[-1] if job.attempts else None
        due = relative(job.next_run_at) if job.next_run_at else None
        error = ((latest.error if latest else None) or job.reason or "")[:LONGEST_LINE]
        tries = latest.number if latest else 0
        return [
            job.id,
            coloured(job.state),
            tries,
            relative(job.changed_at),
            due,
            _written_call(job)[:LONGEST_LINE],
            error,
        ]

    headers = ("id", "state", "attempts", "changed", "due", "call", "error")
    return table(headers, map(row, found), cut=("call", "error"), spare=("error", "attempts", "changed"))


def draw_job(job: JobInfo, every_traceback: bool = False, *, tracebacks: bool = True) -> Iterator[Part]:
    yield text("").append(text(job.id, "bold")).append("  ").append(_state(job))
    facts: dict[str, str | None] = {
        "call": _written_call(job),
        "queue": job.queue,
        "priority": str(job.priority or ""),
        "group": job.group,
        "key": job.key,
        "meta": _written(job.meta) if job.meta else None,
        "enqueued": absolute(job.enqueued_at),
        "expires": absolute(job.expires_at) if job.expires_at else None,
        "result": _written(job.result) if job.state is State.SUCCEEDED and not job.problem else None,
        "problem": job.problem,
    }
    for name, fact in facts.items():
        yield from indented(f"{name:10}", fact or "", follow=" " * 10)
    yield ""
    yield _event(job.enqueued_at, "○", text("enqueued"))
    latest = max((each.number for each in job.attempts if each.traceback), default=0)
    previous = 0
    for attempt in job.attempts:
        if attempt.number > previous + 1:
            yield from _aside(f"attempts {previous + 1} to {attempt.number - 1} weren't kept", "dim")
        yield from _draw_attempt(attempt, tracebacks and (every_traceback or attempt.number == latest))
        previous = attempt.number
    if job.next_run_at:
        yield _event(job.next_run_at, "○", text(f"due {relative(job.next_run_at)}"))
    elif job.attempts or job.state is not State.WAITING:
        yield _event(job.changed_at, "○", _state(job))


def _state(job: JobInfo) -> Text:
    details = [job.reason, job.worker and f"on {job.worker}", job.cancelling and "being cancelled"]
    said = ", ".join(str(detail) for detail in details if detail)
    return coloured(job.state, f"{job.state} ({said})" if said else job.state)


def _draw_attempt(attempt: Attempt, with_traceback: bool) -> Iterator[Text]:
    took = format_duration((attempt.finished_at - attempt.started_at).total_seconds())
    line = text(f"attempt {attempt.number} ").append(coloured(attempt.outcome)).append(f" after {took}")
    event, where = _event(attempt.started_at, "●", line), f"on {attempt.worker}"
    whole = event + text(f" {where}", "dim")
    yield from [whole] if fits(whole) else [event, *_aside(where, "dim")]
    if with_traceback and attempt.traceback:
        for each in attempt.traceback.split("\n"):
            yield from _aside(each, "dim" if each.startswith(" ") else "")
    if attempt.error and not (with_traceback and attempt.error in (attempt.traceback or "")):
        yield from _aside(attempt.error)
    if attempt.retry_at:
        yield from _aside(f"waits {format_duration((attempt.retry_at - attempt.finished_at).total_seconds())}", "dim")


def _event(moment: datetime, mark: str, what: Text) -> Text:
    return text("").append(f"{moment:%b %d %H:%M:%S}", "dim").append(f" {mark} ").append(what)


def _aside(line: str, style: str = "") -> Iterator[Text]:
    return indented(f"{'':15} │   ", line, style)
