"""The app: a registry of tasks, schedules and hooks, and the way to their jobs."""

import inspect
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, update_wrapper
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeVar, Unpack, overload

from rerail.checks import positive_seconds
from rerail.codec import Codec
from rerail.definition import DEFAULT_CHECKS, Definition, TaskDefaults, TaskOptions, define
from rerail.durations import Duration
from rerail.hooks import Hooks, as_middleware, refuse_generator
from rerail.info import JobInfo, State
from rerail.job import Job
from rerail.names import check_name
from rerail.options import Options, checked
from rerail.task import OutgoingJob, Prepared, Task, bundles

# Defining tasks needs none of these, so they are imported where they are used.
if TYPE_CHECKING:
    from rerail.admin import Admin
    from rerail.manifest import Manifest, Schedule
    from rerail.settings import Settings
    from rerail.store.enqueue import Sender
    from rerail.store.store import Store
    from rerail.testing import Testing

P = ParamSpec("P")
T = TypeVar("T")
C = TypeVar("C", bound=type)
Hook = TypeVar("Hook", bound=Callable[[], object])
EnqueueHook = TypeVar("EnqueueHook", bound=Callable[[OutgoingJob], object])
F = TypeVar("F", bound=Callable[..., object])


class _TaskDecorator(Protocol):
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, function: Callable[P, Coroutine[Any, Any, T]], /
    ) -> Task[P, Coroutine[Any, Any, T], T]: ...
    @overload
    def __call__(self, function: Callable[P, T], /) -> Task[P, T, T]: ...


