"""What becomes of a job whose attempt fails."""

from datetime import UTC, datetime

import pytest

from rerail import JobFailed, ResultUnavailable, Retry
from tests.engine.common import METRICS, counts, wait_attempts, wait_counts, waits
from tests.support.history import outcomes
from tests.support.waiting import wait_for, wait_state

either_worker = pytest.mark.parametrize("concurrency", [1, 4])


def test_waits_are_1_2_4_8_16_30_30_and_every_attempt_is_in_the_history(project):
    m = project.write("""
        @app.task(retry=Retry(max_attempts=8, base_delay=1, max_delay=30, jitter=0))
        def fail():
            raise ValueError(f"attempt {current_job().attempt}")
    """)
    pool, job = project.start(), m.fail.enqueue()
    first, second = wait_attempts(job, 2).attempts[:2]
    assert second.started_at >= first.retry_at
    for _ in range(6):
        count = len(wait_state(job, "retrying", "dead").attempts)
        if count < 8:
            job.retry()  # brings the next attempt forward, and changes nothing else
            wait_attempts(job, count + 1)

    info = wait_state(job, "dead")
    assert waits(job) == [1, 2, 4, 8, 16, 30, 30]
    [worker] = pool.children("worker")
    for number, attempt in enumerate(info.attempts, 1):
        assert (attempt.number, attempt.outcome, attempt.error) == (number, "failed", f"ValueError: attempt {number}")
        assert f":{worker.pid}:" in attempt.worker
        assert 'jobs.py", line' in attempt.traceback and "attempt.py" not in attempt.traceback
        assert info.enqueued_at <= attempt.started_at <= attempt.finished_at <= datetime.now(UTC)


def test_waits_are_spread_even_at_the_cap(project):
    m = project.write("""
        @app.task(retry=Retry(base_delay=1000, max_delay=100))
        def fail():
            raise ValueError
    """)
    jobs = m.app.enqueue_many(m.fail.prepare() for _ in range(200))
    project.start()
    wait_counts(m.app, retrying=200)
    spread = sorted(wait for job in jobs for wait in waits(job))
    assert 50 <= spread[0] < 60 and 90 < spread[-1] <= 100


def test_history_keeps_the_first_and_the_latest_attempts(project):
    m = project.write("""
        @app.task(retry=Retry(max_attempts=1100, base_delay=1e-9, max_delay=1e-6))
        def fail():
            note("ran")
            raise ValueError
    """)
    job = m.fail.enqueue()
    project.start()
    numbers = [attempt.number for attempt in wait_state(job, "dead", timeout=60).attempts]
    assert (numbers, len(project.notes("ran"))) == ([*range(1, 11), *range(1061, 1101)], 1100)


@either_worker
def test_task_steers_its_own_retries(project, concurrency):
    m = project.write("""
        @app.task(retry=Retry(max_attempts=2, on=KeyError))
        def steer(how, *args):
            note("ran", id=current_job().id, attempt=current_job().attempt)
            if not flagged("mended"):
                raise {"give up": GiveUp, "retry after": RetryAfter, "defer": Defer}[how](*args)
    """)
    project.start(concurrency=concurrency)
    given_up, later = m.steer.enqueue("give up", "no such user"), m.steer.enqueue("retry after", 7200)
    spent, deferred = m.steer.enqueue("retry after", 0), m.steer.enqueue("defer", 0.01)

    info = wait_state(given_up, "dead")
    assert (info.reason, [attempt.error for attempt in info.attempts]) == ("permanent", ["GiveUp: no such user"])
    assert wait_state(later, "retrying").next_run_at == later.info().attempts[0].retry_at
    assert (outcomes(later), waits(later)) == (["failed"], [7200])
    assert (wait_state(spent, "dead").reason, outcomes(spent)) == ("exhausted", ["failed"] * 2)
    wait_attempts(deferred, 5)
    project.flag("mended")
    deferred.result(20)
    assert (set(outcomes(deferred)[:-1]), set(waits(deferred))) == ({"deferred"}, {0.01})
    assert {note["attempt"] for note in project.notes("ran") if note["id"] == deferred.id} == {1}


