"""The slot map of a Redis Cluster, kept so that a sick primary costs the calls to the others nothing."""

from binascii import crc_hqx
from contextlib import suppress
from itertools import count
from time import monotonic
from typing import Any

from rerail.errors import RedisRefused, RedisUnavailable, RerailError
from rerail.store.connection import Pool, pack
from rerail.store.failures import explain
from rerail.store.topology import DISCOVERY_TIMEOUT, Topology, to_back
from rerail.store.url import Login, Node, RedisAddress

SLOTS = 16384
REFRESH_GAP = 0.1
# Calls to a node that went silent fail at once. A short probe ends that as soon as the node is back, and for a node
# so much further away than the others that it misses every probe, it ends by itself.
SHUN_FOR = 30.0
PROBE_EVERY = 0.5
PROBE_TIMEOUT = 0.05


def slot_of(key: bytes) -> int:
    tag, closed, _ = key.partition(b"{")[2].partition(b"}")
    return crc_hqx(tag if tag and closed else key, 0) % SLOTS


class Cluster(Topology):
    def __init__(self, address: RedisAddress, login: Login, timeout: float) -> None:
        super().__init__(address)
        self._pool = Pool(login, 0, address.tls, min(timeout, DISCOVERY_TIMEOUT))
        self._known = address.nodes
        self._owners: list[Node | None] = [None] * SLOTS
        self._suspects: set[Node] = set()
        self._silent_since: dict[Node, float] = {}
        self._round_trip = 0.0
        self._refreshed_at = self._probed_at = float("-inf")

    def primary(self, key: bytes) -> Node:
        node = self._owners[slot_of(key)]
        if node is None:
            raise self._lost(f"No primary of {self._address} is known for slot {slot_of(key)}.")
        if self._shunned(node):
            raise explain(node, TimeoutError())
        return node

    def key_for_each_primary(self) -> list[bytes]:
        owners = self._owners.copy()
        keys: dict[Node | None, bytes] = {}
        wanted = len(set(owners))
        for number in count():  # Numbers below 110,000 reach every slot.
            key = b"%d" % number
            keys.setdefault(owners[slot_of(key)], key)
            if len(keys) == wanted:
                break
        return list(keys.values())

    def in_doubt(self, key: bytes) -> bool:
        node = self._owners[slot_of(key)]
        if node is None:
            return True
        return (node in self._suspects or self._shunned(node)) and monotonic() > self._refreshed_at + REFRESH_GAP

    def suspect(self, node: Node, *, silent: bool = False) -> None:
        self._suspects.add(node)
        self._known = to_back(self._known, node)
        if silent:
            self._silent_since[node] = self._probed_at = monotonic()

    def moved(self, origin: Node, redirection: str) -> bool:
        _, slot, target = redirection.split()
        host, _, port = target.rpartition(":")
        self._owners[int(slot)] = Node(host or origin.host, int(port))
        return True

    def refresh(self) -> None:
        self._refreshed_at = monotonic()
        self._probe()
        errors = []
        for node in self._known:
            try:
                if self._shunned(node):
                    raise explain(node, TimeoutError())
                asked_at = monotonic()
                (ranges,) = self._pool.ask(node, ("CLUSTER", "SLOTS"))
                self._round_trip = monotonic() - asked_at
                self._adopt(node, ranges)
            except (OSError, RerailError) as error:
                errors.append(explain(node, error))
                self.suspect(node, silent=isinstance(error, TimeoutError))
            else:
                errors.clear()
                break
        self._errors = errors

    def close(self) -> None:
        self._pool.close()

    def _adopt(self, asked: Node, ranges: Any) -> None:
        if isinstance(ranges, Exception):
            raise explain(asked, ranges)
        if not ranges:
            raise RedisUnavailable(f"Redis at {asked} knows of no slots. Is the Cluster set up?")
        owners: list[Node | None] = [None] * SLOTS
        members, replicas = [], {}
        for first, last, *servers in ranges:
            # A node that doesn't know an address leaves it out, and means the one that it was reached at.
            nodes = [Node(host.decode() if host else asked.host, port) for host, port, *_ in servers]
            owners[first : last + 1] = nodes[:1] * (last + 1 - first)
            members += nodes
            # One is enough: a Cluster promotes the replica that has most, and a manual failover lets it catch up.
            replicas[nodes[0]] = min(1, len(nodes) - 1)
        current = {*members, *self._address.nodes}
        self._known = tuple(node for node in dict.fromkeys([*self._known, *members]) if node in current)
        self._replicas, self._owners, self._suspects = replicas, owners, set()

    def _shunned(self, node: Node) -> bool:
        since = self._silent_since.get(node)
        return since is not None and monotonic() < since + SHUN_FOR

    def _probe(self) -> None:
        if monotonic() < self._probed_at + PROBE_EVERY:
            return
        self._probed_at = monotonic()
        for node in list(self._silent_since):
            if not self._shunned(node) or not self._still_silent(node):
                self._silent_since.pop(node, None)

    def _still_silent(self, node: Node) -> bool:
        with suppress(OSError, RedisRefused):
            try:
                connection = self._pool.open(node, min(PROBE_TIMEOUT + self._round_trip, self._pool.timeout))
                connection.send(pack(("PING",)))
                connection.receive()
            except TimeoutError:
                return True
        return False
