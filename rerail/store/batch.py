"""The bytes that carry some calls to one primary, and how its replies are shared out among them."""

from typing import Any

from rerail.errors import RedisUnavailable
from rerail.store.calls import Call
from rerail.store.connection import pack, pack_bulky
from rerail.store.url import Node

ASK_FOR_REPLICAS = pack(("INFO", "replication"))


class Unconfirmed(RedisUnavailable):
    """The primary has the write, and too few replicas said that they have."""


class UnlistedReplica(Unconfirmed):
    """The primary has a replica that the topology didn't list, so nobody waited for it."""


class Parcel:
    """A call on its way."""

    __slots__ = ("call", "data", "durable", "node", "outcome", "replicas", "with_source")

    def __init__(self, call: Call, durable: bool) -> None:
        self.call = call
        self.data: bytes = pack_bulky(call.command) if call.bulky else pack(call.command)
        self.durable = durable
        self.replicas = 0
        self.with_source = False
        self.node: Node | None = None
        self.outcome: Any = None
        """The reply, or an exception."""


class Batch:
    def __init__(self, node: Node, parcels: list[Parcel], timeout: float) -> None:
        self._node = node
        self._parcels = parcels
        self._durable = [parcel for parcel in parcels if parcel.durable]
        loaded: set[bytes] = set()
        commands = []
        for parcel in parcels:
            script = parcel.call.script
            if parcel.with_source and script and script.sha not in loaded:
                loaded.add(script.sha)
                commands.append(pack(("EVAL", script.source, *parcel.call.command[2:])))
            else:
                commands.append(parcel.data)
        self._replicas = max(parcel.replicas for parcel in self._durable) if self._durable else 0
        if self._replicas:
            commands.append(pack(("WAIT", self._replicas, max(1, int(timeout * 500)))))
        elif self._durable:
            commands.append(ASK_FOR_REPLICAS)
        self.data = b"".join(commands)
        self.count = len(commands)

    def answered(self, replies: list[Any]) -> None:
        for parcel, reply in zip(self._parcels, replies, strict=False):
            parcel.outcome = reply
        if self._durable and (doubt := self._doubt(replies[-1])):
            for parcel in self._durable:
                if not isinstance(parcel.outcome, Exception):
                    parcel.outcome = doubt

    def _doubt(self, reply: Any) -> Exception | None:
        if isinstance(reply, Exception):
            return reply
        if not self._replicas:
            return UnlistedReplica(self._shortfall(0)) if b"state=online" in reply else None
        return Unconfirmed(self._shortfall(reply)) if reply < self._replicas else None

    def _shortfall(self, confirmed: int) -> str:
        return f"{'Not every' if confirmed else 'No'} replica of Redis at {self._node} confirmed the write."


def fail(parcels: list[Parcel], failure: Exception) -> None:
    # Without its traceback, which would tie the connection and the payloads into a cycle.
    failure = failure.with_traceback(None)
    for parcel in parcels:
        parcel.outcome = failure