class App:
    """Reads its settings, and connects, when it first needs to."""

    def __init__(
        self,
        redis_url: str | None = None,
        namespace: str | None = None,
        include: Iterable[str] = (),
        task_defaults: TaskDefaults | None = None,
    ) -> None:
        self._redis_url, self._namespace = redis_url, namespace
        self.include = (include,) if isinstance(include, str) else tuple(include)
        self._defaults = dict(task_defaults or {})
        checked(self._defaults, DEFAULT_CHECKS)
        self.codec = Codec()
        self.hooks = Hooks()
        self.definitions: dict[str, Definition] = {}
        """By name, and by each alias."""
        self._tasks: dict[str, Task[..., Any, Any]] = {}
        self._schedules: dict[str, Schedule] = {}

    @cached_property
    def settings(self) -> "Settings":
        from rerail.settings import settings_for_app

        return settings_for_app(self._redis_url, self._namespace)

    @cached_property
    def store(self) -> "Store":
        from rerail.store.store import Store

        return Store.connect(self.settings)

    @cached_property
    def sender(self) -> "Sender":
        """Every enqueue goes through it."""
        from rerail.store.enqueue import RedisSender

        return RedisSender(self.store)

    async def aload(self) -> None:
        """Async calls await this before they use the store, whose first use would otherwise block their loop."""
        if "store" not in vars(self):
            import asyncio

            await asyncio.to_thread(self._load)

    def _load(self) -> object:
        """Imports and reads files. The store is left to the caller, so that calls that arrive together share one."""
        from rerail.store import changes, enqueue, reads, scripts

        return self.settings, changes, enqueue, reads, scripts.script("enqueue_plain")

    @property
    def admin(self) -> "Admin":
        from rerail.admin import Admin

        return Admin(self.store, self.codec)

    @overload
    def task(  # type: ignore[overload-overlap]
        self, function: Callable[P, Coroutine[Any, Any, T]], /, **options: Unpack[TaskOptions]
    ) -> Task[P, Coroutine[Any, Any, T], T]: ...
    @overload
    def task(self, function: Callable[P, T], /, **options: Unpack[TaskOptions]) -> Task[P, T, T]: ...
    @overload
    def task(self, /, **options: Unpack[TaskOptions]) -> _TaskDecorator: ...
    def task(self, function: Any = None, /, **options: Unpack[TaskOptions]) -> Any:
        """Register a `def` or `async def` function as a task."""
        if function is None:
            return lambda function: self.task(function, **options)
        definition = define(function, {**self._defaults, **options})
        self._check_fits(definition)
        self.codec.learn(function)
        job_options = Options({"queue": definition.queue, "priority": definition.priority})
        task: Task[..., Any, Any] = Task(self, definition.name, job_options, function)
        update_wrapper(task, function, updated=())
        for name in (definition.name, *definition.aliases):
            self.definitions[name], self._tasks[name] = definition, task
        return task

    def task_named(self, name: str, queue: str | None = None) -> Task[..., Any, Any]:
        """A handle for a task whose code this process may not have."""
        task = self._tasks.get(check_name("a task's name", name))
        if task is None:
            task = Task(self, name, Options({"queue": self._defaults.get("queue", "default")}))
        return task if queue is None else task.using(queue=queue)

    def register_type(
        self, cls: C, encode: Callable[[Any], Any] | None = None, decode: Callable[[Any], Any] | None = None
    ) -> C:
        """Let a class travel as an argument or a result."""
        self.codec.register(cls, encode, decode)
        return cls

    def schedule(
        self,
        task: Task[..., Any, Any],
        cron: str | None = None,
        *,
        every: Duration | None = None,
        timezone: str = "UTC",
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        name: str | None = None,
        overlap: bool = False,
    ) -> None:
        """Enqueue the task at each tick. Without `overlap`, a tick is skipped while the last run is unfinished, and
        replaces one that is retrying.
        """
        from rerail.cron import Timing
        from rerail.manifest import Schedule

        if not isinstance(task, Task):
            raise ValueError(f"A schedule needs a task, not {type(task).__name__}")
        if isinstance(args, str | bytes):
            raise ValueError("args must be a tuple or a list. A tuple of one needs its comma: (value,)")
        name = check_name("a schedule's name", task.name if name is None else name)
        if name in self._schedules:
            raise ValueError(f"There are two schedules named {name!r}. Give each its own name=.")
        timing = Timing(cron, None if every is None else positive_seconds("every", every), timezone)
        body, options = task.encode_template(tuple(args), dict(kwargs or {}))
        self._schedules[name] = Schedule(name, task.name, task.queue, timing, bool(overlap), body, options)

    def on_worker_start(self, hook: Hook) -> Hook:
        refuse_generator(hook)
        self.hooks.on_worker_start.append(hook)
        return hook

    def on_worker_stop(self, hook: Hook) -> Hook:
        refuse_generator(hook)
        self.hooks.on_worker_stop.append(hook)
        return hook

    def on_enqueue(self, hook: EnqueueHook) -> EnqueueHook:
        if inspect.iscoroutinefunction(hook):
            raise TypeError("An on_enqueue hook can't be async: sync producers run it too")
        refuse_generator(hook)
        self.hooks.on_enqueue.append(hook)
        return hook

    def middleware(self, hook: F) -> F:
        """A context manager around each attempt. The first registered is the outermost."""
        self.hooks.middleware.append(as_middleware(hook))
        return hook

    def enqueue_many(self, jobs: Iterable[Prepared[Any]]) -> list[Job[Any]]:
        """Send prepared jobs of any tasks, a bundle at a time. If it raises, the earlier ones have been sent."""
        return [Job(self, id) for some in bundles(jobs) for id in self.sender.send(some)]

    async def aenqueue_many(self, jobs: Iterable[Prepared[Any]]) -> list[Job[Any]]:
        await self.aload()
        return [Job(self, id) for some in bundles(jobs) for id in await self.sender.asend(some)]

    def job(self, id: str) -> Job[Any]:
        return Job(self, id)

    def jobs(
        self, state: State | str | None = None, queue: str | None = None, task: str | Task[..., Any, Any] | None = None
    ) -> Iterator[JobInfo]:
        from rerail.overview import Filter

        name = task.name if isinstance(task, Task) else task
        return self.admin.jobs(Filter(state=None if state is None else State(state), queue=queue, task=name))

    def stats(self) -> dict[str, dict[State, int]]:
        """How many jobs each queue has in each state."""
        idle = {definition.queue: {state: 0 for state in State} for definition in self.definitions.values()}
        return idle | {queue.name: queue.counts for queue in self.admin.queues()}

    def pause(self, queue: str, task: str | Task[..., Any, Any] | None = None) -> None:
        """Start no more jobs of this queue, or of this task in it, anywhere."""
        self.admin.pause(queue, task.name if isinstance(task, Task) else task)

    def resume(self, queue: str, task: str | Task[..., Any, Any] | None = None) -> None:
        self.admin.resume(queue, task.name if isinstance(task, Task) else task)

    def testing(self) -> "Testing":
        """A context in which jobs are collected, to be run by the test, and Redis isn't used."""
        from rerail.testing import Testing

        return Testing(self)

    def manifest(self) -> "Manifest":
        from rerail.manifest import Manifest

        tasks = [definition.policy() for name, definition in self.definitions.items() if name == definition.name]
        schedules = list(self._schedules.values())
        # A queue counts as the app's if one of its own tasks may be sent there.
        others = [(each.task, each.queue) for each in schedules]
        others += [(task.on_dead["task"], task.on_dead["queue"]) for task in tasks if task.on_dead]
        queues = [task.queue for task in tasks] + [queue for name, queue in others if name in self.definitions]
        return Manifest(self._redis_url, self._namespace, list(dict.fromkeys(queues)), tasks, schedules)

    def _check_fits(self, new: Definition) -> None:
        for name in (new.name, *new.aliases):
            if name in self.definitions:
                raise ValueError(f"There are two tasks named {name!r}. Give one another name=.")
        if new.circuit is None:
            return
        for other in self.definitions.values():
            if other.circuit and other.circuit.name == new.circuit.name and other.circuit != new.circuit:
                raise ValueError(
                    f"Circuit {new.circuit.name!r} has different settings in tasks {other.name!r} and {new.name!r}. "
                    "Define it once, and pass that to both."
                )
