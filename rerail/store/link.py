"""The way to Redis: one server, a Sentinel service or a Cluster.

redis-py's own clients aren't used. They keep writing to a demoted primary, let one dead Cluster node fail the calls
to the others, and can hand a reply to the wrong caller after a signal handler has raised.
"""

import asyncio
import time
from dataclasses import replace
from typing import Any, TypeVar

from hiredis import ReplyError

from rerail.errors import RedisRefused, RerailError
from rerail.store import pipelines
from rerail.store.batch import Batch, Parcel, fail
from rerail.store.calls import Call, Op, Pause
from rerail.store.channel import Channel
from rerail.store.cluster import Cluster
from rerail.store.connection import Connection, Pool, pack
from rerail.store.delivery import Delivery, Routes
from rerail.store.topology import Sentinels, Topology
from rerail.store.url import parse_url

T = TypeVar("T")


class Link:
    """Connects lazily. Safe in threads, in event loops, after a fork, and when an exception lands in mid-command.

    `timeout` bounds each connect and each read. `patience` is how long a call is sent again through trouble that may
    pass, before it raises RedisUnavailable. `password` wins over one in the URL.
    """

    def __init__(
        self,
        url: str,
        password: str | None = None,
        *,
        wait_for_replica: bool = True,
        timeout: float = 2.0,
        patience: float = 5.0,
    ) -> None:
        address = parse_url(url)
        login = replace(address.login, password=password or address.login.password)
        self.where = str(address)
        self.clustered = address.kind == "cluster"
        self._pool = Pool(login, address.db, address.tls, timeout)
        self._only = None if address.kind in ("sentinel", "cluster") else address.nodes[0]
        self._idle = self._pool.idle[self._only] if self._only else []
        self._waits = wait_for_replica and not self._only
        discovered = Cluster if self.clustered else Sentinels
        self._topology = Topology(address) if self._only else discovered(address, login, timeout)
        self._delivery = Delivery(self._topology, self._pool, patience)

    def call(self, call: Call) -> Any:
        # The hot path: one server, and an idle connection to it. Everything else is left to the delivery.
        try:
            connection = self._idle.pop()
        except IndexError:
            return _raising(self.call_many([call])[0])
        try:
            connection.send(pack(call.command))
            outcome = connection.receive()
        except OSError as error:
            outcome = connection.blame(error)
        else:
            self._idle.append(connection)
            if type(outcome) is not ReplyError:
                return outcome
        parcel = Parcel(call, False)
        parcel.node, parcel.outcome = self._only, outcome
        return _raising(self._deliver([parcel])[0])

    def call_many(self, calls: list[Call]) -> list[Any]:
        """Pipelined. A RerailError stands in place of each reply that failed."""
        return self._deliver(self._wrap(calls))

    async def acall(self, call: Call) -> Any:
        return _raising((await self.acall_many([call]))[0])

    async def acall_many(self, calls: list[Call]) -> list[Any]:
        parcels = self._wrap(calls)
        for step in self._delivery.deliver(parcels):
            if isinstance(step, dict):
                for done in [pipelines.submit(self._pool, node, routed) for node, routed in step.items()]:
                    await done
            elif isinstance(step, Pause):
                await asyncio.sleep(step.seconds)
            else:
                await pipelines.refresh(step)
        return [parcel.outcome for parcel in parcels]

    def run(self, op: Op[T]) -> T:
        try:
            request = next(op)
            while True:
                try:
                    if isinstance(request, Call):
                        reply = self.call(request)
                    elif isinstance(request, list):
                        reply = self.call_many(request)
                    else:
                        time.sleep(request.seconds)
                        reply = None
                except RerailError as error:
                    request = op.throw(error)
                else:
                    request = op.send(reply)
        except StopIteration as end:
            result: T = end.value
            return result

    async def arun(self, op: Op[T]) -> T:
        try:
            request = next(op)
            while True:
                try:
                    if isinstance(request, Call):
                        reply = await self.acall(request)
                    elif isinstance(request, list):
                        reply = await self.acall_many(request)
                    else:
                        await asyncio.sleep(request.seconds)
                        reply = None
                except RerailError as error:
                    request = op.throw(error)
                else:
                    request = op.send(reply)
        except StopIteration as end:
            result: T = end.value
            return result

    def info(self) -> list[dict[str, str]]:
        """INFO of each primary that answers. Raises if none does."""
        self._topology.refresh()
        replies = self.call_many([Call(key, ("INFO",)) for key in self._topology.key_for_each_primary()])
        answers = [reply.decode(errors="replace") for reply in replies if isinstance(reply, bytes)]
        if not answers:
            raise replies[0]
        return [dict(line.split(":", 1) for line in answer.splitlines() if ":" in line) for answer in answers]

    def channel(self, key: bytes) -> Channel:
        """A connection of its own to this key's primary."""
        return Channel(key, self._topology, self._pool, self._delivery)

    def close(self) -> None:
        """Close the idle connections. A later call opens new ones."""
        self._pool.close()
        self._topology.close()

    def _wrap(self, calls: list[Call]) -> list[Parcel]:
        return [Parcel(call, call.durable and self._waits) for call in calls]

    def _deliver(self, parcels: list[Parcel]) -> list[Any]:
        for step in self._delivery.deliver(parcels):
            if isinstance(step, dict):
                self._exchange(step)
            elif isinstance(step, Pause):
                time.sleep(step.seconds)
            else:
                step.refresh()
        return [parcel.outcome for parcel in parcels]

    def _exchange(self, routes: Routes) -> None:
        """Write to every primary before reading from any, so that they work at the same time."""
        pool, sent = self._pool, []
        for node, parcels in routes.items():
            batch = Batch(node, parcels, pool.timeout)
            connection: Connection | None = None
            try:
                connection = pool.take(node) or pool.open(node)
                connection.send(batch.data)
            except OSError as error:
                fail(parcels, connection.blame(error) if connection else error)
            except RedisRefused as error:
                fail(parcels, error)
            else:
                sent.append((node, batch, connection))
        for node, batch, connection in sent:
            try:
                batch.answered([connection.receive() for _ in range(batch.count)])
            except OSError as error:
                fail(routes[node], connection.blame(error))
            else:
                pool.give_back(node, connection)


def _raising(outcome: Any) -> Any:
    if isinstance(outcome, RerailError):
        # A copy, as the calls of a batch share one error, and each raise would lengthen its traceback.
        raise type(outcome)(*outcome.args)
    return outcome
