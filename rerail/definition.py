"""A task as `@app.task` defines it: its function and its policy."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, TypedDict

from rerail.checks import whole_number
from rerail.codec.registry import module_name
from rerail.durations import Duration
from rerail.gates import Circuit, Rate
from rerail.hooks import refuse_generator
from rerail.names import check_name
from rerail.options import CHECKS, Check, checked, instance_of, optional
from rerail.retry import Retry

if TYPE_CHECKING:
    from rerail.manifest import TaskPolicy
    from rerail.task import Task


class TaskDefaults(TypedDict, total=False):
    queue: str
    retry: Retry
    timeout: Duration | None
    priority: int
    circuit: Circuit | None
    rate: Rate | None
    max_running: int | None
    on_dead: "Task[..., Any, Any] | None"


class TaskOptions(TaskDefaults, total=False):
    name: str
    aliases: Iterable[str]


def _on_dead(value: object) -> object:
    from rerail.task import Task

    if not isinstance(value, Task):
        raise ValueError(f"on_dead must be a task, not {type(value).__name__}")
    try:
        value.check_call(("a job's id",), {})
    except TypeError as error:
        raise ValueError(f"on_dead must take the dead job's id as its one argument. {error}") from None
    return value


def _aliases(value: Any) -> tuple[str, ...]:
    return tuple(check_name("an alias", alias) for alias in ([value] if isinstance(value, str) else value))


DEFAULT_CHECKS: dict[str, Check] = {
    **{name: CHECKS[name] for name in ("queue", "retry", "timeout", "priority")},
    "circuit": optional(instance_of("circuit", Circuit)),
    "rate": optional(instance_of("rate", Rate)),
    "max_running": optional(lambda value: whole_number("max_running", value, 1, 10**9)),
    "on_dead": optional(_on_dead),
}
_CHECKS = DEFAULT_CHECKS | {"name": lambda value: check_name("a task's name", value), "aliases": _aliases}


@dataclass(frozen=True, kw_only=True)
class Definition:
    function: Callable[..., Any]
    name: str
    aliases: tuple[str, ...] = ()
    queue: str = "default"
    retry: Retry = field(default_factory=Retry)
    timeout: float | None = 1800.0
    priority: int = 0
    circuit: Circuit | None = None
    rate: Rate | None = None
    max_running: int | None = None
    on_dead: "Task[..., Any, Any] | None" = None

    def policy(self) -> "TaskPolicy":
        from rerail.manifest import TaskPolicy

        return TaskPolicy(
            name=self.name,
            aliases=list(self.aliases),
            queue=self.queue,
            timeout=self.timeout,
            priority=self.priority,
            retry=self.retry.timetable(),
            circuit=self.circuit.rules() if self.circuit else None,
            rate=asdict(self.rate) if self.rate else None,
            max_running=self.max_running,
            on_dead=self.on_dead.as_follow_up() if self.on_dead else None,
        )


def define(function: Callable[..., Any], options: Mapping[str, object]) -> Definition:
    if not callable(function):
        raise TypeError(f"@app.task goes on a function, not on {type(function).__name__}. Give options by keyword.")
    refuse_generator(function)
    values = checked(options, _CHECKS)
    return Definition(function=function, **{**values, "name": values.get("name") or _name_of(function)})


def _name_of(function: Callable[..., Any]) -> str:
    name = getattr(function, "__name__", "<lambda>")
    if name == "<lambda>":
        raise ValueError("A lambda or a partial has no name for workers to find it by. Use def, or pass name=.")
    module = module_name(function.__module__)
    if module == "__main__":
        raise ValueError(f"Workers can't import {name}, since it isn't in a .py file. Move it to one, or pass name=.")
    return check_name("a task's name", f"{module}.{name}")
