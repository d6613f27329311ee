"""What is wrong, the most urgent first. The overview opens with it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from rerail.durations import format_duration
from rerail.info import State
from rerail.overview import FailureGroup, PoolInfo, QueueInfo, served_queues
from rerail.views import counted

_LONG_WAIT = 300
_QUEUE_CONCERNS_SHOWN = 8
_FAILING: dict[State, tuple[Literal["bad", "warn"], str]] = {
    State.DEAD: ("bad", "dead"),
    State.SCHEDULED: ("warn", "that no worker understands"),
    State.RETRYING: ("warn", "retrying"),
}


@dataclass(frozen=True)
class Concern:
    level: Literal["bad", "warn"]
    title: str
    detail: str
    link: str
    page: str
    query: dict[str, str] = field(default_factory=dict)


def concerns(queues: Sequence[QueueInfo], pools: Sequence[PoolInfo], failures: Sequence[FailureGroup]) -> list[Concern]:
    served = served_queues(pools)
    found = [] if pools else [Concern("bad", "No pool is running.", "Jobs wait until one starts.", "Pools", "pools")]
    of_queues = [each for queue in queues for each in _of_queue(queue, not pools or queue.name in served)]
    found += sorted(of_queues, key=lambda concern: concern.level)[:_QUEUE_CONCERNS_SHOWN]
    return sorted([*found, *_of_failures(failures)], key=lambda concern: concern.level)


def _of_queue(queue: QueueInfo, served: bool) -> Iterator[Concern]:
    name, waiting = queue.name, f"{counted(queue.counts[State.WAITING], 'job')} waiting."
    its_jobs = "Jobs", "jobs", {"queue": name, "state": "waiting"}
    if not served and queue.unfinished:
        yield Concern("bad", f"No pool serves queue {name}.", waiting, *its_jobs)
    for circuit, groups in queue.open_circuits.items():
        if groups:
            title = f"Circuit {circuit} is open{f' for {groups:,} groups' if groups > 1 else ''}."
            yield Concern("bad", title, f"{counted(queue.parked, 'job')} parked in {name}.", "Circuits", "circuits")
    if queue.paused:
        yield Concern("warn", f"Queue {name} is paused.", waiting, *its_jobs)
    for task in queue.paused_tasks:
        yield Concern("warn", f"Task {task} is paused.", f"In queue {name}.", *its_jobs)
    if served and not queue.parked and (queue.oldest_waiting or 0) > _LONG_WAIT:
        oldest = f"{waiting} The oldest has waited {format_duration(queue.oldest_waiting or 0)}."
        yield Concern("warn", f"Queue {name} is behind.", oldest, *its_jobs)


def _of_failures(failures: Sequence[FailureGroup]) -> Iterator[Concern]:
    for state, (level, words) in _FAILING.items():
        if groups := [group for group in failures if group.state is state]:
            title = f"{counted(sum(group.count for group in groups), 'job')} {words}."
            largest = groups[0]
            detail = f"{f'{largest.count:,} from ' if len(groups) > 1 else ''}{largest.task}: {largest.example_error}"
            yield Concern(level, title, detail, "Failures", "failures", {"state": state})
