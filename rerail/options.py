"""The options of `Task.using`: checked, merged, and split by who needs them."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, Literal, TypedDict

from msgpack import packb

from rerail.checks import instant, positive_seconds, whole_number
from rerail.durations import Duration, seconds
from rerail.errors import suggest
from rerail.names import check_name, check_queue
from rerail.retry import Retry, class_names

MAX_PRIORITY = 1000
MAX_KEY_BYTES = 1024


class JobOptions(TypedDict, total=False):
    delay: Duration | None
    at: datetime | None
    queue: str
    retry: Retry
    timeout: Duration | None
    priority: int
    key: str | None
    key_ttl: Duration | None
    key_until: Literal["finished", "started"]
    group: str | None
    expires: Duration | datetime | None
    meta: Mapping[str, Any] | None


Check = Callable[[Any], Any]


def optional(check: Check) -> Check:
    return lambda value: None if value is None else check(value)


def instance_of(name: str, cls: type) -> Check:
    def check(value: object) -> object:
        if not isinstance(value, cls):
            raise ValueError(f"{name} must be a {cls.__name__}, not {type(value).__name__}")
        return value

    return check


def _key(value: object) -> str:
    if not (isinstance(value, str) and 0 < len(value.encode()) <= MAX_KEY_BYTES):
        raise ValueError(f"key must be text of 1 to {MAX_KEY_BYTES} bytes")
    return value


def _key_until(value: object) -> object:
    if value not in ("finished", "started"):
        raise ValueError(f"key_until must be 'finished' or 'started', not {value!r:.80}")
    return value


def _expires(value: Any) -> tuple[str, float]:
    if isinstance(value, datetime):
        return "expires", instant("expires", value)
    return "expires_in", positive_seconds("expires", value)


CHECKS: dict[str, Check] = {
    "delay": optional(lambda value: seconds("delay", value)),
    "at": optional(lambda value: instant("at", value)),
    "queue": check_queue,
    "retry": instance_of("retry", Retry),
    "timeout": optional(lambda value: positive_seconds("timeout", value)),
    "priority": lambda value: whole_number("priority", value, -MAX_PRIORITY, MAX_PRIORITY),
    "key": optional(_key),
    "key_ttl": optional(lambda value: seconds("key_ttl", value)),
    "key_until": _key_until,
    "group": optional(lambda value: check_name("group", value)),
    "expires": optional(_expires),
    "meta": optional(lambda value: dict(instance_of("meta", Mapping)(value))),
}


def checked(given: Mapping[str, object], checks: Mapping[str, Check]) -> dict[str, Any]:
    if not given.keys() <= checks.keys():
        unknown = min(given.keys() - checks.keys())
        raise ValueError(f"There is no option {unknown!r}.{suggest(unknown, checks)}")
    return {name: checks[name](value) for name, value in given.items()}


class Options:
    """`stored` is what Redis acts on, and is empty for a plain job. `extra` travels with the arguments.

    `flaw` says why no job can have these options. It isn't raised here, since a later `using` may mend it.
    """

    __slots__ = ("_values", "extra", "flaw", "queue", "stored")

    def __init__(self, values: dict[str, Any]) -> None:
        self._values = values
        self.queue: str = values["queue"]
        stored = {name: values[name] for name in ("delay", "priority", "key", "key_ttl", "group") if values.get(name)}
        extra = {}
        if values.get("at") is not None:
            stored["at"] = values["at"]
        if values.get("expires"):
            stored.update([values["expires"]])
        if values.get("key_until") == "started":
            stored["key_until"] = "started"
        if retry := values.get("retry"):
            stored["retry"] = retry.timetable()
            extra["retry"] = [class_names(retry.on), class_names(retry.never)]
        for name in ("timeout", "meta"):
            if name in values:
                extra[name] = values[name]
        idle = "key" not in stored and stored.keys() & {"key_ttl", "key_until"}
        self.flaw = f"{min(idle)} needs a key" if idle else None
        self.stored: bytes = packb(stored) if stored else b""
        self.extra: dict[str, Any] | None = extra or None

    def merged(self, given: Mapping[str, object]) -> "Options":
        new = checked(given, CHECKS)
        if new.get("delay") is not None and new.get("at") is not None:
            raise ValueError("Give delay or at, not both")
        if "delay" in new or "at" in new:
            new = {"delay": None, "at": None} | new
        if new.get("meta"):
            new["meta"] = (self._values.get("meta") or {}) | new["meta"]
        return Options(self._values | new)