def test_only_exceptions_in_on_and_not_in_never_are_retried(project):
    m = project.write("""
        import builtins

        @app.task(retry=Retry(base_delay=600, on=(OSError,), never=(PermissionError,)))
        def fail(name):
            raise getattr(builtins, name)
    """)
    own = m.fail.using(retry=Retry(base_delay=600, on=(LookupError,)))
    jobs = [task.enqueue(name) for task in (m.fail, own) for name in ("ConnectionError", "PermissionError", "KeyError")]
    project.start()
    reasons = [wait_state(job, "retrying", "dead").reason for job in jobs]
    assert reasons == [None, "permanent", "permanent", "permanent", "permanent", None]


ODD = """
class Mute(Exception):
    def __str__(self):
        raise SystemExit

class Proxy(Exception):
    def __getattr__(self, name):
        raise KeyError(name)

class Vague(Defer):
    def __init__(self):
        pass

class Whenever(RetryAfter):
    def __init__(self):
        self.delay = "soon"

def endless():
    endless()

def chained():
    error = None
    for n in range(3000):
        error, error.__cause__ = ValueError(n), error
    return error

def make(kind):
    return {
        "Mute": Mute, "Proxy": Proxy, "Vague": Vague, "Whenever": Whenever, "RecursionError": endless,
        "ValueError": chained, "KeyboardInterrupt": KeyboardInterrupt, "CancelledError": asyncio.CancelledError,
        "GeneratorExit": GeneratorExit, "MemoryError": MemoryError, "TimeLimitExceeded": TimeLimitExceeded,
        "OSError": lambda: OSError("\\udcff\\0\\x1b[2J\\n" * 1_000_000),
        "ExceptionGroup": lambda: ExceptionGroup("many", [Mute(), KeyError("é")]),
        "SystemExit": lambda: SystemExit(3),
    }[kind]()

@app.task(retry=Retry(base_delay=600))
def plain(kind):
    raise make(kind)

@app.task(retry=Retry(base_delay=600))
async def coroutine(kind):
    await asyncio.sleep(0)
    raise make(kind)
"""


@either_worker
def test_odd_exception_is_an_ordinary_attempt_with_bounded_readable_text(project, concurrency):
    m = project.write(ODD)
    pool = project.start(concurrency=concurrency)
    kinds = "Mute Proxy Vague Whenever RecursionError ValueError KeyboardInterrupt CancelledError GeneratorExit"
    kinds += " MemoryError TimeLimitExceeded OSError ExceptionGroup SystemExit"
    for kind, job in [(kind, task.enqueue(kind)) for kind in kinds.split() for task in (m.plain, m.coroutine)]:
        [attempt] = wait_state(job, "retrying").attempts
        assert (attempt.outcome, attempt.error.partition(":")[0]) == (
            "crashed" if kind == "SystemExit" else "failed",
            kind,
        )
        assert "jobs.py" in attempt.traceback, kind
        assert len(attempt.error.encode()) < 10_000 and len(attempt.traceback.encode()) < 50_000
    assert len(pool.records("worker started")) == 1


@either_worker
def test_job_whose_result_cannot_be_kept_has_still_succeeded(project, concurrency):
    m = project.write("""
        @app.task
        def make(size):
            note("ran")
            return object() if size is None else bytes(size)
    """)
    huge, odd = m.make.enqueue(5 << 20), m.make.enqueue(None)
    large = m.app.enqueue_many(m.make.prepare(3 << 20) for _ in range(8))
    project.start(concurrency=concurrency)
    for job, why in (huge, "max_payload"), (odd, "object"):
        with pytest.raises(ResultUnavailable, match=why):
            job.result(20)
        assert (job.info().state, outcomes(job)) == ("succeeded", ["succeeded"])
    assert ([len(job.result(20)) for job in large], len(project.notes("ran"))) == ([3 << 20] * 8, 10)


