"""Processes and hosts that come and go."""

import signal
from textwrap import dedent

import pytest

from rerail.store import fleet
from tests.engine.common import HELD, METRICS, counts, kill, wait_counts
from tests.support.history import outcomes
from tests.support.waiting import wait_for, wait_state


def leader(app):
    return app.store.link.run(fleet.leader(app.store))


def pool_id(pool):
    return pool.records("pool ready")[0]["pool"]


def test_job_of_a_killed_worker_is_retried_with_the_cause_and_no_wait_for_its_lease(project):
    m = project.write(HELD)
    project.start(lease_timeout=600)
    job = m.held.enqueue("go")
    kill(project.wait_notes("started")[0]["pid"])
    project.flag("go")
    assert (job.result(20), outcomes(job)) == ("go", ["crashed", "succeeded"])
    assert "SIGKILL" in job.info().attempts[0].error


def test_every_child_that_dies_is_replaced(project):
    m = project.write(HELD)
    pool = project.start(metrics=METRICS)
    before = wait_for(lambda: len(children := pool.children()) == 3 and children)
    for child in before:
        child.kill()
    wait_for(lambda: len(set(pool.children()) - set(before)) == 3)
    assert m.quick.using(delay=0.05).enqueue(1).result(20) is None
    wait_for(lambda: pool.metric("rerail_worker_restarts_total", reason="crashed") == 1)


def test_worker_that_keeps_dying_is_replaced_ever_more_slowly_until_it_lives(project):
    m = project.write("""
        @app.on_worker_start
        def die():
            note("born")
            if not flagged("mended"):
                os._exit(1)

        @app.task
        def ping(): ...
    """)
    project.start(wait=False)
    born = [note["at"] for note in project.wait_notes("born", 6)]
    assert born[4] - born[3] >= 0.2 and born[5] - born[4] >= 0.4
    project.flag("mended")
    assert m.ping.enqueue().result(20) is None


def test_one_scheduler_leads_and_a_clean_stop_hands_over_without_waiting_for_the_lock(project, redis):
    m = project.write(HELD)
    first = project.start()
    first.wait_log("leading")
    second = project.start()
    wait_for(lambda: second.children("scheduler [standby]"))
    assert (leader(m.app), second.records("leading")) == (pool_id(first), [])
    assert (first.stop(), leader(m.app) in (None, pool_id(second))) == (0, True)
    second.wait_log("leading")
    assert m.quick.using(delay=0.05).enqueue(1).result(20) is None


def test_jobs_and_the_lead_of_a_lost_host_pass_to_another(project):
    m = project.write(HELD)
    lost, job = project.start(lease_timeout=2), m.held.enqueue("go")
    lost.wait_log("leading")
    project.wait_notes("started")
    other = project.start()
    lost.kill()
    delayed = m.quick.using(delay=0.05).enqueue(1)
    project.flag("go")
    assert (job.result(20), delayed.result(20), leader(m.app)) == ("go", None, pool_id(other))
    assert [each.error for each in job.info().attempts] == ["its host stopped heartbeating", None]
    assert other.records("attempt failed, will retry")[0]["outcome"] == "lost"


def test_lost_host_kills_no_job_that_it_held_but_had_not_started(project):
    m = project.write(
        HELD
        + dedent("""
        @app.task
        def power_cut():
            if not flagged("repaired"):
                os.kill(os.getppid(), signal.SIGKILL)
                time.sleep(60)
        """)
    )
    fragile = m.quick.using(retry=m.Retry(max_attempts=1)), m.quick.using(retry=m.Retry(max_crashes=1))
    quick = [m.quick.using(retry=m.Retry(base_delay=0)).prepare(n) for n in range(110)]
    m.app.enqueue_many([*quick[:100], m.power_cut.prepare(), *quick[100:], *(task.prepare(0) for task in fragile)])
    assert project.start(lease_timeout=2, wait=False).wait() == -signal.SIGKILL
    project.flag("repaired")
    project.start()
    wait_counts(m.app, succeeded=113)


@pytest.mark.parametrize("concurrency", [1, 4])
def test_frozen_host_that_wakes_stops_the_jobs_it_has_lost_and_works_on(project, concurrency):
    m = project.write("""
        @app.task(retry=Retry(base_delay=0))
        def long():
            note("started")
            try:
                hold("go")
            except JobInterrupted:
                note("stopped")
                raise
    """)
    frozen, job = project.start(lease_timeout=2, concurrency=concurrency), m.long.enqueue()
    [first] = project.wait_notes("started")
    frozen.signal_all(signal.SIGSTOP)
    other = project.start("-q", "elsewhere")
    assert [each.outcome for each in wait_state(job, "waiting").attempts] == ["lost"]

    frozen.signal_all(signal.SIGCONT)
    assert project.wait_notes("stopped")[0]["pid"] == first["pid"]
    project.flag("go")
    assert (job.result(20), outcomes(job), leader(m.app)) == (None, ["lost", "succeeded"], pool_id(other))


def test_burst_runs_what_is_due_soon_then_exits_and_says_what_is_left(project):
    m = project.write("""
        @app.task(retry=Retry(base_delay=0.3))
        def step(left):
            assert left != 2 or current_job().attempt == 2
            if left:
                step.using(queue="default" if left % 2 else "other").enqueue(left - 1)

        @app.task(queue="other")
        def doomed():
            raise GiveUp
    """)
    m.step.enqueue(5), m.doomed.enqueue(), m.step.using(delay=0.8).enqueue(0), m.step.using(delay=600).enqueue(0)
    pool = project.start("--burst", workers=2, wait=False)
    assert pool.wait() == 0
    assert (counts(m.app), counts(m.app, "other")) == ({"succeeded": 5, "scheduled": 1}, {"succeeded": 2, "dead": 1})
    [done] = [record for record in pool.records() if record["event"].startswith("burst done")]
    assert (done["scheduled"], done["dead"], done["waiting"]) == (1, 1, 0)


def test_app_that_cannot_be_imported_exits_78_with_its_traceback(project):
    (project.folder / "jobs.py").write_text("\n1 / 0")
    pool = project.start(wait=False)
    assert (pool.wait(), "ZeroDivisionError" in pool.log, "line 2" in pool.log) == (78, True, True)


@pytest.mark.parametrize("concurrency", [1, 4])
def test_task_may_fork(project, concurrency):
    m = project.write("""
        import multiprocessing

        @app.task
        def fan_out():
            with multiprocessing.Pool(2) as pool:
                pool.apply_async(time.sleep, [600])  # leaving the block ends it with SIGTERM
                return pool.map(abs, [-1, -2])

        @app.task
        def falls_out_of_the_fork():
            return (pid := os.fork()) and os.waitpid(pid, 0)[1]
    """)
    pool = project.start(concurrency=concurrency)
    assert (m.fan_out.enqueue().result(20), m.falls_out_of_the_fork.enqueue().result(20)) == ([1, 2], 0)
    assert (pool.stop(), len(pool.records("worker started")), counts(m.app)) == (0, 1, {"succeeded": 2})
