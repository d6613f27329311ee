"""The log of a pool's processes: Rerail's own records, and those of an app that hasn't set up logging itself."""

import logging
import os
import sys
import time
import traceback
from collections.abc import Callable, MutableMapping
from functools import lru_cache
from typing import Any, NoReturn

from rerail.context import running
from rerail.lean_structlog import structlog
from rerail.log_format import Record, as_console, as_json, without_passwords
from rerail.log_writer import STDERR, ImpatientWriter, PatientWriter, Turns
from rerail.settings import Settings

Event = MutableMapping[str, Any]

_LEVELS = {name.lower(): number for name, number in logging.getLevelNamesMapping().items()}
_JOB_FIELDS = ("job_id", "task", "attempt")


class _Output:
    """This process's choice of level, format and writer."""

    def __init__(self) -> None:
        self.level = logging.INFO
        self.render: Callable[[Record], str] = as_json
        self.turns = Turns()
        self.reset()

    def reset(self, *, patient: bool = True) -> None:
        self.pid = os.getpid()
        self.writer: PatientWriter | ImpatientWriter
        self.writer = PatientWriter(self.turns) if patient else ImpatientWriter(self.turns, self._describe_loss)

    def emit(self, level: str, event: Event) -> None:
        self.writer.write(self._line(level, event))

    def _line(self, level: str, event: Event) -> bytes:
        second, millisecond = divmod(time.time_ns() // 1_000_000, 1000)
        timestamp = f"{_clock(second)}.{millisecond:03}Z"
        record = {"timestamp": timestamp, "level": level, "event": "", "pid": self.pid, **event}
        record["level"] = level
        if error := record.pop("exc_info", None):
            record["exception"] = _traceback(error)
        return f"{without_passwords(self.render(record))}\n".encode()

    def _describe_loss(self, count: int) -> bytes:
        return self._line("warning", {"event": "log records were dropped while the reader stalled", "count": count})


@lru_cache(maxsize=1)
def _clock(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))


def _traceback(error: object) -> str:
    if isinstance(error, tuple):
        error = error[1]
    return "".join(traceback.format_exception(error if isinstance(error, BaseException) else sys.exception()))


def _add_job(_logger: object, _method: str, event: Event) -> Event:
    if (job := running.get(None)) is not None:
        event.setdefault("job_id", job.id)
        event.setdefault("task", job.task)
        event.setdefault("attempt", job.attempt)
    return event


def _emit(_logger: object, level: str, event: Event) -> NoReturn:
    _output.emit(level, event)
    raise structlog.DropEvent


_output = _Output()
# A child must not send its parent's backlog again, or inherit a lock that another thread held.
os.register_at_fork(after_in_child=_output.reset)

log: structlog.typing.FilteringBoundLogger = structlog.wrap_logger(
    structlog.ReturnLogger(), [_add_job, _emit], structlog.make_filtering_bound_logger(logging.INFO), dict
).bind()


def configure(settings: Settings, *, patient: bool) -> None:
    """Sets this process's level and format. A process that isn't patient never waits for the log's reader."""
    colour = os.isatty(STDERR) and not os.environ.get("NO_COLOR")
    _output.level = _LEVELS[settings.log_level.lower()]
    # Not decided with the settings, because a reload reads those in a process whose standard error is a file.
    log_format = settings.log_format or ("console" if os.isatty(STDERR) else "json")
    _output.render = as_json if log_format == "json" else lambda record: as_console(record, colour=colour)
    if patient != isinstance(_output.writer, PatientWriter):
        _output.reset(patient=patient)
    # structlog filters by class, which makes a filtered call free; and every module already holds this object.
    log.__class__ = structlog.make_filtering_bound_logger(_output.level)
    logging.lastResort = _Handler(logging.WARNING)  # type: ignore[assignment]
    logging.Logger.makeRecord = _make_record  # type: ignore[method-assign]
    if not structlog.is_configured() and _add_job not in (defaults := structlog.get_config()["processors"]):
        # Editing the defaults in place leaves structlog unconfigured for the app, and reaches loggers bound early.
        defaults[:0] = [_add_job, _emit_unless_configured]


def share_lock(fd: int | None = None) -> int:
    """The descriptor of the lock that this process and its children write under. Give it back after an exec."""
    if fd is not None and fd != _output.turns.fd:
        os.close(_output.turns.fd)
        _output.turns = Turns(fd)
        _output.reset(patient=isinstance(_output.writer, PatientWriter))
    return _output.turns.fd


def flush(patience: float = 0) -> bool:
    """Sends records that had to wait, trying for `patience` seconds. False if some are left."""
    deadline = time.monotonic() + patience
    while not (done := _output.writer.flush()) and time.monotonic() < deadline:
        time.sleep(0.002)
    return done


def adopt_app_logging() -> None:
    """Called once the app has had its chance to set up logging. Takes over only what it left alone."""
    root = logging.getLogger()
    if not root.handlers:
        root.addHandler(_Handler())
        if root.level == logging.WARNING:
            root.setLevel(_output.level)
        logging.captureWarnings(True)
    processors = structlog.get_config()["processors"]
    if _add_job in processors:
        return
    if isinstance(processors, list):
        processors.insert(0, _add_job)
    else:
        structlog.configure(processors=[_add_job, *processors])


def _emit_unless_configured(logger: object, level: str, event: Event) -> Event:
    if structlog.is_configured():
        return event
    if _LEVELS.get(level, logging.INFO) < _output.level:
        raise structlog.DropEvent
    _emit(logger, level, structlog.contextvars.merge_contextvars(logger, level, event))


_plain_record = logging.Logger.makeRecord
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


def _make_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
    # A record factory would run before `extra` is applied, and `extra={"task": ...}` would then raise KeyError.
    record = _plain_record(*args, **kwargs)
    fields = _add_job(None, "", vars(record))
    for name in _JOB_FIELDS:
        fields.setdefault(name, None)  # So that a format with %(job_id)s also works between jobs.
    return record


class _Handler(logging.Handler):
    """Writes the `logging` records that no handler of the app has taken."""

    def createLock(self) -> None:
        self.lock = None  # The writer has its own, which a time limit can't leave locked.

    def emit(self, record: logging.LogRecord) -> None:
        logger = logging.getLogger(record.name)
        while logger.parent:
            if any(not isinstance(handler, logging.NullHandler) for handler in logger.handlers):
                return
            logger = logger.parent
        try:
            message = record.getMessage()
        except (TypeError, ValueError, KeyError) as error:
            message = f"{record.msg} (its arguments don't fit: {error})"
        extra = {name: value for name, value in vars(record).items() if name not in _STANDARD and value is not None}
        event = {**extra, "event": message, "logger": record.name, "exc_info": record.exc_info}
        if record.stack_info:
            event["stack"] = record.stack_info
        _output.emit(record.levelname.lower(), event)
