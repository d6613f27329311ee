"""The nine promises, and the awkward moments at which they are easiest to break."""

import random
import signal
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import uuid4
from zoneinfo import ZoneInfo

import psutil
import pytest

from rerail import App
from rerail.scheduler.chores import Chores
from rerail.store.policies import Retention
from rerail.store.scripts import script
from tests.engine.common import HELD, METRICS, counts, kill, wait_attempts, wait_counts
from tests.support.history import outcomes
from tests.support.proxy import Proxy
from tests.support.waiting import wait_for, wait_state

FLAKY = """
@app.task(retry=Retry(max_attempts=1000, max_crashes=1000, base_delay=0.01, max_delay=0.02))
def flaky(n):
    note("ran", n=n)
    if n % 7 == 0:
        time.sleep(0.003)
    if n % 2 and not flagged("mended"):
        raise ValueError
    if n % 50 == 0:
        raise GiveUp
    note("done", n=n)
"""


def kill_one(pool, role):
    with suppress(psutil.Error):
        random.choice(wait_for(lambda: pool.children(role))).kill()


def wait_progress(project):
    ledger = project.folder / "ledger"
    size = wait_for(lambda: ledger.exists() and ledger.stat().st_size)
    wait_for(lambda: ledger.stat().st_size > size + 1000)


def check_agreement(info):
    last = info.attempts[-1] if info.attempts else None
    assert (info.next_run_at is not None) == (info.state in ("scheduled", "retrying")), info
    assert (info.reason is not None) == (info.state == "dead"), info
    assert (info.state == "succeeded") == bool(last and last.outcome == "succeeded"), info
    if info.state == "retrying":
        assert info.next_run_at == last.retry_at, info
    if last and last.outcome in ("failed", "crashed", "lost"):
        assert (last.retry_at is None) == (info.state == "dead"), info


