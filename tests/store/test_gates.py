"""What the model leaves out of gates and ticks."""

import pytest

from rerail import Circuit, Rate, Retry
from rerail.store import upkeep
from tests.store.audit import dump
from tests.store.rig import FAILED, on_every_topology

pytestmark = on_every_topology

TRIPPED = FAILED | {"trips": True, "delay": 0}


def test_resumed_task_runs_its_backlog_before_newer_jobs(rig):
    task, worker = rig.task(), rig.worker()
    jobs = [task.enqueue() for _ in range(3)]
    rig.app.pause(rig.queue, task)
    assert worker.lease() == []
    jobs += [task.enqueue() for _ in range(3)]
    rig.app.resume(rig.queue, task)
    assert [worker.work()[0] for _ in jobs] == [job.id for job in jobs]


def test_pause_follows_a_renamed_task(rig):
    old, worker = rig.task("old"), rig.worker()
    jobs = [old.enqueue()]
    rig.app.pause(rig.queue, old)
    assert worker.lease() == []
    del rig.app.definitions["old"]
    jobs.append(rig.task("new", aliases=["old"]).enqueue())
    rig.wait(1)
    assert worker.lease(2) == []
    rig.app.resume(rig.queue, "new")
    assert set(worker.lease_ids()) == {job.id for job in jobs}


@pytest.mark.parametrize("group", [None, "quiet"])
def test_job_that_must_run_alone_gets_its_turn_beside_a_busy_group(rig, group):
    task, worker = rig.task(), rig.worker()
    task.using(group="busy").enqueue()
    rig.wait(0.1)
    job = task.using(group=group, retry=Retry(max_attempts=1)).enqueue()
    rig.wait(0.1)
    rig.app.enqueue_many(task.using(group=name).prepare() for name in "ab" for _ in range(20))
    batches = []
    for _ in range(2):
        rig.wait(0.1)
        batches.append(worker.lease_ids(3, serial=True))
    assert batches[1] == [job.id]


def test_probes_rotate_even_away_from_higher_priorities(rig):
    task, worker = rig.task(circuit=Circuit("api", failures=1, cooldown=5)), rig.worker()
    jobs = [task.using(priority=priority).enqueue().id for priority in (9, 5, 0)]
    worker.work(TRIPPED)
    probes = []
    for _ in range(6):
        rig.wait(6)
        probes += worker.work(TRIPPED, limit=2) or rig.wait(0.2) or worker.work(TRIPPED, limit=2)
    assert probes == jobs * 2


def test_shortened_cooldown_reaches_an_open_circuit(rig):
    job, worker = rig.task(circuit=Circuit("api", failures=1, cooldown=3600)).enqueue(), rig.worker()
    worker.work(TRIPPED)
    assert worker.lease() == []
    rig.task(circuit=Circuit("api", failures=1, cooldown=5))
    rig.wait(0.1)
    assert worker.lease() == []
    rig.wait(6)
    assert worker.lease_ids() == [job.id]


def test_lone_job_goes_on_probing(rig):
    job, worker = rig.task(circuit=Circuit("api", failures=1, cooldown=5)).enqueue(), rig.worker()
    for _ in range(4):
        assert worker.work(TRIPPED) or rig.wait(0.2) or worker.work(TRIPPED)
        rig.wait(5)
    assert len(job.info().attempts) == 4


def test_traffic_doubles_after_a_probe_succeeds(rig):
    task, worker = rig.task(circuit=Circuit("api", failures=1, cooldown=5)), rig.worker()
    rig.app.enqueue_many(task.prepare() for _ in range(500))
    worker.work(TRIPPED)
    rig.wait(6)
    assert [len(worker.work(limit=200)) for _ in range(8)] == [1, 2, 4, 8, 16, 32, 64, 200]


def test_recovery_outlasts_jobs_that_run_for_hours(rig):
    task, worker = rig.task(circuit=Circuit("api", failures=1, cooldown=5)), rig.worker()
    rig.app.enqueue_many(task.prepare() for _ in range(6))
    worker.work(TRIPPED)
    rig.wait(6)
    worker.work()
    slow = worker.lease(6)
    rig.wait(3600)
    worker.end(slow[0])
    assert (len(slow), len(worker.lease(6))) == (2, 2)


def test_rate_keeps_only_the_starts_in_its_window(rig):
    task, worker = rig.task(rate=Rate(1000, per=10)), rig.worker()
    for _ in range(20):
        task.enqueue()
        worker.work()
        rig.wait(4)
    assert len(dump(rig.store, rig.queue)["rate:work\t"]) == 3


def test_idle_group_leaves_nothing_behind(rig):
    task = rig.task(retry=Retry(max_attempts=1), circuit=Circuit("api", failures=1), rate=Rate(5), max_running=1)
    task.using(group="tenant").enqueue()
    worker = rig.worker()
    worker.work(TRIPPED)
    worker.release()
    rig.wait(61)
    rig.trim()
    assert "tenant" not in repr(dump(rig.store, rig.queue))


def test_missed_ticks_make_one_run_and_a_new_schedule_makes_none(rig):
    rig.app.schedule(rig.task(), every=10, overlap=True)
    [schedule] = rig.app.manifest().schedules
    since = rig.run(upkeep.tick(rig.store, schedule)).since
    assert rig.run(upkeep.tick(rig.store, schedule, since)).done == "nothing"
    rig.wait(1000)
    fired = rig.run(upkeep.tick(rig.store, schedule, since))
    later = [rig.run(upkeep.tick(rig.store, schedule, each)).done for each in (since, fired.since)]
    assert (fired.done, later, rig.counts()) == ("fired", ["nothing"] * 2, {"waiting": 1})


@pytest.mark.parametrize("options", [{}, {"key": "k", "key_ttl": 5}])
def test_tick_is_skipped_while_the_last_run_waits_and_replaces_one_that_is_retrying(rig, options):
    rig.app.schedule(rig.task().using(**options), every=10)
    [schedule] = rig.app.manifest().schedules

    def tick():
        since = rig.run(upkeep.tick(rig.store, schedule)).since
        rig.wait(10)
        return rig.run(upkeep.tick(rig.store, schedule, since)).done

    assert [tick(), tick()] == ["fired", "skipped"]
    [first] = rig.worker().work(FAILED | {"delay": 600})
    assert tick() == "fired"
    assert (rig.app.job(first).info().reason, rig.counts()) == ("replaced", {"cancelled": 1, "waiting": 1})


def test_tick_whose_key_is_held_is_skipped(rig):
    task = rig.task().using(key="k")
    rig.app.schedule(task, every=10)
    [schedule] = rig.app.manifest().schedules
    since = rig.run(upkeep.tick(rig.store, schedule)).since
    task.enqueue()
    rig.wait(10)
    assert (rig.run(upkeep.tick(rig.store, schedule, since)).done, rig.counts()) == ("skipped", {"waiting": 1})
