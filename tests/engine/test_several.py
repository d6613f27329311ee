"""Several jobs at once in a worker: threads, coroutines, and both."""

from textwrap import dedent

import pytest

from tests.engine.common import HELD, counts, wait_counts
from tests.support.history import outcomes
from tests.support.waiting import wait_for, wait_state

BOTH = (
    HELD
    + """
@app.task(retry=Retry(base_delay=0))
async def aheld(name):
    note("started", name=name)
    try:
        await (asyncio.Future() if name == "never" else ahold(name))  # one that polls may be running at a stop
    except asyncio.CancelledError:
        await asyncio.sleep(0)
        note("cleaned up")
        raise
    return name
"""
)


def limited(m, task, timeout=0.2):
    return task.using(timeout=timeout, retry=m.Retry(max_attempts=1))


@pytest.mark.parametrize("kinds", [["held"], ["aheld"], ["held", "aheld"]], ids="+".join)
def test_worker_runs_as_many_jobs_as_its_concurrency_and_leases_no_more(project, kinds):
    m = project.write(BOTH)
    m.app.enqueue_many(m.quick.prepare(n) for n in range(300))
    m.app.enqueue_many(getattr(m, kinds[n % len(kinds)]).prepare("go") for n in range(100))
    project.start(concurrency=20)
    assert len({note["pid"] for note in project.wait_notes("started", 20)}) == 1
    wait_counts(m.app, succeeded=300, running=20, waiting=80)
    project.flag("go")
    wait_counts(m.app, succeeded=400)
    assert len(project.notes("started")) == 100


@pytest.mark.parametrize("concurrency", [1, 10])
def test_each_job_has_its_own_context_and_all_coroutines_share_one_loop(project, concurrency):
    m = project.write("""
        import contextvars, functools, logging, structlog, threading

        left_over = contextvars.ContextVar("left_over", default=None)

        def look(n):
            logging.getLogger("shop").info("by logging", extra={"n": n})
            structlog.get_logger().info("by structlog", n=n)
            job, before = current_job(), left_over.get()
            left_over.set(n)
            return job.id, job.task, job.queue, job.args, job.meta, job.enqueued_at, job.attempt, job.stopping, before

        @app.task
        def plain(n):
            time.sleep(0.002)
            note("thread", main=threading.current_thread() is threading.main_thread())
            asyncio.run(asyncio.sleep(0))
            return look(n)

        async def in_a_subtask(n):
            await asyncio.sleep(0.002)
            loop = vars(asyncio.get_running_loop())
            note("loop", mark=loop.setdefault("mark", n))
            return look(n)

        @app.task
        async def coroutine(n):
            return await asyncio.create_task(in_a_subtask(n))

        @app.task
        def hidden(n):
            return in_a_subtask(n)
    """)
    tasks = [m.plain, m.coroutine, m.hidden] * 20
    jobs = m.app.enqueue_many(task.using(meta={"n": n}).prepare(n) for n, task in enumerate(tasks))
    pool = project.start(concurrency=concurrency)
    for n, job in enumerate(jobs):
        assert job.result(20) == (
            job.id,
            tasks[n].name,
            "default",
            (n,),
            {"n": n},
            job.info().enqueued_at,
            1,
            False,
            None,
        )
    for event in "by logging", "by structlog":
        logged = sorted((each["n"], each["job_id"], each["task"]) for each in pool.wait_log(event, 60))
        assert logged == [(n, job.id, tasks[n].name) for n, job in enumerate(jobs)]
    assert len({note["mark"] for note in project.notes("loop")}) == 1
    assert {note["main"] for note in project.notes("thread")} == {concurrency == 1}


def test_jobs_of_a_worker_that_died_are_interrupted_and_run_alone_so_only_the_guilty_one_is_charged(project):
    m = project.write("""
        inside = set()

        @app.task(retry=Retry(base_delay=0))
        async def suspect(n):
            inside.add(n)
            note("started", n=n)
            await ahold("go")
            await asyncio.sleep(0.02)
            if n == 3:
                os._exit(1)
            while len(inside) > 1:  # only the crash ends this
                await asyncio.sleep(0.01)
            inside.remove(n)
    """)
    jobs = m.app.enqueue_many(m.suspect.prepare(n) for n in range(6))
    project.start(concurrency=10)
    project.wait_notes("started", 6)
    project.flag("go")
    wait_counts(m.app, succeeded=5, dead=1)
    guilty = jobs.pop(3)
    assert (guilty.info().reason, outcomes(guilty)) == ("crashes", ["interrupted"] + ["crashed"] * 3)
    assert [outcomes(job) for job in jobs] == [["interrupted", "succeeded"]] * 5


