"""When `rerail run --burst` is done."""

from rerail.errors import RerailError
from rerail.info import State
from rerail.logs import log
from rerail.overview import QueueInfo
from rerail.store import queues
from rerail.store.calls import all_of
from rerail.store.store import Store

HORIZON = 5.0
_LOOK_EVERY = 0.05
_LEFT = (State.SCHEDULED, State.WAITING, State.RETRYING, State.DEAD)


def is_quiet(queue: QueueInfo) -> bool:
    soon = queue.due_in is not None and queue.due_in <= HORIZON and not queue.paused
    return not (queue.counts[State.RUNNING] or queue.counts[State.WAITING] > queue.parked or soon)


class Burst:
    def __init__(self, store: Store, names: list[str]) -> None:
        self._store, self._names = store, names
        self._look_at = 0.0
        self._last: list[dict[State, int]] | None = None

    def is_done(self, now: float) -> bool:
        """Queues are read one by one while jobs may enqueue into others, so it takes two like readings."""
        if now < self._look_at:
            return False
        self._look_at, last, self._last = now + _LOOK_EVERY, self._last, None
        try:
            found = self._store.link.run(all_of([queues.describe(self._store, name) for name in self._names]))
        except RerailError:
            return False
        if all(map(is_quiet, found)):
            self._last = [queue.counts for queue in found]
        if self._last is None or self._last != last:
            return False
        left = {state.value: sum(queue.counts[state] for queue in found) for state in _LEFT}
        log.info(f"burst done: nothing is running or due within {HORIZON:g} s", **left)
        return True
