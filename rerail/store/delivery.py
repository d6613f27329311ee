"""Where calls go, which are sent again and when, and when to give up. Sync and async callers share these decisions.

There is no I/O here: `deliver` yields the steps, and the link takes them.
"""

from collections.abc import Iterator
from random import random
from time import monotonic

from rerail.errors import RedisRefused, RedisUnavailable, RerailError
from rerail.store.batch import Parcel, Unconfirmed, UnlistedReplica
from rerail.store.calls import Pause
from rerail.store.connection import Pool, Stale
from rerail.store.failures import explain
from rerail.store.topology import Topology
from rerail.store.url import Node

FIRST_PAUSE = 0.02
LONGEST_PAUSE = 0.25
MOST_DETOURS = 5
UNCERTAIN = "What was sent may or may not exist in Redis; sending it again is safe."

Routes = dict[Node, list[Parcel]]
Step = Routes | Pause | Topology
"""Send these and set their outcomes; sleep; or refresh the topology."""


class Delivery:
    def __init__(self, topology: Topology, pool: Pool, patience: float) -> None:
        self._topology = topology
        self._pool = pool
        self._patience = patience

    def deliver(self, parcels: list[Parcel]) -> Iterator[Step]:
        """Ends with a reply or a RerailError in each parcel. One that has a node has had its first try."""
        deadline = monotonic() + self._patience
        pause, detours = FIRST_PAUSE, 0
        if parcels and parcels[0].node is None:
            yield from self._send(parcels)
        elif parcels and isinstance(parcels[0].outcome, TimeoutError):
            deadline -= self._pool.timeout
        while failed := [parcel for parcel in parcels if isinstance(parcel.outcome, Exception)]:
            at_once = [parcel for parcel in failed if self._judge(parcel)]
            if at_once and detours < MOST_DETOURS:
                detours += 1
                yield from self._send(at_once)
                continue
            parcels = [parcel for parcel in failed if isinstance(parcel.outcome, RedisUnavailable)]
            left = deadline - monotonic()
            if not parcels or left <= 0:
                break
            yield Pause(min(left, pause * (1 + random()) / 2))
            pause, detours = min(2 * pause, LONGEST_PAUSE), 0
            yield from self._send(parcels)
        for parcel in failed:
            if parcel.call.durable and isinstance(parcel.outcome, RedisUnavailable):
                parcel.outcome = RedisUnavailable(f"{parcel.outcome} {UNCERTAIN}")

    def report(self, node: Node, failure: Exception) -> RerailError:
        """Learn from a failure at a node, and put it in the caller's terms."""
        error = explain(node, failure)
        if isinstance(failure, OSError):
            self._pool.drop(node)  # Its other connections are likely to be as dead, and would each cost a try.
        if isinstance(error, Unconfirmed):
            self._topology.fell_short()
        if isinstance(error, RedisUnavailable):
            self._topology.suspect(node, silent=isinstance(failure, TimeoutError))
        return error

    def _send(self, parcels: list[Parcel]) -> Iterator[Step]:
        topology = self._topology
        for parcel in parcels:
            if topology.in_doubt(parcel.call.key):
                yield topology
                break
        routes: Routes = {}
        for parcel in parcels:
            try:
                node = topology.primary(parcel.call.key)
            except RerailError as error:
                parcel.node, parcel.outcome = None, error.with_traceback(None)
                continue
            if parcel.durable:
                unlisted = node == parcel.node and isinstance(parcel.outcome, UnlistedReplica)
                parcel.replicas = topology.replicas_to_wait_for(node) or int(unlisted)
            parcel.node = node
            routes.setdefault(node, []).append(parcel)
        if routes:
            yield routes

    def _judge(self, parcel: Parcel) -> bool:
        """Turn the outcome into a RerailError. True for a detour: a failure that the very next try will cure."""
        node, failure = parcel.node, parcel.outcome
        if node is None:
            return False
        if isinstance(failure, UnlistedReplica):
            return True
        code = str(failure).partition(" ")[0]
        if code == "NOSCRIPT":
            parcel.with_source, parcel.outcome = True, explain(node, failure)
            return True
        if code == "MOVED":
            followed = self._topology.moved(node, str(failure))
            advice = RedisRefused(f"Redis at {node} is part of a Cluster. Start its URL with redis+cluster://.")
            parcel.outcome = explain(node, failure) if followed else advice
            return followed
        parcel.outcome = self.report(node, failure)
        return isinstance(failure, Stale)
