"""Large payloads, which have keys of their own."""

import pytest

from rerail import RedisUnavailable
from rerail.overview import Filter
from rerail.store import enqueue, upkeep
from rerail.store.calls import Call
from rerail.store.records import INLINE_BYTES, split_record
from tests.store.rig import PREFIX, on_every_topology

pytestmark = on_every_topology

LARGE = "x" * INLINE_BYTES


def ask(rig, *command):
    return rig.store.link.call(Call(PREFIX, command))


def bodies(rig):
    """Each body's time to live."""
    return [ask(rig, "TTL", key) for key in ask(rig, "KEYS", PREFIX + b"body:*")]


def test_a_large_payload_arrives_whole_and_goes_with_its_job(rig):
    task = rig.task()
    sent = [task.prepare(text) for text in ("a", LARGE, "b", LARGE * 2)]
    jobs = rig.app.enqueue_many(sent + sent)[:4]
    assert bodies(rig) == [-1, -1]
    assert jobs[1].info().args == (LARGE,)
    assert [bool(job.problem) for job in rig.admin.page(Filter()).jobs] == [False, True, False, True]

    worker = rig.worker()
    leases = worker.lease(10)
    assert [b"".join(split_record(lease.record)[1:]) for lease in leases] == [job.body for job in sent]
    assert worker.send(worker.request).records == [lease.record for lease in leases]
    worker.exchange([worker.ending(lease) for lease in leases])
    rig.trim()
    assert bodies(rig) == []


def test_a_job_whose_key_is_taken_leaves_no_body(rig):
    keyed = rig.task().using(key="k")
    assert keyed.enqueue("first") == keyed.enqueue(LARGE)
    assert bodies(rig) == []


def test_a_body_expires_if_its_producer_dies_and_a_job_is_never_added_without_it(rig):
    op = enqueue.enqueue(rig.store, [rig.task().prepare(LARGE)])
    script = op.send(rig.store.link.call_many(next(op)))
    assert bodies(rig)[0] > 0

    ask(rig, "DEL", *ask(rig, "KEYS", PREFIX + b"body:*"))
    with pytest.raises(RedisUnavailable, match="again is safe"):
        op.throw(rig.store.link.call_many([script])[0])
    assert rig.counts() == {}


def test_a_schedule_can_have_large_arguments(rig):
    rig.app.schedule(rig.task(), every=1, args=[LARGE])
    (schedule,) = rig.app.manifest().schedules
    since = rig.run(upkeep.tick(rig.store, schedule)).since
    rig.store.advance(2)
    assert rig.run(upkeep.tick(rig.store, schedule, since)).done == "fired"
    assert [job.args for job in rig.app.jobs()] == [(LARGE,)]
