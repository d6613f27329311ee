"""What an exception from a task means for its job."""

import os
import traceback
from contextlib import suppress
from types import CodeType, TracebackType

from rerail.durations import seconds
from rerail.errors import Unreadable
from rerail.info import Outcome, Reason
from rerail.retry import Defer, GiveUp, RetryAfter, class_names, is_among
from rerail.store.endings import Report, kind_of
from rerail.worker.run import Run

MAX_ERROR, MAX_TRACEBACK = 1000, 8000
_HERE = os.path.dirname(__file__) + os.sep
_STOP_ERRORS = {
    Outcome.TIMED_OUT: "TimeLimitExceeded: it passed its time limit",
    Outcome.CANCELLED: "JobCancelled: it was cancelled while it ran",
    Outcome.INTERRUPTED: "JobInterrupted: its pool stopped it",
}
_stacks: dict[tuple[tuple[CodeType, int], ...], str] = {}


class NotStarted(Exception):
    """The job never reached its task. The report says what becomes of it."""

    def __init__(self, report: Report) -> None:
        self.report = report


def misunderstood(reason: Reason, why: str) -> NotStarted:
    return NotStarted(with_error(Report(outcome=Outcome.DEFERRED, misunderstood=reason), why))


def unreadable(error: Unreadable) -> NotStarted:
    return NotStarted(with_error(Report(outcome=Outcome.FAILED, dead=Reason.UNREADABLE), describe(error)))


def stopped(outcome: Outcome, detail: str = "") -> Report:
    """For a job that was told to stop, whether it did or had to be killed."""
    return with_error(Report(outcome=outcome, trips=outcome is Outcome.TIMED_OUT), _STOP_ERRORS[outcome] + detail)


def with_error(report: Report, error: str) -> Report:
    report["error"] = error = shortened(error, MAX_ERROR)
    report["kind"] = kind_of(error)
    return report


def report_for(run: Run, error: BaseException | None) -> Report:
    """`error` is None for a task that swallowed its stop and returned."""
    if isinstance(error, NotStarted):
        return error.report
    if run.excused:
        why = "it passed its time limit while something else blocked the event loop"
        report = with_error(Report(outcome=Outcome.INTERRUPTED, suspect=True), why)
    elif run.stop or error is None:
        report = stopped(run.stop or Outcome.INTERRUPTED)
    elif isinstance(error, Defer) and (delay := _delay_of(error)) is not None:
        return Report(outcome=Outcome.DEFERRED, delay=delay)
    else:
        report = with_error(_judge(run, error), describe(error))
    if error is not None:
        report["traceback"] = shortened(_traceback(error), MAX_TRACEBACK)
    return report


def _judge(run: Run, error: BaseException) -> Report:
    if isinstance(error, GiveUp):
        return Report(outcome=Outcome.FAILED, dead=Reason.PERMANENT)
    if isinstance(error, SystemExit):
        return Report(outcome=Outcome.CRASHED)  # it asked for its worker's death, and is charged as if granted
    report = Report(outcome=Outcome.FAILED)
    if run.known is None:
        return report
    retry, circuit = run.known.definition.retry, run.known.definition.circuit
    if circuit and (isinstance(error, RetryAfter) or is_among(error, class_names(circuit.on))):
        report["trips"] = True
    on, never = (run.extra or {}).get("retry") or (class_names(retry.on), class_names(retry.never))
    if isinstance(error, RetryAfter):
        if (delay := _delay_of(error)) is not None:
            report["delay"] = delay
    elif is_among(error, never) or not is_among(error, on):
        report["dead"] = Reason.PERMANENT
    return report


def _delay_of(error: Defer | RetryAfter) -> float | None:
    """A subclass may have set its own, or none. Without a sound one, the attempt is an ordinary failure."""
    try:
        return seconds("delay", error.delay)
    except Exception:
        return None


def describe(error: BaseException) -> str:
    try:
        message = str(error)
    except BaseException:
        message = "(its text can't be had)"
    return shortened(f"{type(error).__name__}: {message}" if message else type(error).__name__, MAX_ERROR)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2 - 2]} … {text[-most // 2 + 2 :]}"


def _traceback(error: BaseException) -> str:
    frames = error.__traceback__
    while frames and frames.tb_next and frames.tb_frame.f_code.co_filename.startswith(_HERE):
        frames = frames.tb_next
    stack = notes = ""
    with suppress(BaseException):  # an odd exception may fail at any question, and then gets what was had so far
        stack = _stack(frames)
        if error.__cause__ or error.__context__ or isinstance(error, BaseExceptionGroup | SyntaxError):
            return "".join(traceback.format_exception(type(error), error, frames))
        notes = "".join(f"{note}\n" for note in getattr(error, "__notes__", ()))
    return f"Traceback (most recent call last):\n{stack}{describe(error)}\n{notes}"


def _stack(frames: TracebackType | None) -> str:
    """Formatting frames costs more than all the rest of a failed attempt, and failures repeat themselves."""
    places, frame = [], frames
    while frame:
        places.append((frame.tb_frame.f_code, frame.tb_lasti))
        frame = frame.tb_next
    key = tuple(places)
    if (stack := _stacks.get(key)) is None:
        if len(_stacks) > 500:
            _stacks.clear()
        stack = _stacks[key] = "".join(traceback.format_tb(frames))
    return stack
