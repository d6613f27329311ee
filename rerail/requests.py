"""JSON and text from operators, turned into jobs and filters. The command line and the HTTP API share it."""

import json
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, TypeVar

from rerail import parsers
from rerail.app import App
from rerail.errors import PayloadTooLarge, RerailError, suggest
from rerail.info import Reason, State
from rerail.names import check_name, check_queue
from rerail.options import CHECKS, MAX_PRIORITY
from rerail.overview import UNFINISHED, Filter, PublishedTask
from rerail.retry import Retry
from rerail.settings import Settings
from rerail.store.changes import Action
from rerail.store.listing import narrowed
from rerail.task import Prepared, Task

T = TypeVar("T")

CHANGEABLE: dict[Action, tuple[State, ...]] = {
    "retry": (State.DEAD, State.CANCELLED, State.RETRYING),
    "cancel": UNFINISHED,
    "delete": tuple(state for state in State if state is not State.RUNNING),
}


class BadRequest(RerailError, ValueError):
    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


def field(name: str, parse: Callable[[Any], T], value: object) -> T:
    """Parse a value so that any complaint names its field."""
    try:
        return parse(value)
    except ValueError as error:
        said = str(error)
        lead = "" if said.startswith(f"{name} ") else f"{name} " if said.startswith("must ") else f"{name}: "
        raise BadRequest(lead + said, name) from None


def load_json(text: str | bytes, field: str | None = None) -> Any:
    """Strict JSON. What Python's parser would let through with a changed meaning is refused."""
    try:
        return _decoder.decode(text if isinstance(text, str) else text.decode("utf-8-sig"))
    except json.JSONDecodeError as error:
        why = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
    except RecursionError:
        why = "it is nested too deeply"
    except ValueError as error:
        why = str(error)
    raise BadRequest(f"{field} isn't valid JSON: {why}" if field else f"Not valid JSON: {why}", field)


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError("it has a number that isn't finite")
    return number


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("an object has the same key twice")
    return found


_decoder = json.JSONDecoder(parse_float=_finite, parse_constant=_finite, object_pairs_hook=_object)
_duration = parsers.duration()


def _time(value: object) -> datetime:
    try:
        moment = datetime.fromisoformat(str(value).strip())
    except ValueError:
        raise ValueError(f"must be a time such as 2024-06-01T09:30:00Z, not {value!r:.80}") from None
    if moment.tzinfo is None:
        raise ValueError(f"must have a time zone, as in {moment.isoformat()}Z or {moment.isoformat()}+02:00")
    return moment


def _time_or_duration(value: object) -> datetime | float:
    # As a duration, 1717234200 or 20240601 would silently mean something far from what was meant.
    if re.match(r"\s*([0-9]{8}|[0-9]{4}-)", str(value)):
        return _time(value)
    return _duration(value)


def _past(value: object) -> datetime:
    given = _time_or_duration(value.removesuffix(" ago") if isinstance(value, str) else value)
    return given if isinstance(given, datetime) else datetime.now(UTC) - timedelta(seconds=given)


def _shaped(cls: type[T], name: str) -> Callable[[object], T]:
    def parse(value: object) -> T:
        if not isinstance(value, cls):
            raise ValueError(f"must be a JSON {name}")
        return value

    return parse


_array, _mapping = _shaped(list, "array"), _shaped(dict, "object")


def refuse_unknown(known: Collection[str], given: Iterable[str]) -> None:
    for name in given:
        if name not in known:
            advice = suggest(name[:80], known) or f" The fields here are: {', '.join(known) or 'none'}."
            raise BadRequest(f"There is no field {name!r:.80}.{advice}", name)


def _retry(value: object) -> Retry:
    given = _mapping(value)
    refuse_unknown(("max_attempts", "base_delay", "max_delay", "jitter", "max_crashes"), given)
    delays = {name: field(name, _duration, given[name]) for name in given.keys() & {"base_delay", "max_delay"}}
    return Retry(**given | delays)


