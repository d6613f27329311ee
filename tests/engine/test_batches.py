"""Leasing in bulk without being careless or unfair, and choosing among queues."""

import signal
from itertools import groupby
from textwrap import dedent

import pytest

from rerail.worker.batch_size import MOST_PLAIN
from tests.engine.common import HELD, counts, wait_counts
from tests.support.history import outcomes
from tests.support.proxy import Proxy
from tests.support.waiting import wait_for, wait_state


def behind_quick_ones(m, middle, after=200):
    """Enough quick jobs come first for batches to have grown. The middle one stands where no batch begins."""
    quick = [m.quick.prepare(n) for n in range(1001 + after)]
    return m.app.enqueue_many([*quick[:1001], middle, *quick[1001:]])[1001]


def test_job_that_kills_its_worker_amid_thousands_dies_after_three_crashes_and_no_other_suffers(project):
    m = project.write(
        HELD
        + dedent("""
        @app.task(retry=Retry(base_delay=0.01))
        def poison():
            note("poison")
            import ctypes, resource
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            ctypes.string_at(0)
        """)
    )
    poison = behind_quick_ones(m, m.poison.prepare(), after=3999)
    project.start(workers=2)
    wait_counts(m.app, succeeded=5000, dead=1)
    info = poison.info()
    assert (info.reason, len(project.notes("poison"))) == ("crashes", 3)
    assert [(each.outcome, each.error) for each in info.attempts] == [
        ("crashed", "its worker was killed by SIGSEGV")
    ] * 3
    assert sorted(note["n"] for note in project.notes("quick")) == list(range(5000))
    assert {len(info.attempts) for info in m.app.jobs(task=m.quick)} == {1}


def test_quick_jobs_leased_behind_a_slow_one_move_to_another_worker(project):
    m = project.write(HELD)
    slow = behind_quick_ones(m, m.held.prepare("go"))
    pool = project.start()
    [started] = project.wait_notes("started")
    wait_counts(m.app, succeeded=1001, running=1, waiting=200)

    pool.signal(signal.SIGTTIN)
    wait_counts(m.app, succeeded=1201, running=1)
    assert started["pid"] not in {note["pid"] for note in project.notes("quick")[1001:]}
    project.flag("go")
    assert (slow.result(20), pool.stop()) == ("go", 0)
    assert [note["n"] for note in project.notes("quick")] == list(range(1201))
    assert {len(info.attempts) for info in m.app.jobs()} == {1}


def test_batches_that_are_taken_back_again_and_again_run_each_job_once(project):
    m = project.write("""
        @app.task
        def uneven(n):
            note("ran", n=n)
            if n % 700 == 699:
                time.sleep(0.05 + n / 400_000)  # about when the supervisor steps in
    """)
    m.app.enqueue_many(m.uneven.prepare(n) for n in range(14_000))
    project.start(workers=2)
    wait_counts(m.app, succeeded=14_000)
    assert sorted(note["n"] for note in project.notes()) == list(range(14_000))


def test_ordinary_jobs_are_leased_singly(project):
    m = project.write("""
        @app.task
        def ordinary():
            time.sleep(0.012)
            return app.stats()["default"]["running"]
    """)
    jobs = m.app.enqueue_many(m.ordinary.prepare() for _ in range(20))
    project.start()
    assert {job.result(20) for job in jobs} == {1}


QUEUES = """
@app.task(queue="high")
def high():
    note("high")
    time.sleep(0.011)

@app.task(queue="low")
def low(urgent=0):
    note("low")
    time.sleep(0.011)
    app.enqueue_many(high.prepare() for _ in range(urgent))
"""


def test_fair_queues_take_turns(project):
    m = project.write(QUEUES)
    m.app.enqueue_many([task.prepare() for task in (m.high, m.low) for _ in range(15)])
    project.start()
    ran = [note["what"] for note in project.wait_notes(None, 30)]
    assert {len(list(same)) for _, same in groupby(ran)} == {1}


@pytest.mark.parametrize("order", [("high", "low"), ("low", "high")])
def test_strict_queues_are_served_as_listed(project, order):
    m = project.write(QUEUES)
    m.app.enqueue_many([m.low.prepare(2), m.low.prepare(), m.high.prepare(), m.high.prepare()])
    project.start("-q", order[0], "-q", order[1], queue_order="strict")
    ran = "".join(note["what"][0] for note in project.wait_notes(None, 6))
    assert ran == {"high": "hhlhhl", "low": "llhhhh"}[order[0]]


def test_pool_leaves_other_queues_alone_but_its_leader_promotes_in_them(project):
    m = project.write(QUEUES)
    project.start("-q", "high")
    low = m.low.using(delay=0.05).enqueue()
    m.high.enqueue().result(20)
    assert (wait_state(low, "waiting").attempts, project.notes("low")) == ([], [])


def test_lease_whose_reply_was_lost_does_not_wait_behind_a_long_job_of_another_queue(project, redis):
    with Proxy(redis.port) as proxy:
        m = project.write(
            HELD
            + dedent("""
            @app.task(queue="a")
            def trap(armed):
                note("trap")
                hold("armed")
                if armed:
                    raise GiveUp("lose-this-reply")
            """)
        )
        m.trap.enqueue(True)
        project.start("-q", "a", "-q", "default", redis_url=proxy.url, queue_order="strict")
        project.wait_notes("trap")
        leased, slow = m.trap.enqueue(False), m.held.enqueue("go")
        proxy.drop_reply(b"lose-this-reply")
        project.flag("armed")
        project.wait_notes("started")
        wait_for(lambda: "running" not in counts(m.app, "a"))
        project.flag("go")
        assert (slow.result(20), leased.result(20), outcomes(leased), proxy.dropped) == ("go", None, ["succeeded"], 1)


def test_worker_settles_a_whole_batch_of_failures_before_it_leases_more(project):
    m = project.write("""
        @app.task(retry=Retry(base_delay=600))
        def fail(look):
            if look:
                note("looked", running=app.stats()["default"]["running"])
            raise ValueError
    """)
    m.app.enqueue_many(m.fail.prepare(n % 2000 == 1999) for n in range(8000))
    project.start(log_level="error", wait=False)
    wait_counts(m.app, retrying=8000)
    assert max(note["running"] for note in project.notes()) <= MOST_PLAIN
