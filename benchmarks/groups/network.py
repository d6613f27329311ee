"""Redis with an append-only file, behind a delay, under Sentinel, and as a Cluster."""

from collections.abc import Callable
from dataclasses import replace
from urllib.parse import urlsplit

from redis import Redis

from benchmarks.contenders import BULLMQ, DRAMATIQ, HUEY, RERAIL, Contender
from benchmarks.probes import drain, enqueue
from benchmarks.table import Figures, Measurement, Row, beats
from benchmarks.trial import Stage
from tests.support.proxy import Proxy
from tests.support.servers import ClusterSet, SentinelSet, Server


def _drain_and_enqueue(stage: Stage, share: float, sends: int) -> Figures:
    return drain(stage, share=share, most=60_000) | enqueue(stage, most=sends)


def append_only(stage: Stage) -> Figures:
    with Server("--save", "", "--appendonly", "yes") as server, Redis.from_url(server.url) as redis:
        return _drain_and_enqueue(replace(stage, url=server.url, redis=redis), 0.6, sends=12_000)


def delayed(stage: Stage) -> Figures:
    with Proxy(urlsplit(stage.url).port) as proxy:
        proxy.delay = 0.001
        # Without a bulk call, each job that is to be drained costs a round trip to enqueue.
        share = 0.2 if stage.who in (DRAMATIQ, HUEY) else 0.6
        return _drain_and_enqueue(replace(stage, url=proxy.url), share, sends=500)


def sentinel(stage: Stage) -> Figures:
    with SentinelSet(down_after=30) as servers, Redis.from_url(servers.primary.url) as redis:
        return _drain_and_enqueue(replace(stage, url=servers.url, redis=redis), 0.6, sends=6_000)


def cluster(stage: Stage) -> Figures:
    with ClusterSet(node_timeout=30) as servers, Redis.from_url(servers.primaries[0].url) as redis:
        return _drain_and_enqueue(replace(stage, url=servers.url, redis=redis), 0.6, sends=12_000)


def _on(run: Callable[[Stage], Figures], title: str, *peers: Contender) -> Measurement:
    targets = (beats(1, peers, "the best peer"),)
    rows = (
        Row("drain", f"{title}: drain", "jobs/s", targets),
        Row("enqueue", f"{title}: enqueue one at a time", "jobs/s", targets),
    )
    return Measurement(run.__name__, run, rows, (RERAIL, *peers))


MEASUREMENTS = (
    _on(append_only, "Append-only file", BULLMQ, DRAMATIQ, HUEY),
    _on(delayed, "1 ms of network delay", BULLMQ, DRAMATIQ, HUEY),
    _on(sentinel, "Sentinel", BULLMQ, DRAMATIQ),
    _on(cluster, "Cluster", BULLMQ),
)
