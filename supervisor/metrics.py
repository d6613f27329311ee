"""Every metric, in Prometheus's text format."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import accumulate

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.registry import Collector

from rerail.info import DEAD_REASONS, Outcome
from rerail.store.queues import Counters, Histogram
from rerail.store.scripts import BUCKETS

from .readings import Readings
from .status import RESTART_REASONS, WORKER_STATES, PoolStatus

UNKNOWN_TASK = "(unknown)"
"""Stands for every task that no pool has published, so that producers can't multiply the series."""

_BOUNDS = [*map(str, BUCKETS), "+Inf"]
_OUTCOMES, _REASONS = list(map(str, Outcome)), list(map(str, DEAD_REASONS))


def render(status: PoolStatus, readings: Readings, memory: Mapping[int, int]) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Families([*_of_pool(status, readings, memory), *_of_queues(readings)]))
    return "".join(_of_tasks(status, readings.counters)).encode(errors="replace") + generate_latest(registry)


class _Families(Collector):
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


def _family(name: str, meaning: str, labels: list[str], rows: Iterable[tuple[list[str], float]]) -> Metric:
    family = Metric(name.removesuffix("_total"), meaning, "counter" if name.endswith("_total") else "gauge")
    for values, amount in rows:
        family.add_sample(name, dict(zip(labels, values, strict=True)), amount)
    return family


def _of_pool(status: PoolStatus, readings: Readings, memory: Mapping[int, int]) -> Iterator[Metric]:
    states = Counter(worker.state for worker in status.workers)
    yield _family("rerail_workers", "Worker processes.", ["state"], [([each], states[each]) for each in WORKER_STATES])
    restarts = [([reason], status.restarts.get(reason, 0)) for reason in RESTART_REASONS]
    yield _family("rerail_worker_restarts_total", "Workers that were replaced.", ["reason"], restarts)
    sizes = [([str(slot)], size) for slot, size in sorted(memory.items())]
    yield _family("rerail_worker_memory_bytes", "Resident memory of a worker.", ["slot"], sizes)
    stale = [sum(each.stale for each in readings.counters.values())] if readings.counters else []
    yield _family("rerail_stale_writes_total", "Writes refused for a lost lease.", [], [([], n) for n in stale])
    yield _family("rerail_scheduler_leader", "Whether this pool's scheduler leads.", [], [([], readings.leader)])
    yield _family("rerail_redis_up", "Whether Redis answers.", [], [([], status.redis_up and readings.complete)])


def _of_queues(readings: Readings) -> Iterator[Metric]:
    queues = readings.queues
    jobs = [([queue.name, str(state)], count) for queue in queues for state, count in queue.counts.items()]
    yield _family("rerail_jobs", "Stored jobs.", ["queue", "state"], jobs)
    parked = [([queue.name], queue.parked) for queue in queues]
    yield _family("rerail_parked_jobs", "Waiting jobs behind a shut gate or a pause.", ["queue"], parked)
    ages = [([queue.name], queue.oldest_waiting or 0) for queue in queues]
    yield _family("rerail_oldest_waiting_seconds", "How long the oldest waiting job has been due.", ["queue"], ages)
    circuits = [([queue.name, name], groups > 0) for queue in queues for name, groups in queue.open_circuits.items()]
    yield _family("rerail_circuit_open", "Whether the circuit is open, for any group.", ["queue", "circuit"], circuits)


def _of_tasks(status: PoolStatus, counters: Mapping[str, Counters]) -> Iterator[str]:
    """Each task has 26 series. They are written by hand, because prometheus_client is slow with thousands."""
    pairs = {(queue, task) for queue, task in status.tasks if queue in counters}
    for queue, found in counters.items():
        pairs.update((queue, task) for task in [*found.durations, *found.retries, *(task for task, _ in found.dead)])
    tasks = [(_labels(queue, task), counters[queue], task) for queue, task in sorted(pairs)]

    yield _heading("rerail_attempts_total", "counter", "Attempts that ended.")
    for labels, found, task in tasks:
        for outcome in _OUTCOMES:
            yield f'rerail_attempts_total{{{labels},outcome="{outcome}"}} {found.attempts.get((task, outcome), 0)}\n'
    yield _heading("rerail_retries_total", "counter", "Retries scheduled after a failed attempt.")
    for labels, found, task in tasks:
        yield f"rerail_retries_total{{{labels}}} {found.retries[task]}\n"
    yield _heading("rerail_dead_letters_total", "counter", "Jobs that were dead-lettered.")
    for labels, found, task in tasks:
        for reason in _REASONS:
            yield f'rerail_dead_letters_total{{{labels},reason="{reason}"}} {found.dead.get((task, reason), 0)}\n'
    yield _heading("rerail_attempt_duration_seconds", "histogram", "How long attempts ran.")
    for labels, found, task in tasks:
        yield from _histogram("rerail_attempt_duration_seconds", labels, found.durations.get(task) or Histogram())
    yield _heading("rerail_wait_seconds", "histogram", "How long jobs waited, from due to started.")
    for queue, found in sorted(counters.items()):
        yield from _histogram("rerail_wait_seconds", f'queue="{queue}"', found.wait)


def _heading(name: str, kind: str, meaning: str) -> str:
    return f"# HELP {name} {meaning}\n# TYPE {name} {kind}\n"


@cache
def _labels(queue: str, task: str) -> str:
    escaped = (task or UNKNOWN_TASK).replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
    return f'queue="{queue}",task="{escaped}"'


def _histogram(name: str, labels: str, seen: Histogram) -> Iterator[str]:
    for bound, count in zip(_BOUNDS, accumulate(seen.buckets), strict=True):
        yield f'{name}_bucket{{{labels},le="{bound}"}} {count}\n'
    yield f"{name}_sum{{{labels}}} {seen.seconds}\n{name}_count{{{labels}}} {sum(seen.buckets)}\n"