@contextmanager
def schedulers_that_ignore_the_lock(url, count):
    stop, together = threading.Event(), threading.Barrier(count)

    def lead(name):
        chores = Chores(App(url).store, name, Retention(None, 1 << 30, None))
        chores.serve(["default"])
        together.wait()
        while not stop.wait(0.001):
            chores.wake("default")
            chores.turn()

    threads = [threading.Thread(target=lead, args=(f"rogue-{n}",)) for n in range(count)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()


@pytest.mark.parametrize("concurrency", [1, 8])
def test_promise_1_nothing_accepted_is_lost_whichever_process_is_killed(project, concurrency):
    m = project.write(FLAKY)
    m.app.enqueue_many(m.flaky.prepare(n) for n in range(1000))
    settings = {"workers": 2, "concurrency": concurrency, "lease_timeout": 2}
    pool = project.start(**settings)
    for role in ["worker", "scheduler", "worker", "worker"]:
        wait_progress(project)
        kill_one(pool, role)
    wait_progress(project)
    family = pool.family()
    pool.signal(signal.SIGKILL)
    wait_for(lambda: all(map(is_gone, family)), what="the children to die with their supervisor")

    project.flag("mended")
    project.start(**settings)
    wait_counts(m.app, succeeded=980, dead=20)
    assert {note["n"] for note in project.notes("done")} == {n for n in range(1000) if n % 50}


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_promise_2_job_is_in_one_state_which_agrees_with_its_history_and_next_run(project):
    m = project.write(FLAKY)
    jobs = m.app.enqueue_many(m.flaky.using(delay=n / 100).prepare(n) for n in range(100))
    project.start(workers=2)

    def look():
        found = counts(m.app)
        assert sum(found.values()) == 100, found
        for job in jobs:
            check_agreement(job.info())
        return found

    wait_for(lambda: "scheduled" not in look() and len(jobs[99].info().attempts) > 5)
    project.flag("mended")
    wait_for(lambda: look() == {"succeeded": 98, "dead": 2})
    assert sorted(info.id for info in m.app.jobs()) == sorted(job.id for job in jobs)


def test_promise_3_no_crash_falls_between_a_failed_attempt_and_its_retry(project):
    m = project.write(FLAKY)
    jobs = m.app.enqueue_many(m.flaky.prepare(n) for n in range(1, 60, 2))
    pool = project.start(workers=3)
    for _ in range(6):
        wait_progress(project)
        kill_one(pool, "worker")
        for job in jobs:
            check_agreement(job.info())
    project.flag("mended")
    wait_counts(m.app, succeeded=30)
    runs = Counter(note["n"] for note in project.notes("ran"))
    assert all(info.attempts[-1].number >= runs[info.args[0]] for info in m.app.jobs())


def test_promise_4_due_job_becomes_runnable_once_and_never_early_however_many_lead(project):
    m = project.write(HELD)
    project.start(workers=2)
    due = [time.time() + 0.3 + n / 500 for n in range(400)]
    with schedulers_that_ignore_the_lock(project.url, 3):
        m.app.enqueue_many(m.quick.using(at=datetime.fromtimestamp(at, UTC)).prepare(n) for n, at in enumerate(due))
        wait_counts(m.app, succeeded=400)
    assert sorted(note["n"] for note in project.notes()) == list(range(400))
    assert [note for note in project.notes() if note["at"] < due[note["n"]]] == []


def test_promise_5_live_job_is_not_taken_away_even_if_it_holds_the_gil(project):
    m = project.write("""
        import ctypes

        @app.task
        def hog():
            note("started")
            return ctypes.PyDLL(None).sleep(5)
    """)
    job = m.hog.enqueue()
    project.start(workers=2, concurrency=2, lease_timeout=2)
    assert (job.result(30), outcomes(job), len(project.notes())) == (0, ["succeeded"], 1)


def test_promise_6_stale_owner_changes_nothing(project):
    m = project.write("""
        @app.task(retry=Retry(base_delay=0))
        def who():
            note("started")
            hold(f"attempt-{current_job().attempt}")
            return current_job().attempt
    """)
    frozen, job = project.start(lease_timeout=2, metrics=METRICS), m.who.enqueue()
    project.wait_notes("started")
    frozen.signal_all(signal.SIGSTOP)
    project.start()
    project.wait_notes("started", 2)
    before = job.info()

    project.flag("attempt-1")
    frozen.signal_all(signal.SIGCONT)
    wait_for(lambda: frozen.metric("rerail_stale_writes_total"))
    assert job.info() == before
    project.flag("attempt-2")
    assert (job.result(20), outcomes(job)) == (2, ["lost", "succeeded"])


def test_promise_7_no_job_dies_for_a_deploy(project):
    source = """
        @app.task(retry=Retry(max_attempts=1, max_crashes=1))
        def fragile(stubborn):
            note("started")
            try:
                hold("go")
            finally:
                if stubborn:
                    hold("go")
    """
    m = project.write(source)
    jobs = m.fragile.enqueue(False), m.fragile.enqueue(True)
    for round, number in enumerate([signal.SIGTERM, signal.SIGQUIT], 1):
        pool = project.start(workers=2, shutdown_timeout=0.1)
        project.wait_notes("started", 2 * round)
        pool.signal(number)
        assert (pool.wait(), counts(m.app)) == (0, {"waiting": 2})
    project.flag("go")
    project.start()
    assert [(job.result(20), outcomes(job)) for job in jobs] == [(None, ["interrupted"] * 2 + ["succeeded"])] * 2


@pytest.mark.parametrize("concurrency", [1, 8])
def test_promise_7_no_job_dies_because_another_crashed_its_worker(project, concurrency):
    m = project.write("""
        @app.task(retry=Retry(max_attempts=1, max_crashes=1))
        def fragile(poison):
            time.sleep(0.002)
            if poison:
                os._exit(9)
    """)
    jobs = m.app.enqueue_many(m.fragile.prepare(n == 30) for n in range(60))
    project.start(concurrency=concurrency)
    wait_counts(m.app, succeeded=59, dead=1)
    assert (jobs[30].info().reason, jobs[30].info().attempts[-1].error) == (
        "crashes",
        "its worker exited with status 9",
    )


def test_promise_8_arguments_arrive_as_they_were_sent_or_are_refused_by_name(project):
    m = project.write("@app.task\ndef show(value, **more): return repr((value, more)), value")
    project.start()
    values = [None, True, 1, 1.0, -0.0, 2**200, "é\0", b"\xff", bytearray(b"a"), (1, [2, (3,)]), {1}, frozenset({2})]
    values += [{1: "a", (2,): None}, Decimal("1.10"), uuid4(), Path("/a"), date(2024, 2, 29), timedelta(days=-1)]
    values += [datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris")), datetime(2024, 1, 1)]
    for value, job in [(value, m.show.enqueue(value, again=value)) for value in values]:
        seen, returned = job.result(20)
        assert (seen, repr(returned)) == (repr((value, {"again": value})), repr(value))
    with pytest.raises(TypeError, match="'again'"):
        m.show.enqueue(1, again={"a": [threading.Lock()]})


def test_promise_9_every_script_is_safe_to_send_twice(project, redis):
    with Proxy(redis.port) as proxy:
        project.url = proxy.url
        m = project.write("""
            @app.task(retry=Retry(base_delay=0.01))
            def second_time():
                note("ran")
                assert current_job().attempt == 2
        """)
        for name in "enqueue_plain", "enqueue", "publish", "heartbeat", "promote", "reclaim", "trim":
            proxy.drop_reply(redis.ask("SCRIPT", "LOAD", script(name).source))
        jobs = [m.second_time.using(delay=delay).enqueue() for delay in (None, None, 0.01, 0.01)]
        pool = project.start(metrics=METRICS)
        wait_counts(m.app, succeeded=4)
        wait_for(lambda: proxy.dropped == 7)
        for matching in [b"AssertionError", script("exchange").sha] * 2:  # the first is in a failure's report
            proxy.drop_reply(matching)
            jobs.append(m.second_time.enqueue())
            wait_counts(m.app, succeeded=len(jobs))
        assert [outcomes(job) for job in jobs] == [["failed", "succeeded"]] * 8
        wait_for(lambda: pool.metric("rerail_attempts_total") >= 16)
        assert (pool.metric("rerail_attempts_total"), proxy.dropped) == (16, 11)
        assert (len(project.notes()), pool.metric("rerail_retries_total")) == (16, 8)


def test_worker_dies_after_the_task_failed_and_before_the_retry_was_recorded(project, redis):
    with Proxy(redis.port) as proxy:
        m = project.write("""
            @app.task(retry=Retry(base_delay=0.01))
            def fail_once():
                note("started")
                hold("go")
                if current_job().attempt == 1:
                    raise ValueError("the real cause")
        """)
        pool, job = project.start(redis_url=proxy.url), m.fail_once.enqueue()
        worker = project.wait_notes("started")[0]["pid"]
        proxy.partition()
        project.flag("go")
        wait_for(lambda: worker in [record["pid"] for record in pool.records("outage")])
        kill(worker)
        pool.wait_log("worker died")
        assert (job.info().state, outcomes(job)) == ("running", [])
        proxy.heal()
        job.result(20)
        assert [attempt.error for attempt in job.info().attempts] == ["ValueError: the real cause", None]


def test_worker_dies_before_even_its_journal_has_the_failure(project):
    m = project.write("""
        @app.middleware
        def die_on_failure():
            try:
                yield
            except ValueError:
                os.kill(os.getpid(), signal.SIGKILL)

        @app.task(retry=Retry(base_delay=0.01))
        def fail_once():
            if current_job().attempt == 1:
                raise ValueError
    """)
    project.start()
    job = m.fail_once.enqueue()
    assert (job.result(20), outcomes(job)) == (None, ["crashed", "succeeded"])


def test_two_schedulers_promote_the_same_due_jobs_at_once(project, redis):
    m = project.write(HELD)
    at = datetime.now(UTC) + timedelta(seconds=0.7)
    m.app.enqueue_many(m.quick.using(at=at).prepare(n) for n in range(3000))
    with schedulers_that_ignore_the_lock(project.url, 2):
        wait_counts(m.app, waiting=3000)
    assert redis.ask("LLEN", m.app.store.prefix("default") + b"lane:0") == 3000
    assert project.start("--burst", wait=False).wait() == 0
    assert sorted(note["n"] for note in project.notes()) == list(range(3000))


def test_retry_comes_due_while_every_worker_is_busy(project):
    m = project.write(
        HELD
        + """
@app.task(retry=Retry(max_attempts=2, base_delay=0.3))
def fail_once():
    assert current_job().attempt == 2
"""
    )
    job, blocker = m.fail_once.enqueue(), m.held.enqueue("go")
    project.start()
    project.wait_notes("started")
    wait_attempts(job, 1)
    info = wait_state(job, "waiting")
    assert (info.next_run_at, outcomes(job), counts(m.app)) == (None, ["failed"], {"waiting": 1, "running": 1})
    project.flag("go")
    assert (job.result(20), outcomes(job), outcomes(blocker)) == (None, ["failed", "succeeded"], ["succeeded"])
