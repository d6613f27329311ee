"""The core of the store, in real time and with the scripts as they ship. Between them the tours run every script."""

from datetime import UTC, datetime
from select import select

from rerail import Circuit, Rate, Retry
from rerail.info import Outcome
from rerail.overview import Filter, PoolInfo
from rerail.store import fleet, leases, upkeep
from tests.store.rig import FAILED
from tests.support.history import outcomes
from tests.support.servers import eventually

SOON = Retry(max_attempts=2, base_delay=0.01, jitter=0)


def _leased(rig, worker):
    return eventually(lambda: rig.promote() and worker.lease())[0]


def batch_runs_once_and_keeps_its_results(rig):
    task, worker = rig.task(), rig.worker()
    jobs = [task.enqueue(0), *rig.app.enqueue_many(task.prepare(n) for n in (1, 2))]
    assert rig.counts() == {"waiting": 3}
    leased = worker.lease(10)
    assert [lease.id for lease in leased] == [job.id for job in jobs]
    assert rig.counts() == {"running": 3}
    assert worker.exchange([worker.ending(each, None, rig.app.codec.encode(each.id)) for each in leased], 10) == []
    assert [job.result(0) for job in jobs] == [job.id for job in jobs]
    assert [outcomes(job) for job in jobs] == [["succeeded"]] * 3
    assert rig.counters().attempts == {("work", "succeeded"): 3}
    assert sum(minute.succeeded for minute in rig.admin.last_day(rig.queue)) == 3
    assert [job.args for job in rig.app.jobs("succeeded", rig.queue)] == [(2,), (1,), (0,)]
    rig.trim()
    assert rig.counts() == {}


def failing_job_is_retried_then_dies_and_is_followed_up_once(rig):
    mourn = rig.task("mourn")
    job, worker = rig.task(retry=SOON, on_dead=mourn).using(delay=0.01, priority=1).enqueue(), rig.worker()
    for _ in range(2):
        worker.end(_leased(rig, worker), FAILED)
    assert (job.info().state, job.info().reason, outcomes(job)) == ("dead", "exhausted", ["failed", "failed"])
    counters = rig.counters()
    assert (counters.retries, counters.dead) == ({"work": 1}, {("work", "exhausted"): 1})
    [group] = rig.admin.failures(rig.queue)
    assert list(rig.admin.ids(Filter(failure=group.id))) == [job.id]
    assert rig.promote().outbox
    rig.run(upkeep.deliver_follow_ups(rig.store, rig.queue))
    assert not rig.promote().outbox
    assert [info.args for info in rig.app.jobs(queue=rig.queue, task="mourn")] == [(job.id,)]
    job.retry()
    assert worker.work() == [job.id]
    job.delete()
    assert rig.counts() == {"waiting": 1}


def jobs_of_a_dead_worker_are_settled_or_handed_back(rig):
    task, worker = rig.task(), rig.worker()
    jobs = [task.enqueue() for _ in range(3)]
    done, running, _ = worker.lease(3)
    worker.settle(worker.ending(done), worker.ending(running, FAILED | {"outcome": Outcome.CRASHED, "delay": 600}))
    worker.release()
    rig.run(leases.depart(rig.store, rig.queue, "gone"))
    assert [outcomes(job) for job in jobs] == [["succeeded"], ["crashed"], []]
    assert rig.counts() == {"succeeded": 1, "retrying": 1, "waiting": 1}
    assert worker.lease() is None


def job_of_a_lost_host_is_reclaimed_and_its_owner_refused(rig):
    job, worker = rig.task().using(retry=Retry(base_delay=600)).enqueue(), rig.worker(lease_timeout=0.05)
    [lease] = worker.lease()
    eventually(lambda: rig.reclaim() or outcomes(job))
    assert worker.end(lease) is None
    assert (job.info().state, outcomes(job)) == ("retrying", ["lost"])
    assert rig.heartbeat(known=[worker.owner.name]).gone == [worker.owner.name]


