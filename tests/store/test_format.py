"""Data that an earlier release wrote stays readable, and data of a later one is left alone."""

import pytest

from rerail.errors import FormatTooNew
from rerail.info import State
from rerail.store import fleet, upkeep
from rerail.store.scripts import FORMAT
from tests.store import data_set
from tests.store.audit import dump
from tests.store.rig import on_every_topology
from tests.support.history import outcomes
from tests.support.servers import primary_of

pytestmark = on_every_topology


@pytest.fixture(params=range(1, FORMAT + 1))
def jobs(request, rig, topology):
    data_set.load(data_set.FOLDER / f"format-{request.param}.txt", topology)
    return {job.args[0]: job for job in rig.app.jobs()}


def test_stored_jobs_of_every_state_are_read(rig, jobs):
    assert (len(jobs), {job.state for job in jobs.values()}) == (11, set(State))
    assert all(name.split()[0] == job.state for name, job in jobs.items())
    assert [jobs[name].result for name in ("succeeded", "succeeded with options")] == [
        ("succeeded", {1, 2}),
        ("succeeded with options", {1, 2}),
    ]
    assert (jobs["succeeded with options"].meta, jobs["waiting with a key"].key) == ({"a": 1}, "k")
    [attempt] = jobs["retrying"].attempts
    assert (attempt.error, attempt.retry_at) == ("OSError: down", jobs["retrying"].next_run_at)
    assert (rig.describe().parked, rig.describe().open_circuits) == (1, {"api": 1})
    assert sorted(group.state for group in rig.admin.failures()) == ["dead", "retrying"]
    assert rig.counters().dead == {("work", "permanent"): 1}


def test_stored_jobs_run_to_their_end(rig, jobs):
    assert rig.app.task_named("work").using(key="k").enqueue().id == jobs["waiting with a key"].id
    rig.run(upkeep.deliver_follow_ups(rig.store, rig.queue))
    rig.admin.change("retry", [jobs["dead"].id, jobs["cancelled"].id])
    rig.lose_hosts()
    worker = rig.worker()
    for _ in range(2):
        rig.wait(61)
        while worker.work():
            pass
    assert rig.counts() == {"succeeded": len(jobs) + 1}
    assert outcomes(rig.app.job(jobs["running"].id)) == ["lost", "succeeded"]
    rig.trim()
    assert rig.counts() == {}


def test_data_of_a_later_format_is_refused_and_left_alone(rig, topology):
    task, worker = rig.task(), rig.worker()
    job = task.enqueue()
    for queue in (rig.queue, "@"):
        key = rig.store.prefix(queue) + b"format"
        primary_of(topology, key).ask("SET", key, FORMAT + 1)
    before = dump(rig.store, rig.queue)
    for use in (task.enqueue, job.info, job.delete, worker.lease, rig.promote, rig.heartbeat, rig.publish):
        with pytest.raises(FormatTooNew):
            use()
    with pytest.raises(FormatTooNew):
        rig.run(fleet.lead(rig.store, "pool", 1))
    assert dump(rig.store, rig.queue) == before
