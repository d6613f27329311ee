"""No script does work in proportion to a backlog, nothing grows without limit, and a full Redis can be emptied."""

import re

import pytest

from rerail import Retry
from rerail.errors import RedisFull
from rerail.info import State
from rerail.overview import Filter
from rerail.store import upkeep
from rerail.store.policies import Retention
from tests.store.audit import audit
from tests.store.rig import FAILED, Rig, on_every_topology
from tests.support.history import outcomes
from tests.support.servers import flush

MANY = 10_000  # more than Lua's unpack takes
MOST_COMMANDS = 8000

pytestmark = on_every_topology


@pytest.fixture
def heaviest(rig, store_server):
    """By script, the most commands that one call of it ran."""
    most, call = {}, rig.store.link.call
    rig.store.source = lambda name, source: f"-- {name}\n".encode() + source

    def commands():
        return int(re.search(rb"total_commands_processed:(\d+)", store_server.ask("INFO", "stats"))[1])

    def counted(request):
        if not request.script:
            return call(request)
        before, reply = commands(), call(request)
        name = re.search(rb"redis.sha1hex}\n-- (\w+)", request.script.source)[1].decode()
        most[name] = max(most.get(name, 0), commands() - before)
        return reply

    rig.store.link.call = counted
    return most


def test_tens_of_thousands_of_jobs_move_in_bounded_steps(rig, heaviest):
    task, worker = rig.task(retry=Retry(base_delay=1, jitter=0)), rig.worker()
    jobs = rig.app.enqueue_many(task.using(delay=1).prepare() for _ in range(MANY))
    rig.wait(1)
    while worker.lease(MANY):
        pass
    assert rig.counts() == {"running": MANY}
    rig.lose_hosts()
    assert rig.counts() == {"retrying": MANY}
    assert rig.admin.change("cancel", list(rig.admin.ids(Filter(state="retrying")))).done == len(jobs)
    rig.trim()
    assert rig.counts() == {}
    assert {name: n for name, n in heaviest.items() if n > MOST_COMMANDS} == {}
    assert {"promote", "exchange", "reclaim", "scan", "change", "trim"} <= heaviest.keys()


def test_thousands_of_groups_are_parked_and_let_go_in_bounded_steps(rig, heaviest):
    task, worker = rig.task(), rig.worker()
    rig.app.enqueue_many(task.using(group=f"g{n}").prepare() for n in range(3000))
    rig.app.pause(rig.queue, task)
    while worker.lease() == [] and worker.reply.more:
        pass
    assert rig.describe().parked == 3000
    rig.app.resume(rig.queue, task)
    rig.wait(0)
    assert rig.describe().parked == 0
    assert {name: n for name, n in heaviest.items() if n > MOST_COMMANDS} == {}


def test_large_jobs_are_not_leased_by_the_dozen(rig):
    task = rig.task()
    rig.app.enqueue_many(task.prepare(b"x" * 400_000) for _ in range(4))
    assert len(rig.worker().lease(100)) == 2


def test_finished_jobs_are_trimmed_by_age_and_dead_letters_stay(rig):
    task, worker = rig.task(), rig.worker()
    for _ in range(2):
        task.enqueue().cancel()
        for report in (None, FAILED | {"dead": "permanent"}):
            task.enqueue()
            worker.work(report)
        rig.wait(60)
    rig.trim(Retention(100, 2**30, None))
    assert rig.counts() == {"succeeded": 1, "cancelled": 1, "dead": 2}
    rig.trim(Retention(None, 2**30, 100))
    assert rig.counts() == {"succeeded": 1, "cancelled": 1, "dead": 1}


def test_finished_jobs_are_trimmed_by_memory_oldest_first(rig):
    task, worker = rig.task(), rig.worker()
    jobs = [task.enqueue() for _ in range(10)]
    for _ in jobs:
        worker.end(worker.lease()[0], result=rig.app.codec.encode("x" * 10_000))
    rig.trim(Retention(None, 35_000, None))
    assert list(rig.admin.ids(Filter())) == [job.id for job in jobs[:-4:-1]]


def test_errors_that_all_differ_make_a_bounded_number_of_groups(rig):
    task, worker = rig.task(), rig.worker()
    rig.app.enqueue_many(task.prepare() for _ in range(400))
    for n, lease in enumerate(worker.lease(400)):
        worker.end(lease, FAILED | {"kind": f"OSError: {n}"})
    groups = rig.admin.failures()
    assert (len(groups), groups[0].kind, groups[0].count) == (301, "OSError", 100)


@pytest.mark.parametrize("state", ["waiting", "scheduled", "running", "succeeded", "cancelled"])
def test_listing_misses_nothing_while_listed_jobs_leave(rig, state):
    task, worker = rig.task().using(delay=60 if state == "scheduled" else 0), rig.worker()
    ids = [job.id for job in rig.app.enqueue_many(task.prepare() for _ in range(50))]
    if state in ("running", "succeeded"):
        (worker.lease if state == "running" else worker.work)(limit=50)
    elif state == "cancelled":
        rig.admin.change("cancel", ids)
    listed, cursor = [], None
    while cursor or not listed:
        jobs, cursor = rig.admin.page(Filter(state=State(state)), cursor, 7)
        listed += [job.id for job in jobs]
        if state == "waiting":
            worker.lease(len(jobs) // 2)
        elif state == "running":
            worker.exchange([worker.ending(worker.held[job.id]) for job in jobs])
        else:
            rig.admin.change("delete", [job.id for job in jobs[::2]])
    assert sorted(listed) == sorted(ids)


def test_full_redis_refuses_new_jobs_and_lets_the_others_finish(topology, store_server, request):
    request.addfinalizer(lambda: store_server.ask("CONFIG", "SET", "maxmemory", 0))
    flush(topology)
    rig = Rig(topology.url)
    task, worker = rig.task(max_running=5), rig.worker()
    jobs = [task.enqueue() for _ in range(4)]
    leased = worker.lease(2)
    store_server.ask("CONFIG", "SET", "maxmemory", 1)
    for refused in (task, task.using(key="k", delay=1)):
        with pytest.raises(RedisFull):
            refused.enqueue()
    rig.heartbeat()
    worker.end(leased[0], result=rig.app.codec.encode("done"))
    worker.end(leased[1], FAILED | {"delay": 600})
    rig.promote(), rig.reclaim(), rig.run(upkeep.trim(rig.store, rig.queue, Retention(0, 0, 0)))
    assert worker.work() == [jobs[2].id]
    jobs[3].delete()
    assert [outcomes(job) for job in jobs[:3]] == [["succeeded"], ["failed"], ["succeeded"]]
    assert {info.id for info in rig.app.jobs()} == {job.id for job in jobs[:3]}
    assert rig.counts() == {"succeeded": 2, "retrying": 1}
    audit(rig.store, rig.queue)