_OPTIONS: dict[str, Callable[[Any], object]] = {
    "delay": _duration,
    "at": _time,
    "retry": _retry,
    "timeout": parsers.or_none(_duration, ("none", "off")),
    "priority": parsers.whole(-MAX_PRIORITY, MAX_PRIORITY),
    "key_ttl": _duration,
    "expires": _time_or_duration,
    "meta": _mapping,
}
_JOB_FIELDS = ("task", "args", "kwargs", *CHECKS)
_FILTERS: dict[str, Callable[[Any], Any]] = {
    "state": lambda value: State(parsers.choice(*map(str, State))(value)),
    "queue": check_queue,
    "task": lambda value: check_name("task", value),
    "reason": lambda value: Reason(parsers.choice(*map(str, Reason))(value)),
    "error": parsers.secret,
    "since": _past,
    "until": _past,
    "failure": lambda value: narrowed(Filter(failure=parsers.text(value))).failure,
}


def job_filter(fields: Mapping[str, object]) -> Filter:
    """`since` and `until` are times, or durations before now. None sets no condition."""
    refuse_unknown(_FILTERS, fields)
    for name in (name for name, value in fields.items() if value == ""):
        # Most likely an unset variable. Ignoring it would widen a change.
        raise BadRequest(f"{name} is empty.", name)
    given = Filter(**{name: field(name, _FILTERS[name], v) for name, v in fields.items() if v is not None})
    if given.since and given.until and given.since > given.until:
        raise BadRequest("since is later than until, so no job can match", "since")
    return given


def job_options(fields: Mapping[str, object]) -> dict[str, Any]:
    """The options of `using` among the fields. Null is as good as absent, but a null timeout means no limit."""
    options = {}
    for name, value in fields.items():
        if name in CHECKS and (value is not None or name == "timeout"):
            options[name] = field(name, _OPTIONS[name], value) if name in _OPTIONS else value
            field(name, CHECKS[name], options[name])
    return options


def app_without_code(settings: Settings) -> App:
    app = App()
    app.settings = settings
    return app


class JobRequests:
    """Prepares jobs from JSON. What the app doesn't know of a task is taken from what the pools have published."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._tasks: dict[tuple[str, bool], Task[..., Any, Any]] = {}

    def prepare(self, body: object) -> Prepared[Any]:
        if not isinstance(body, dict):
            raise BadRequest('A job must be a JSON object, such as {"task": "shop.send", "args": [42]}')
        refuse_unknown(_JOB_FIELDS, body)
        if body.get("task") is None:
            raise BadRequest("task is missing", "task")
        name = field("task", _FILTERS["task"], body["task"])
        args = [] if body.get("args") is None else field("args", _array, body["args"])
        kwargs = {} if body.get("kwargs") is None else field("kwargs", _mapping, body["kwargs"])
        options = job_options(body)
        key = name, "queue" in options
        task = self._tasks.get(key) or self._tasks.setdefault(key, self._find(*key))
        try:
            return (task.using(**options) if options else task).prepare(*args, **kwargs)
        except (TypeError, PayloadTooLarge) as error:
            parts = {"args": args, "kwargs": kwargs.values(), "meta": options.get("meta", {}).values()}
            raise BadRequest(str(error), max(parts, key=lambda part: self._weight(parts[part]))) from error
        except ValueError as error:
            raise BadRequest(str(error), next((each for each in options if each in str(error).split()), None)) from None

    def _weight(self, values: Iterable[object]) -> float:
        """The field to blame is one that can't be encoded, or else the largest."""
        try:
            return sum(len(self._app.codec.encode(value)) for value in values)
        except TypeError:
            return math.inf

    @cached_property
    def _published(self) -> Mapping[str, PublishedTask]:
        return self._app.admin.tasks()

    def _find(self, name: str, queue_given: bool) -> Task[..., Any, Any]:
        task = self._app.task_named(name)
        if name in self._app.definitions:
            return task
        if published := self._published.get(name):
            return task.using(queue=published.queue, priority=published.priority)
        known = [*self._app.definitions, *self._published]
        if known and not queue_given:
            raise BadRequest(
                f"task {name!r} isn't known.{suggest(name, known)} To enqueue it all the same, give its queue.", "task"
            )
        return task
