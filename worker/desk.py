"""A worker's dealings with one queue: what it holds there, and the one exchange that may be unanswered."""

import time
from collections.abc import Callable, Container

from rerail.errors import FormatTooNew, RedisUnavailable, RerailError
from rerail.events import log_events
from rerail.info import Outcome
from rerail.logs import log
from rerail.outage import Outage
from rerail.store import endings, leases
from rerail.store.calls import Op
from rerail.store.leases import Owner, Reply, Request
from rerail.store.store import Store
from rerail.worker.reports import with_error
from rerail.worker.run import Batch

RETRY_AFTER = 0.2
_FORGOTTEN = "Redis lost the record of how it ended"


class Desk:
    def __init__(self, store: Store, owner: Owner, queue: str, outage: Outage) -> None:
        self.queue = queue
        self.endings: list[bytes] = []
        self.more = False
        self.rest_until = 0.0
        self.in_doubt = False
        """The last exchange got no answer, and may have leased jobs."""
        self._store, self._owner, self._outage = store, owner, outage
        self._holding = 0
        self._unanswered: tuple[Request, int, float] | None = None

    @property
    def unsettled(self) -> bool:
        return bool(self.endings or self._unanswered)

    def exchange(self, wish: Callable[[int], Request], limit: int, running: Container[bytes]) -> Op[Batch | None]:
        """Settle the endings, and lease up to `limit` jobs. An unanswered exchange is repeated in place of that.

        Endings that take several scripts are all settled before more is leased, or they would pile up.
        """
        rest_until = self.rest_until
        while (count := endings.portion(self.endings)) < len(self.endings) and self._unanswered is None:
            yield from self._send(wish(0), count, running)
            if self.rest_until != rest_until:
                return None
        return (yield from self._send(wish(limit), count, running))

    def _send(self, wish: Request, count: int, running: Container[bytes]) -> Op[Batch | None]:
        if self._unanswered is None:
            request = wish._replace(endings=b"".join(self.endings[:count]), holding=self._holding - count)
            self._unanswered = request, count, time.monotonic()
        request, count, first_sent = self._unanswered
        self.more = self.in_doubt = False
        try:
            limited = request if request.limit == wish.limit else request._replace(limit=wish.limit)
            reply = yield from leases.exchange(self._store, self.queue, self._owner, limited)
        except FormatTooNew:
            raise
        except RerailError as error:
            self._outage.failed(error)
            self.in_doubt = isinstance(error, RedisUnavailable)
            self.rest_until = time.monotonic() + RETRY_AFTER
            return None
        self._outage.over()
        self._unanswered = None
        del self.endings[:count]
        self._holding -= count
        if reply is None:
            if count:
                log.warning("outcomes refused: the leases are gone", queue=self.queue, jobs=count)
            self.rest_until = time.monotonic() + RETRY_AFTER
            return None
        # Most of the allowance, since the job's own first line comes a little after the worker's check.
        return self._accept(reply, wish, running, first_sent + 0.8 * request.start_within)

    def _accept(self, reply: Reply, wish: Request, running: Container[bytes], start_by: float) -> Batch | None:
        self.more = reply.more
        self._holding += len(reply.uids)
        if reply.events:
            log_events(self.queue, reply.events)
        if reply.strays:
            self._give_up_strays(reply.strays, running)
        uids = reply.uids
        if len(uids) > wish.limit:  # leased by an earlier try, when there was room
            self.endings += endings.handed_back(reply.leased, uids[wish.limit :])
            uids = uids[: wish.limit]
        return (
            Batch(wish.number, self.queue, reply.leased, uids, reply.records, reply.notes, start_by) if uids else None
        )

    def _give_up_strays(self, leased: list[tuple[bytes, float]], running: Container[bytes]) -> None:
        ended, now = set(map(endings.lease_of, self.endings)), time.monotonic()
        for uid, at in leased:
            if uid not in running and (uid, at) not in ended:
                report = with_error({"outcome": Outcome.INTERRUPTED}, _FORGOTTEN)
                self.endings.append(endings.reported(uid, at, report, now, now))
                self._holding += 1