def cancelled_job_keeps_its_key_until_it_has_stopped(rig):
    task, worker = rig.task().using(key="one", key_ttl=0.01, expires=600), rig.worker()
    job = task.enqueue()
    [lease] = worker.lease()
    job.cancel()
    assert rig.heartbeat(known=[worker.owner.name]).cancelled == [(lease.uid, worker.owner.name)]
    assert task.enqueue() == job
    worker.end(lease, {"outcome": Outcome.CANCELLED})
    eventually(lambda: task.enqueue() != job)
    assert rig.counts() == {"cancelled": 1, "waiting": 1}


def gates_park_jobs_until_they_open(rig):
    task = rig.task(circuit=Circuit("api", failures=1, cooldown=600), rate=Rate(100), max_running=1)
    first, second, third = (task.using(group="tenant").enqueue() for _ in range(3))
    worker = rig.worker()
    assert worker.work(FAILED | {"trips": True, "delay": 600}, limit=3) == [first.id]
    assert worker.lease() == []
    assert [(each.name, each.group) for each in rig.admin.circuits() if each.queue == rig.queue] == [("api", "tenant")]
    assert rig.describe().parked == 2
    rig.admin.reset_circuit("api", rig.queue)
    assert worker.work(limit=3) == [second.id]
    rig.app.pause(rig.queue, task)
    assert worker.lease() == []
    rig.publish()
    rig.app.resume(rig.queue, task)
    assert worker.work() == [third.id]


def tick_makes_one_job(rig):
    rig.app.schedule(rig.task(), every=0.05, overlap=True)
    [schedule] = rig.app.manifest().schedules
    since = rig.run(upkeep.tick(rig.store, schedule)).since
    eventually(lambda: rig.run(upkeep.tick(rig.store, schedule, since)).since != since)
    assert rig.run(upkeep.tick(rig.store, schedule, since)).done == "nothing"
    [job] = rig.app.jobs(queue=rig.queue)
    assert rig.admin.schedules([schedule])[0].last_job_id == job.id


def one_pool_leads_until_it_resigns(rig):
    rig.app.schedule(rig.task(), "@daily")
    pool = PoolInfo("a", "host", 1, "app", "running", [rig.queue], 1, datetime.now(UTC), [], False)
    assert rig.run(fleet.announce(rig.store, pool, 60))
    rig.run(fleet.declare(rig.store, "a", 60, rig.app.manifest().schedules))
    assert [rig.run(fleet.lead(rig.store, name, 60)).leader for name in "ab"] == ["a", "a"]
    assert [(each.id, each.leader) for each in rig.admin.pools()] == [("a", True)]
    assert [each.name for each in rig.admin.schedules()] == ["work"]
    rig.run(fleet.resign(rig.store, "a"))
    rig.run(fleet.withdraw(rig.store, "a"))
    assert (rig.run(fleet.leader(rig.store)), rig.admin.pools(), rig.admin.schedules()) == (None, [], [])


def excused_worker_is_woken(rig):
    rig.task()
    key = rig.store.prefix(rig.queue) + b"wake:idle"
    channel = rig.store.link.channel(key)
    channel.send("BLPOP", key, 30)
    rig.store.link.call(rig.store.call("excuse", rig.queue, "idle"))
    assert select([channel], [], [], 30)[0]
    assert eventually(channel.replies) == [[key, b""]]
    channel.close()


TOURS = [
    batch_runs_once_and_keeps_its_results,
    failing_job_is_retried_then_dies_and_is_followed_up_once,
    jobs_of_a_dead_worker_are_settled_or_handed_back,
    job_of_a_lost_host_is_reclaimed_and_its_owner_refused,
    cancelled_job_keeps_its_key_until_it_has_stopped,
    gates_park_jobs_until_they_open,
    tick_makes_one_job,
    one_pool_leads_until_it_resigns,
    excused_worker_is_woken,
]
