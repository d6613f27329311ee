"""What the exporter last learnt from Redis."""

from collections.abc import Iterable

from rerail.errors import RerailError
from rerail.overview import QueueInfo
from rerail.store import fleet, queues
from rerail.store.calls import Op, together
from rerail.store.queues import Counters
from rerail.store.store import Store


class Readings:
    def __init__(self) -> None:
        self.counters: dict[str, Counters] = {}
        """By queue. They keep their last values through an outage, since a drop would read as a reset."""
        self.queues: list[QueueInfo] = []
        """Only on the leader."""
        self.leader = False
        self.complete = False
        """Whether every read worked."""

    def forget_gauges(self) -> None:
        self.queues, self.leader, self.complete = [], False, False

    def refresh(self, store: Store, pool: str, own_queues: Iterable[str]) -> Op[None]:
        # A leader counts in queues that its pool doesn't serve, so all of them are read.
        names = sorted({*own_queues, *(yield from fleet.queue_names(store))})
        self.leader = (yield from fleet.leader(store)) == pool
        counted = yield from together(queues.counters(store, name, pool) for name in names)
        described = yield from together(queues.describe(store, name) for name in names if self.leader)
        self.counters |= {name: each for name, each in zip(names, counted, strict=True) if isinstance(each, Counters)}
        self.queues = [each for each in described if isinstance(each, QueueInfo)]
        self.complete = not any(isinstance(each, RerailError) for each in [*counted, *described])