def test_suspect_does_not_wait_for_a_long_neighbour_nor_endanger_it(project):
    m = project.write(
        BOTH
        + dedent("""
        @app.task(retry=Retry(base_delay=600))
        def crash_once():
            if current_job().attempt == 1:
                os._exit(1)
            return os.getpid()
        """)
    )
    project.start(concurrency=4)
    wait_state(suspect := m.crash_once.enqueue(), "retrying")
    long = m.held.enqueue("go")
    [started] = project.wait_notes("started")
    suspect.retry()
    assert (suspect.result(20) != started["pid"], outcomes(suspect)) == (True, ["crashed", "succeeded"])
    project.flag("go")
    assert (long.result(20), outcomes(long)) == ("go", ["succeeded"])


@pytest.mark.parametrize("concurrency", [1, 4])
def test_job_past_its_time_limit_is_stopped_and_costs_no_worker(project, concurrency):
    m = project.write(BOTH + "@app.task\ndef hidden(name): return aheld(name)")
    pool = project.start(concurrency=concurrency)
    jobs = [limited(m, task).enqueue("never") for task in (m.aheld, m.hidden, m.held)]
    neighbour = m.aheld.enqueue("go")
    assert [[each.outcome for each in wait_state(job, "dead").attempts] for job in jobs] == [["timed_out"]] * 3
    assert len(project.notes("cleaned up")) == 2
    project.flag("go")
    assert (neighbour.result(20), outcomes(neighbour), len(pool.records("worker started"))) == ("go", ["succeeded"], 1)


def test_thousands_of_coroutines_that_time_out_together_are_all_cancelled(project):
    m = project.write("""
        @app.task(timeout=0.5, retry=Retry(max_attempts=1))
        async def hang():
            await asyncio.Event().wait()
    """)
    m.app.enqueue_many(m.hang.prepare() for _ in range(3000))
    pool = project.start(concurrency=3000)
    wait_counts(m.app, dead=3000)
    assert {tuple(each.outcome for each in info.attempts) for info in m.app.jobs()} == {("timed_out",)}
    assert len(pool.records("worker started")) == 1


def test_coroutine_is_cancelled_at_its_time_limit_while_redis_hangs(project, redis):
    m = project.write(BOTH)
    pool = project.start(concurrency=4)
    neighbour, job = m.aheld.enqueue("go"), limited(m, m.aheld, 2.5).enqueue("never")
    project.wait_notes("started", 2)
    redis.freeze()
    try:
        project.wait_notes("cleaned up")
    finally:
        redis.thaw()
    project.flag("go")
    assert (wait_state(job, "dead").attempts[0].outcome, neighbour.result(20)) == ("timed_out", "go")
    assert (outcomes(neighbour), len(pool.records("worker started"))) == (["succeeded"], 1)


def test_stuck_thread_costs_its_worker_once_its_neighbours_have_finished(project):
    m = project.write(BOTH + "@app.task\ndef stuck(): time.sleep(600)")
    pool = project.start(concurrency=3)
    stuck, neighbours = limited(m, m.stuck).enqueue(), [m.held.enqueue("go"), m.aheld.enqueue("go")]
    old = project.wait_notes("started", 2)[0]["pid"]

    m.quick.enqueue(1).result(20)  # every slot is taken, so this is the replacement at work
    assert (project.notes("quick")[0]["pid"] != old, counts(m.app)) == (True, {"running": 3, "succeeded": 1})
    project.flag("go")
    assert [(job.result(20), outcomes(job)) for job in neighbours] == [("go", ["succeeded"])] * 2
    assert [each.outcome for each in wait_state(stuck, "dead").attempts] == ["timed_out"]
    wait_for(lambda: len(pool.children("worker")) == 1)


def test_neighbours_that_outlast_the_patience_with_a_stuck_job_go_back_uncharged(project):
    m = project.write(
        BOTH
        + dedent("""
        @app.task
        async def deaf():
            while True:
                try:
                    await asyncio.sleep(600)
                except asyncio.CancelledError:
                    pass
        """)
    )
    project.start(concurrency=3, shutdown_timeout=0.3)
    deaf, neighbour = limited(m, m.deaf).enqueue(), limited(m, m.held, 600).enqueue("go")
    assert [each.outcome for each in wait_state(deaf, "dead").attempts] == ["timed_out"]
    project.flag("go")
    assert (neighbour.result(20), outcomes(neighbour)) == ("go", ["interrupted", "succeeded"])


def test_blocked_loop_costs_its_worker_and_only_the_blocker_is_charged(project):
    m = project.write(BOTH + "@app.task\nasync def blocker(): time.sleep(600)")
    thread, held_up = m.held.enqueue("thread"), limited(m, m.aheld, 1.5).enqueue("go")
    blocker, unstarted = limited(m, m.blocker).enqueue(), m.aheld.enqueue("go")
    project.start(concurrency=4)
    m.quick.enqueue(1).result(20)
    project.flag("go")
    project.flag("thread")
    assert [each.outcome for each in wait_state(blocker, "dead").attempts] == ["timed_out"]
    wait_counts(m.app, succeeded=4, dead=1)
    assert [outcomes(job) for job in (thread, unstarted)] == [["succeeded"]] * 2
    assert outcomes(held_up) == ["interrupted", "succeeded"]
