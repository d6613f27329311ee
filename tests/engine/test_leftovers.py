"""What one job does to its worker isn't charged to another, and doesn't go on beside its own retry."""

import os
import signal

import pytest

from tests.engine.common import ONCE, wait_counts
from tests.support.history import outcomes
from tests.support.waiting import wait_state


def test_def_task_that_closes_its_event_loop_leaves_the_workers_alone(project):
    m = project.write("""
        @app.task
        async def which_loop():
            return os.getpid(), id(asyncio.get_running_loop())

        @app.task
        def closer():
            asyncio.get_event_loop().close()
            asyncio.run(asyncio.sleep(0))
    """)
    project.start()
    before, _, after = (task.enqueue().result(20) for task in (m.which_loop, m.closer, m.which_loop))
    assert before == after


def test_coroutine_that_passes_its_limit_while_another_blocks_the_loop_is_not_charged(project):
    m = project.write(
        """
        @app.task(timeout=1)
        async def victim(hangs):
            await (ahold("never") if hangs else asyncio.sleep(0.01))

        @app.task
        async def blocker():
            time.sleep(1.5)
        """,
        ONCE,
    )
    jobs = m.victim.enqueue(False), m.victim.enqueue(True), m.blocker.enqueue()
    project.start(concurrency=3)
    wait_counts(m.app, succeeded=2, dead=1)
    assert list(map(outcomes, jobs)) == [["interrupted", "succeeded"], ["interrupted", "timed_out"], ["succeeded"]]


def test_job_whose_subtask_blocks_the_loop_is_the_guilty_one(project):
    m = project.write(
        """
        async def block():
            time.sleep(600)

        @app.task(timeout=0.2)
        async def blocker():
            await asyncio.create_task(block())

        @app.task
        async def neighbour():
            note("started")
            await ahold("go")
        """,
        ONCE,
    )
    *_, blocker = m.neighbour.enqueue(), m.neighbour.enqueue(), m.blocker.enqueue()
    project.start(concurrency=3)
    assert len({note["pid"] for note in project.wait_notes("started", 4)[2:]}) == 1  # neither has to run alone
    assert outcomes(blocker) == ["timed_out"]


@pytest.mark.parametrize("concurrency", [1, 4])
def test_thread_of_a_stopped_coroutine_never_runs_beside_the_retry(project, concurrency):
    m = project.write("""
        @app.task(timeout=0.2, retry=Retry(base_delay=0))
        async def offload(seconds):
            if current_job().attempt > 1:
                return os.getpid()
            await asyncio.to_thread(lambda: (note("began"), time.sleep(seconds), note("ended")))
    """)
    project.start(concurrency=concurrency)
    retried_by = m.offload.enqueue(0.6).result(20)
    assert [(note["what"], note["pid"]) for note in project.notes()] == [("began", retried_by), ("ended", retried_by)]
    job = m.offload.enqueue(600)
    assert (job.result(20) != retried_by, outcomes(job)) == (True, ["timed_out", "succeeded"])
    with pytest.raises(ProcessLookupError):
        os.kill(retried_by, 0)


@pytest.mark.parametrize("concurrency", [1, 4])
def test_alarm_that_a_job_leaves_behind_harms_nobody(project, concurrency):
    m = project.write(
        """
        import threading

        @app.task
        def careless():
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGALRM, lambda *_: 1 / 0)
            signal.setitimer(signal.ITIMER_REAL, 0.3)

        @app.task
        def innocent():
            while signal.getitimer(signal.ITIMER_REAL)[0]:
                time.sleep(0.01)
            return os.getpid()
        """,
        ONCE,
    )
    pool = project.start(concurrency=concurrency)
    os.kill(worker := m.innocent.enqueue().result(20), signal.SIGALRM)
    pool.wait_log("stray SIGALRM ignored")
    *_, job = m.app.enqueue_many([m.careless.prepare(), m.innocent.prepare()])
    assert wait_state(job, "succeeded", "dead").result == worker
