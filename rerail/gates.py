"""Circuits and rates: what a task declares to spare a dependency."""

from dataclasses import dataclass

from rerail.checks import exception_classes, positive_seconds, whole_number
from rerail.durations import Duration
from rerail.names import check_name
from rerail.retry import Exceptions


@dataclass(frozen=True, init=False)
class Circuit:
    """Opens after `failures` failed or timed-out attempts in a row. While it is open its jobs wait, and one of them
    probes every `cooldown`. The tasks of a queue that name the same circuit share it.
    """

    name: str
    failures: int
    cooldown: float
    on: tuple[type[BaseException], ...]

    def __init__(self, name: str, failures: int = 5, cooldown: Duration = 5, on: Exceptions = (Exception,)) -> None:
        vars(self).update(
            name=check_name("a circuit's name", name),
            failures=whole_number("failures", failures, 1, 10**9),
            cooldown=positive_seconds("cooldown", cooldown),
            on=exception_classes("on", on),
        )

    def rules(self) -> dict[str, object]:
        """What Redis needs to open and close it."""
        return {"name": self.name, "failures": self.failures, "cooldown": self.cooldown}


@dataclass(frozen=True, init=False)
class Rate:
    """At most `count` jobs start in any window of `per`."""

    count: int
    per: float

    def __init__(self, count: int, per: Duration = 1) -> None:
        vars(self).update(count=whole_number("count", count, 1, 100_000), per=positive_seconds("per", per))
