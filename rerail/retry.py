"""When a failed attempt is tried again, and how a task says otherwise."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from rerail.checks import exception_classes, whole_number
from rerail.durations import Duration, seconds

Exceptions = type[BaseException] | Iterable[type[BaseException]]


@dataclass(frozen=True, init=False)
class Retry:
    """After failed attempt n, `d = min(max_delay, base_delay * 2 ** (n - 1))`, and the wait is uniform between
    `d * (1 - jitter)` and `d`. An exception that is in `never`, or isn't in `on`, dead-letters the job at once.
    """

    max_attempts: int
    base_delay: float
    max_delay: float
    jitter: float
    max_crashes: int
    on: tuple[type[BaseException], ...]
    never: tuple[type[BaseException], ...]

    def __init__(
        self,
        max_attempts: int = 20,
        base_delay: Duration = 1,
        max_delay: Duration = 3600,
        jitter: float = 0.5,
        max_crashes: int = 3,
        on: Exceptions = (Exception,),
        never: Exceptions = (),
    ) -> None:
        if isinstance(jitter, bool) or not isinstance(jitter, int | float) or not 0 <= jitter <= 1:
            raise ValueError(f"jitter must be a number from 0 to 1, not {jitter!r:.80}")
        vars(self).update(
            max_attempts=whole_number("max_attempts", max_attempts, 1, 10**15),
            base_delay=seconds("base_delay", base_delay),
            max_delay=seconds("max_delay", max_delay),
            jitter=float(jitter),
            max_crashes=whole_number("max_crashes", max_crashes, 1, 10**15),
            on=exception_classes("on", on),
            never=exception_classes("never", never),
        )

    def waits(self) -> list[float]:
        """The longest wait after each failed attempt, until it stops growing. The last stands for all later ones."""
        waits = [min(self.base_delay, self.max_delay)]
        while len(waits) < self.max_attempts - 1 and 0 < waits[-1] < self.max_delay:
            waits.append(min(waits[-1] * 2, self.max_delay))
        return waits

    def timetable(self) -> dict[str, Any]:
        """What Redis needs to settle an attempt without the app's code."""
        return {
            "max_attempts": self.max_attempts,
            "max_crashes": self.max_crashes,
            "waits": self.waits(),
            "jitter": self.jitter,
        }


def class_names(classes: Iterable[type]) -> list[str]:
    """A job's own `on` and `never` travel as names, which are compared and never imported."""
    return [f"{cls.__module__}.{cls.__qualname__}" for cls in classes]


def is_among(error: BaseException, names: Collection[str]) -> bool:
    """Whatever a task raises counts as an `Exception`, so a stray CancelledError is retried like any other."""
    return any(name in names for name in class_names((*type(error).__mro__, Exception)))


class GiveUp(Exception):
    """Raise it in a task to dead-letter the job now."""

    def __init__(self, why: object = "", *details: object) -> None:
        super().__init__(why, *details)


class _Later(Exception):
    def __init__(self, delay: Duration) -> None:
        self.delay = seconds("delay", delay)
        super().__init__(self.delay)

    def __str__(self) -> str:
        return f"{self.delay:g}s"


class RetryAfter(_Later):
    """Raise it in a task for a failed attempt whose next try comes after `delay`, as with HTTP's Retry-After."""


class Defer(_Later):
    """Raise it in a task to run the job again after `delay`. It spends no attempt."""