def test_job_that_its_worker_does_not_understand_waits_for_the_deploy_and_spends_nothing(project):
    old = "@app.task(retry=Retry(max_attempts=1))\ndef greet(name): ..."
    new = """
        @app.task(retry=Retry(max_attempts=1))
        def greet(name, language):
            return current_job().attempt

        @app.task(retry=Retry(max_attempts=1))
        def greets():
            return current_job().attempt
    """
    project.write(old)
    pool = project.start()
    m = project.write(new)
    changed, unknown = m.greet.enqueue("ann", language="s3cret"), m.greets.enqueue()
    assert "language" in wait_attempts(changed, 1).attempts[0].error
    assert "Did you mean 'jobs.greet'?" in wait_attempts(unknown, 1).attempts[0].error
    assert {record["level"] for record in pool.wait_log("job not understood, will wait for a deploy")} == {"warning"}
    assert (pool.stop(), "s3cret" in pool.log) == (0, False)

    project.start()
    assert [job.result(30) for job in (changed, unknown)] == [1, 1]
    assert {*outcomes(changed)[:-1], *outcomes(unknown)[:-1]} == {"deferred"}


@either_worker
def test_corrupt_payload_is_an_unreadable_dead_letter_and_stops_nothing(project, redis, concurrency):
    m = project.write("@app.task\ndef echo(value): return value")
    damages = [lambda r: r[:-3], lambda r: r[:-8] + b"\xc1" * 8, lambda r: r + b"\0", lambda r: b"\xff", lambda r: b""]
    jobs = [m.echo.enqueue("some words") for _ in damages]
    for job, damage in zip(jobs, damages, strict=True):
        place = m.app.store.prefix("default") + b"jobs", job.id.partition(".")[2]
        redis.ask("HSET", *place, damage(redis.ask("HGET", *place)))
    sound = m.echo.enqueue("sound")
    pool = project.start(concurrency=concurrency)
    assert sound.result(20) == "sound"
    assert [wait_state(job, "dead").reason for job in jobs] == ["unreadable"] * 5
    assert (len(list(m.app.jobs(state="dead"))), len(pool.records("worker started"))) == (5, 1)


def test_last_attempt_fails(project):
    m = project.write("""
        @app.task(retry=Retry(max_attempts=3, base_delay=0.01))
        def charge(card, *, cents):
            note("ran", attempt=current_job().attempt, last=current_job().is_last_attempt)
            if not flagged("mended") or current_job().attempt == 1:
                raise ConnectionError("bank is down")
            return cents
    """)
    project.start()
    job = m.charge.enqueue("visa", cents=5)
    with pytest.raises(JobFailed, match="bank is down"):
        job.result(20)
    info = job.info()
    assert (info.state, info.reason, info.next_run_at, info.attempts[-1].retry_at) == ("dead", "exhausted", None, None)
    assert (info.args, info.kwargs, counts(m.app)) == (("visa",), {"cents": 5}, {"dead": 1})
    assert [(note["attempt"], note["last"]) for note in project.notes()] == [(1, False), (2, False), (3, True)]

    project.flag("mended")
    job.retry()
    assert (job.result(20), outcomes(job)) == (5, ["failed"] * 4 + ["succeeded"])


def test_failed_attempt_and_failed_job_can_be_told_apart_in_the_api_the_logs_and_the_metrics(project):
    m = project.write("""
        @app.task(retry=Retry(max_attempts=2, base_delay=600))
        def fail(secret):
            raise ValueError("no")
    """)
    pool = project.start(metrics=METRICS)

    def metrics():
        labels = {"queue": "default", "task": "jobs.fail"}
        return (
            pool.metric("rerail_attempts_total", outcome="failed", **labels),
            pool.metric("rerail_retries_total", **labels),
            pool.metric("rerail_dead_letters_total", reason="exhausted", **labels),
        )

    job = m.fail.enqueue("hunter2")
    info = wait_attempts(job, 1)
    assert (info.state, info.reason, info.next_run_at) == ("retrying", None, info.attempts[0].retry_at)
    with pytest.raises(TimeoutError):
        job.result(0)
    [record] = pool.wait_log("attempt failed, will retry")
    assert (record["level"], record["job_id"], record["attempt"], record["retry_in"] >= 300) == (
        "warning",
        job.id,
        1,
        1,
    )
    wait_for(lambda: metrics() == (1, 1, 0))

    job.retry()
    with pytest.raises(JobFailed):
        job.result(20)
    [record] = pool.wait_log("job dead-lettered")
    assert (record["level"], record["job_id"], record["attempt"], record["reason"]) == ("error", job.id, 2, "exhausted")
    wait_for(lambda: metrics() == (2, 1, 1))
    assert (len(pool.records("attempt failed, will retry")), "hunter2" in pool.log) == (1, False)
