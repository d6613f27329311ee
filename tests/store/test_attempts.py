"""What becomes of a job when an attempt ends."""

from itertools import pairwise

import pytest

from rerail import Retry
from tests.store.rig import FAILED, on_every_topology
from tests.support.history import outcomes

pytestmark = on_every_topology

MISUNDERSTOOD = {
    "outcome": "deferred",
    "misunderstood": "unknown_task",
    "error": "No such task",
    "kind": "No such task",
}


def waits(job):
    return [(each.retry_at - each.finished_at).total_seconds() for each in job.info().attempts if each.retry_at]


def test_waits_double_up_to_the_cap_and_no_retry_comes_early(rig):
    job, worker = rig.task(retry=Retry(8, base_delay=1, max_delay=30, jitter=0)).enqueue(), rig.worker()
    for wait in (1, 2, 4, 8, 16, 30, 30):
        assert worker.work(FAILED) == [job.id]
        rig.wait(wait - 0.001)
        assert worker.lease() == []
        rig.wait(0.002)
    worker.work(FAILED)
    assert waits(job) == [1, 2, 4, 8, 16, 30, 30]
    assert (job.info().reason, outcomes(job)) == ("exhausted", ["failed"] * 8)


def test_one_allowed_attempt_makes_one(rig):
    job = rig.task(retry=Retry(max_attempts=1)).enqueue()
    rig.worker().work(FAILED)
    assert (job.info().state, outcomes(job)) == ("dead", ["failed"])


def test_waits_stay_finite_and_spread_after_a_thousand_failures(rig):
    job, worker = rig.task(retry=Retry(max_attempts=10**9, max_delay=100)).enqueue(), rig.worker()
    for _ in range(1100):
        assert worker.work(FAILED) == [job.id]
        rig.wait(100)
    assert [each.number for each in job.info().attempts] == [*range(1, 11), *range(1061, 1101)]
    latest = waits(job)[10:]
    assert 50 <= min(latest) < 70 < 80 < max(latest) <= 100


def test_jobs_that_fail_together_come_back_apart(rig):
    task = rig.task(retry=Retry(base_delay=100))
    jobs = rig.app.enqueue_many(task.prepare() for _ in range(100))
    rig.worker().work(FAILED, limit=100)
    spread = sorted(waits(job)[0] for job in jobs)
    assert max(after - before for before, after in pairwise([50, *spread, 100])) < 15


def test_deploy_changes_the_policy_of_queued_jobs_but_not_their_overrides(rig):
    task = rig.task(retry=Retry(max_attempts=5))
    plain, own = task.enqueue(), task.using(retry=Retry(max_attempts=5)).enqueue()
    rig.task("renamed", aliases=[rig.app.definitions.pop("work").name], retry=Retry(max_attempts=1))
    rig.worker().work(FAILED, limit=2)
    assert (plain.info().state, own.info().state) == ("dead", "retrying")
    assert rig.counters().attempts == {("renamed", "failed"): 2}


def test_job_that_nobody_understands_waits_for_a_day_and_spends_nothing(rig):
    job, worker = rig.app.task_named("unknown").using(retry=Retry(max_attempts=1)).enqueue(), rig.worker()
    for _ in range(24):
        assert worker.work(MISUNDERSTOOD) == [job.id]
        assert [(group.state, group.count) for group in rig.admin.failures()] == [("scheduled", 1)]
        rig.wait(3600)
    worker.work(MISUNDERSTOOD)
    assert (job.info().state, job.info().reason) == ("dead", "unknown_task")
    assert rig.counters().dead == {("", "unknown_task"): 1}


def test_batch_that_is_handed_back_keeps_its_order_and_its_place(rig):
    task, worker = rig.task(), rig.worker()
    jobs = [task.enqueue() for _ in range(5)]
    worker.exchange([worker.ending(lease, {}) for lease in reversed(worker.lease(3))])
    assert worker.lease_ids() == [job.id for job in jobs]
    assert outcomes(jobs[0]) == []


def test_time_that_redis_was_away_counts_against_no_lease(rig):
    job, worker = rig.task().enqueue(), rig.worker(lease_timeout=1)
    [lease] = worker.lease()
    rig.store.advance(3600)
    assert rig.reclaim() == []
    worker.end(lease)
    assert outcomes(job) == ["succeeded"]


def test_owner_that_is_being_reclaimed_is_not_revived_by_a_late_heartbeat(rig):
    task, worker = rig.task(), rig.worker(lease_timeout=0.5)
    rig.app.enqueue_many(task.prepare() for _ in range(300))
    worker.lease(300)
    rig.store.advance(0.5)
    assert rig.store.link.call(rig.store.call("reclaim", rig.queue, "leader"))
    name = worker.owner.name
    assert rig.heartbeat(new=[name], known=[name]).gone == [name]
    rig.reclaim()
    assert rig.counts() == {"retrying": 300}


def test_leases_that_a_worker_has_forgotten_are_shown_to_it(rig):
    rig.task().enqueue()
    worker = rig.worker()
    [lease] = worker.lease()
    worker.held.clear()
    worker.exchange()
    assert worker.reply.strays == [(lease.uid, lease.leased)]


@pytest.mark.parametrize("record", [b"", b"short", b"\xff" * 40, b"\0" * 8 + b"\x05a\tb\tc"], ids=len)
def test_corrupt_record_can_be_leased_dead_lettered_and_listed(rig, store_server, record):
    job = rig.task(max_running=5).enqueue()
    store_server.ask("HSET", rig.store.prefix(rig.queue) + b"jobs", job.id[-24:], record)
    assert rig.worker().work(FAILED | {"dead": "unreadable"}) == [job.id]
    assert [(info.id, info.reason) for info in rig.app.jobs("dead")] == [(job.id, "unreadable")]
    assert [group.count for group in rig.admin.failures()] == [1]


@pytest.mark.parametrize("options", [{}, {"priority": 1}])
@pytest.mark.parametrize("report", [None, FAILED, {}], ids=["succeeded", "failed", "handed back"])
def test_ending_that_a_supervisor_owes_twice_counts_once(rig, options, report):
    """It took back a batch while Redis was away, and then found the same endings in the dead worker's journal."""
    job, worker = rig.task().using(**options).enqueue(), rig.worker()
    ending = worker.ending(worker.lease()[0], report)
    worker.settle(ending, ending)
    assert len(outcomes(job)) == rig.counters().attempts.total() == (report != {})
    assert sum(rig.counts().values()) == 1
