"""How a queue stands, and what has happened in it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from struct import unpack as unpack_struct

from rerail.info import State
from rerail.overview import CircuitInfo, QueueInfo
from rerail.store.calls import Op
from rerail.store.scripts import BUCKETS
from rerail.store.store import Store, moment, unpack

DAY = 24 * 60
_HOUR_BYTES = 60 * 3 * 4
_GROUPS_SHOWN = 100


@dataclass
class Histogram:
    buckets: list[int] = field(default_factory=lambda: [0] * (len(BUCKETS) + 1))
    """Not cumulative. The last is for what exceeds every bound."""
    seconds: float = 0.0

    def add(self, bucket: str, amount: int) -> None:
        if bucket == "sum":
            self.seconds += amount / 1e6
        else:
            self.buckets[int(bucket) - 1] += amount


@dataclass
class Counters:
    """What one pool has counted in one queue. The task is "" for those that no pool has published."""

    attempts: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By task and outcome."""
    retries: Counter[str] = field(default_factory=Counter)
    dead: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By task and reason."""
    durations: defaultdict[str, Histogram] = field(default_factory=lambda: defaultdict(Histogram))
    wait: Histogram = field(default_factory=Histogram)
    stale: int = 0


def describe(store: Store, queue: str) -> Op[QueueInfo]:
    reply = yield from store.if_open(store.call("stats", queue))
    if reply is None:
        return QueueInfo(queue, dict.fromkeys(State, 0), 0, None, None, False, [], {})
    stats = unpack(reply)
    paused = "" in stats["paused"]
    return QueueInfo(
        name=queue,
        counts={state: stats["counts"][state] for state in State},
        parked=stats["counts"]["waiting"] if paused else stats["parked"],
        oldest_waiting=stats.get("oldest"),
        due_in=stats.get("due_in"),
        paused=paused,
        paused_tasks=sorted(filter(None, stats["paused"])),
        open_circuits=dict(sorted(stats["circuits"])),
    )


def open_circuits(store: Store, queue: str) -> Op[list[CircuitInfo]]:
    """Up to 100 groups for each circuit."""
    reply = yield from store.if_open(store.call("circuits", queue, _GROUPS_SHOWN))
    return [
        CircuitInfo(queue, name, group or None, moment(since), moment(probe_at), probing)
        for name, group, since, probe_at, probing in sorted(unpack(reply) if reply else [])
    ]


def last_day(store: Store, queue: str) -> Op[tuple[int, tuple[int, ...]] | None]:
    """The present minute since the epoch, and three counts for each minute of the day that ends with it."""
    reply = yield from store.if_open(store.call("chart", queue))
    if reply is None:
        return None
    minute, *hours = reply
    data = b"".join(hour.ljust(_HOUR_BYTES, b"\0") for hour in hours)
    first = (minute % 60 + 1) * 12
    return minute, unpack_struct(f">{DAY * 3}I", data[first : first + DAY * 12])


def counters(store: Store, queue: str, pool: str) -> Op[Counters]:
    reply = (yield from store.if_open(store.call("counts", queue, pool))) or []
    found = Counters()
    for name, amount in zip(reply[::2], map(int, reply[1::2]), strict=True):
        match name.decode().split("\t"):
            case ["attempt", task, outcome, bucket]:
                found.durations[task].add(bucket, amount)
                found.attempts[task, outcome] += 0 if bucket == "sum" else amount
            case ["retry", task]:
                found.retries[task] = amount
            case ["dead", task, reason]:
                found.dead[task, reason] = amount
            case ["wait", bucket]:
                found.wait.add(bucket, amount)
            case ["stale"]:
                found.stale = amount
    return found
