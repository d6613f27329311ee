"""A task's handle: what application code calls to enqueue jobs."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar, Unpack

from rerail.errors import PayloadTooLarge, RerailError
from rerail.job import Job
from rerail.options import JobOptions, Options
from rerail.signature import Signature
from rerail.store.records import job_id, new_uid, task_header

if TYPE_CHECKING:
    from rerail.app import App

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")

_BUNDLE_JOBS, _BUNDLE_BYTES = 1000, 1 << 19
AnyTask = TypeVar("AnyTask", bound="Task[..., Any, Any]")


@dataclass(frozen=True, slots=True)
class OutgoingJob:
    """What an `on_enqueue` hook gets. It may add to `meta`."""

    id: str
    task: str
    queue: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    meta: dict[str, Any]


class Prepared(Generic[T]):
    """A job that is checked and encoded, but not yet sent. Sending it twice makes one job."""

    __slots__ = ("app", "body", "options", "queue", "uid")

    def __init__(self, app: "App", queue: str, uid: str, body: bytes, options: bytes) -> None:
        self.app = app
        self.queue = queue
        self.uid = uid
        self.body = body
        self.options = options

    @property
    def id(self) -> str:
        return job_id(self.queue, self.uid)

    def enqueue(self) -> Job[T]:
        app = self.app
        return Job(app, app.sender.send([self])[0])

    async def aenqueue(self) -> Job[T]:
        app = self.app
        await app.aload()
        return Job(app, (await app.sender.asend([self]))[0])

    def __repr__(self) -> str:
        return f"<Prepared {self.id}>"


def bundles(jobs: Iterable[Prepared[Any]]) -> Iterator[list[Prepared[Any]]]:
    """As many as to send together. However many and large the jobs are, few are in memory at once."""
    bundle, size = [], 0
    for job in jobs:
        if type(job) is not Prepared:
            raise TypeError(f"enqueue_many takes what task.prepare(...) returns, not {type(job).__name__}")
        bundle.append(job)
        size += len(job.body)
        if size > _BUNDLE_BYTES or len(bundle) == _BUNDLE_JOBS:
            yield bundle
            bundle, size = [], 0
    if bundle:
        yield bundle


class Task(Generic[P, R, T]):
    """`R` is what a plain call returns, and `T` what a job's result is. They differ for `async def`."""

    def __init__(self, app: "App", name: str, options: Options, function: Callable[P, R] | None = None) -> None:
        self.app = app
        self.name = name
        self._options = options
        self._function = function
        self._header = task_header(name)
        self._signature = Signature(name, function or (lambda *args, **kwargs: None))

    @property
    def queue(self) -> str:
        return self._options.queue

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Run it here and now."""
        if self._function is None:
            raise RerailError(f"This process doesn't have the code of task {self.name!r}, so it can only enqueue it")
        return self._function(*args, **kwargs)

    def using(self, **options: Unpack[JobOptions]) -> Self:
        """A copy whose jobs have these options."""
        return _with_options(self, self._options.merged(options))

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[T]:
        return self._prepare(args, kwargs).enqueue()

    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[T]:
        return await self._prepare(args, kwargs).aenqueue()

    def prepare(self, /, *args: P.args, **kwargs: P.kwargs) -> Prepared[T]:
        """Check and encode now, send later."""
        return self._prepare(args, kwargs)

    def check_call(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        if self._options.flaw:
            raise ValueError(self._options.flaw)
        self._signature.check(args, kwargs)

    def as_follow_up(self) -> dict[str, Any]:
        """What a scheduler needs to enqueue this task for a dead job."""
        options = self._options
        extra = self.app.codec.encode(options.extra)
        return {"task": self.name, "queue": options.queue, "options": options.stored, "extra": extra}

    def encode(self, args: tuple[Any, ...], kwargs: dict[str, Any], extra: dict[str, Any] | None) -> bytes:
        """The body of a job, as the store takes it."""
        app = self.app
        self.check_call(args, kwargs)
        payload = app.codec.encode_call(args, kwargs, extra, self._signature.names)
        if len(payload) > app.settings.max_payload:
            raise PayloadTooLarge(
                f"The arguments of task {self.name!r} take {len(payload):,} bytes, and max_payload is "
                f"{app.settings.max_payload:,}. Store the data elsewhere and pass a reference to it."
            )
        return self._header + payload

    def encode_template(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[bytes, bytes]:
        """A schedule's body and options. No hook runs, since what it added would be stale by the first tick."""
        return self.encode(args, kwargs, self._options.extra), self._options.stored

    def _prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Prepared[T]:
        app, options, uid = self.app, self._options, new_uid()
        extra = self._run_hooks(uid, args, kwargs) if app.hooks.on_enqueue else options.extra
        return Prepared(app, options.queue, uid, self.encode(args, kwargs, extra), options.stored)

    def _run_hooks(self, uid: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any] | None:
        extra = self._options.extra or {}
        job = OutgoingJob(job_id(self.queue, uid), self.name, self.queue, args, kwargs, dict(extra.get("meta") or {}))
        for hook in self.app.hooks.on_enqueue:
            hook(job)
        return extra | {"meta": job.meta} if job.meta else self._options.extra

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By reference, as a function is pickled. A copy from `using` takes its options along."""
        original, place = self.app.task_named(self.name), getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), place, None) is not original:
            raise TypeError(f"Task {self.name!r} can't be pickled: only one that is decorated at a module's top can.")
        return place if self is original else (_with_options, (original, self._options))

    def __repr__(self) -> str:
        return f"<Task {self.name}>"


def _with_options(task: AnyTask, options: Options) -> AnyTask:
    copy = object.__new__(type(task))
    copy.__dict__ = task.__dict__ | {"_options": options}
    return copy
