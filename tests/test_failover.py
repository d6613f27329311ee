"""Producers, workers and the scheduler follow a new primary unaided, and no accepted job is lost."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial

import pytest

from rerail.errors import RedisUnavailable
from tests.support.project import Project
from tests.support.servers import ClusterSet, SentinelSet, eventually
from tests.support.waiting import wait_state

APP = """
@app.task
def record(n):
    note("ran", n=n)

@app.task
def slow():
    note("slow")
    hold("go")
"""
PREFIX = b"rerail:{default}:"


@contextmanager
def producing(task):
    """Enqueue all along, as the docs advise. Every other job is delayed, and so needs the scheduler."""
    stop, accepted = threading.Event(), []

    def produce():
        while not stop.wait(0.005):
            n = len(accepted)
            prepared = task.using(delay=0.02 * (n % 2)).prepare(n)
            while len(accepted) == n and not stop.is_set():
                with suppress(RedisUnavailable):
                    accepted.append(prepared.enqueue())

    with ThreadPoolExecutor(1) as thread:
        producer = thread.submit(produce)
        try:
            yield accepted
        finally:
            stop.set()
            producer.result()


def survive(project, fail_over):
    m = project.write(APP)
    pool = project.start(workers=2)
    slow = m.slow.enqueue()
    project.wait_notes("slow")
    with producing(m.record) as accepted:
        project.wait_notes("ran", 20)
        fail_over()
        project.wait_notes("ran", len(accepted) + 50, timeout=40)
    project.flag("go")

    for job in [slow, *accepted]:
        info = wait_state(job, "succeeded", timeout=30)
        assert [attempt.outcome for attempt in info.attempts].count("succeeded") == 1
    assert {note["n"] for note in project.notes("ran")} >= set(range(len(accepted)))
    assert len(project.notes("slow")) == 1
    assert pool.stop() == 0
    assert len(pool.log.splitlines()) < 100


def promoted(server):
    eventually(lambda: server.info("role") == "master", timeout=45)


@pytest.mark.parametrize("fault", ["kill, with the first Sentinel down", "freeze", "demote"])
def test_pool_and_producer_follow_a_sentinel_failover(fault, tmp_path):
    with SentinelSet(down_after=2) as servers, closing(Project(tmp_path, servers.url)) as project:
        old, new = servers.servers

        def fail_over():
            if "Sentinel" in fault:
                servers.sentinels[0].kill()
            {"freeze": old.freeze, "demote": servers.fail_over}.get(fault, old.kill)()
            promoted(new)

        survive(project, fail_over)


@pytest.mark.parametrize("fault", ["kill", "freeze", "demote"])
def test_pool_and_producer_follow_a_cluster_failover(fault, tmp_path):
    with ClusterSet(replicas=True) as cluster, closing(Project(tmp_path, cluster.url)) as project:
        old = cluster.owner(PREFIX)
        new = cluster.replica_of(old)

        def fail_over():
            new.ask("CLUSTER", "FAILOVER") if fault == "demote" else getattr(old, fault)()
            promoted(new)

        survive(project, fail_over)


def test_job_or_change_that_no_replica_confirmed_raises_and_is_safe_to_send_again(tmp_path):
    with ClusterSet(replicas=True) as cluster, closing(Project(tmp_path, cluster.url)) as project:
        hasty, m = project.write(APP), project.write(APP)
        hasty.app.settings = replace(m.app.settings, wait_for_replica=False)
        cancelled, deleted = m.app.enqueue_many(m.record.prepare(0) for _ in range(2))
        replica = cluster.replica_of(cluster.owner(PREFIX))
        replica.freeze()
        prepared, unconfirmed = m.record.prepare(1), hasty.record.prepare(2)
        unconfirmed.enqueue()
        writes = [prepared.enqueue, cancelled.cancel, deleted.delete, partial(m.app.pause, "default")]
        writes.append(partial(m.app.enqueue_many, [unconfirmed]))  # on another connection, which finds it stored
        with ThreadPoolExecutor(len(writes)) as threads:
            for write in list(map(threads.submit, writes)):
                with pytest.raises(RedisUnavailable, match="may or may not exist"):
                    write.result()
        replica.thaw()
        assert prepared.enqueue().id == prepared.id
        cancelled.cancel()
        counts = m.app.stats()["default"]
        assert (counts["waiting"], counts["cancelled"]) == (2, 1)
