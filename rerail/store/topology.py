"""Which server is the primary for a key: the one in the URL, or the one that the Sentinels name."""

from collections.abc import Iterable
from time import monotonic
from typing import Any

from rerail.errors import RedisRefused, RedisUnavailable, RerailError
from rerail.store.connection import Pool
from rerail.store.failures import explain
from rerail.store.url import Login, Node, RedisAddress

DISCOVERY_TIMEOUT = 0.5
SENTINEL_CHECK_EVERY = 0.5
FAILOVER_SHOWS_WITHIN = 3.0
SENTINELS_NOTICE_WITHIN = 30.0


class Topology:
    """One server. Only `refresh` does I/O, here and in the subclasses, and threads may race in any method."""

    def __init__(self, address: RedisAddress) -> None:
        self._address = address
        self._primary: Node | None = address.nodes[0]
        self._errors: list[RerailError] = []
        self._replicas: dict[Node, int] = {}

    def primary(self, key: bytes) -> Node:
        """Raises a RerailError if there is none worth trying."""
        if self._primary is None:
            raise self._lost(f"No Sentinel of {self._address} named the primary.")
        return self._primary

    def key_for_each_primary(self) -> list[bytes]:
        return [b""]

    def replicas_to_wait_for(self, node: Node) -> int:
        return self._replicas.get(node, 0)

    def fell_short(self) -> None:
        """Fewer replicas than that confirmed a write."""

    def in_doubt(self, key: bytes) -> bool:
        """Whether to `refresh` before sending to this key's primary."""
        return False

    def refresh(self) -> None:
        """Look for the primaries. If nobody answers, the last answer stands."""

    def suspect(self, node: Node, *, silent: bool = False) -> None:
        """The node failed a call; if `silent`, by not answering."""

    def moved(self, origin: Node, redirection: str) -> bool:
        """Take note of a MOVED reply, if this is a Cluster."""
        return False

    def close(self) -> None:
        pass

    def _lost(self, what: str) -> RerailError:
        # A refusal tells more than silence does, and waiting won't cure it.
        errors = sorted(self._errors, key=lambda error: isinstance(error, RedisUnavailable))
        return type(errors[0])(f"{what} {errors[0]}") if errors else RedisUnavailable(what)


class Sentinels(Topology):
    """Asks again twice a second, since a demoted primary goes on taking writes for some ten seconds."""

    def __init__(self, address: RedisAddress, login: Login, timeout: float) -> None:
        super().__init__(address)
        self._primary = None
        self._sentinels = address.nodes
        self._redis_login = login
        self._pool = Pool(address.sentinel_login, 0, address.tls, min(timeout, DISCOVERY_TIMEOUT))
        self._suspected = False
        self._trusted_until = 0.0
        self._short_since = float("-inf")

    def replicas_to_wait_for(self, node: Node) -> int:
        """All that work, since in a manual failover the others go on confirming writes that the promoted one lacks.

        If one is missing and no failover follows, it is merely sick, and any one will do until it is listed as down.
        """
        listed = super().replicas_to_wait_for(node)
        merely_sick = FAILOVER_SHOWS_WITHIN < monotonic() - self._short_since < SENTINELS_NOTICE_WITHIN
        return min(listed, 1) if merely_sick else listed

    def fell_short(self) -> None:
        if monotonic() - self._short_since > SENTINELS_NOTICE_WITHIN:
            self._short_since = monotonic()

    def in_doubt(self, key: bytes) -> bool:
        return self._primary is None or self._suspected or monotonic() > self._trusted_until

    def suspect(self, node: Node, *, silent: bool = False) -> None:
        self._suspected |= node == self._primary

    def refresh(self) -> None:
        began, suspected, self._suspected = monotonic(), self._suspected, False
        self._trusted_until = began + SENTINEL_CHECK_EVERY
        errors = []
        for sentinel in self._sentinels:
            try:
                primary, replicas = self._ask(sentinel)
            except (OSError, RerailError) as error:
                errors.append(explain(sentinel, error))
                self._sentinels = to_back(self._sentinels, sentinel)
                continue
            if suspected and primary == self._primary:
                # This Sentinel may be cut off from the others, so the next one gets a turn.
                self._sentinels = to_back(self._sentinels, sentinel)
            if primary != self._primary:
                self._short_since = float("-inf")
            self._replicas, self._primary = {primary: replicas}, primary
            return
        # Silent Sentinels mustn't use up the time of callers whose primary is well.
        self._trusted_until += 10 * (monotonic() - began)
        self._errors = errors

    def close(self) -> None:
        self._pool.close()

    def _ask(self, sentinel: Node) -> tuple[Node, int]:
        service = self._address.service
        questions = ("SENTINEL", "GET-MASTER-ADDR-BY-NAME", service), ("SENTINEL", "REPLICAS", service)
        named, replicas = self._pool.ask(sentinel, *questions)
        if str(named).startswith("NOAUTH") and self._pool.login == Login() != self._redis_login:
            self._pool.login = self._redis_login
            self._pool.close()
            return self._ask(sentinel)
        if named is None:
            raise RedisRefused(f"The Sentinel at {sentinel} watches no service named {service!r}. Check the URL.")
        for reply in (named, replicas):
            if isinstance(reply, Exception):
                raise explain(sentinel, reply)
        primary = Node(named[0].decode(), int(named[1]))
        return primary, sum(_follows(primary, replica) for replica in replicas)


def _follows(primary: Node, description: list[Any]) -> bool:
    """Sentinels also list a former primary as a replica, though it is dead or hasn't been told yet."""
    replica = dict(zip(description[::2], description[1::2], strict=True))
    working = replica[b"master-link-status"] == b"ok" and b"s_down" not in replica[b"flags"]
    return working and Node(replica[b"ip"].decode(), int(replica[b"port"])) != primary


def to_back(nodes: Iterable[Node], last: Node) -> tuple[Node, ...]:
    return tuple(sorted(nodes, key=last.__eq__))
