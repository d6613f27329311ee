"""Enqueueing: from threads and forks, with options, with bad input, and with no Redis."""

import multiprocessing
import socket
import traceback
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from rerail import App, JobFailed, JobNotFound, RerailError, Retry
from tests.engine.common import counts
from tests.support.history import outcomes
from tests.support.servers import Server
from tests.support.waiting import wait_state


@pytest.fixture
def m(project):
    return project.write("""
        @app.task
        def send(to, *, subject="Hi"):
            return [to, subject, current_job().meta]

        @app.task(queue="other")
        def fail():
            raise ValueError("no")

        @app.task(timeout=0.25)
        def nap(seconds):
            time.sleep(seconds)
    """)


def test_job_waits_runs_and_gives_its_result(project, m):
    job = m.send.enqueue("ann", subject="Yo")
    info = m.app.job(job.id).info()
    assert (info.id, info.task, info.queue, info.state) == (job.id, "jobs.send", "default", "waiting")
    assert (info.args, info.kwargs, info.attempts, info.next_run_at) == (("ann",), {"subject": "Yo"}, [], None)
    with pytest.raises(TimeoutError, match="still waiting"):
        job.result(timeout=0)

    project.start()
    assert job.result(20) == job.info().result == ["ann", "Yo", {}]
    [attempt] = job.info().attempts
    assert (attempt.number, attempt.outcome, attempt.error, attempt.retry_at) == (1, "succeeded", None, None)
    assert info.enqueued_at <= attempt.started_at <= attempt.finished_at <= datetime.now(UTC)
    job.delete()
    with pytest.raises(JobNotFound):
        job.result(0)


def test_options_apply_to_their_job_alone(project, m):
    project.start()
    at = datetime.now(UTC) + timedelta(seconds=0.4)
    timed, delayed = m.send.using(at=at).enqueue("a"), m.send.using(delay=timedelta(hours=1)).enqueue("b")
    moved = m.send.using(queue="other", meta={"tenant": 7}).enqueue("c")
    once = m.fail.using(retry=Retry(max_attempts=1)).enqueue()
    naps = m.nap.using(timeout=30).enqueue(0.4), m.nap.using(timeout=None).enqueue(0.4)

    assert wait_state(timed, "succeeded").attempts[0].started_at >= at
    info = delayed.info()
    assert (info.state, round((info.next_run_at - info.enqueued_at).total_seconds())) == ("scheduled", 3600)
    assert (moved.result(20), moved.info().queue) == (["c", "Hi", {"tenant": 7}], "other")
    with pytest.raises(JobFailed, match=r"dead \(exhausted\): ValueError: no"):
        once.result(20)
    assert [(job.result(20), outcomes(job)) for job in naps] == [(None, ["succeeded"])] * 2
    assert m.send.enqueue("d").result(20) == ["d", "Hi", {}]
    assert wait_state(m.fail.enqueue(), "retrying").reason is None


def test_prepared_job_is_sent_later_and_once_with_the_arguments_it_had(m):
    to = ["ann"]
    prepared = m.send.prepare(to)
    to.append("bob")
    assert counts(m.app) == {}
    assert prepared.enqueue().id == prepared.enqueue().id == prepared.id
    assert [info.args for info in m.app.jobs()] == [(["ann"],)]


def test_enqueue_many_takes_any_tasks_and_any_length_and_keeps_their_order(m):
    jobs = m.app.enqueue_many(m.send.prepare(n) if n % 5 else m.fail.prepare() for n in range(2600))
    assert [job.info().args for job in (jobs[0], jobs[1], jobs[-1])] == [(), (1,), (2599,)]
    assert (counts(m.app), counts(m.app, "other")) == ({"waiting": 2080}, {"waiting": 520})
    assert {info.id for info in m.app.jobs(state="waiting", queue="other", task=m.fail)} == {j.id for j in jobs[::5]}
    assert list(m.app.jobs(state="dead")) == m.app.enqueue_many([]) == []


def test_enqueue_many_sends_large_jobs_before_it_asks_for_more(m):
    stored = []

    def large():
        for _ in range(3):
            yield m.send.prepare("x" * 1_000_000)
            stored.append(counts(m.app)["waiting"])

    m.app.enqueue_many(large())
    assert stored == [1, 2, 3]


def test_enqueue_many_refuses_a_job_that_is_already_sent(m):
    with pytest.raises(TypeError, match=r"takes what task\.prepare\(\.\.\.\) returns, not Job"):
        m.app.enqueue_many([m.send.enqueue(1)])


def test_producer_without_the_code_enqueues_by_name(project, m):
    project.start()
    job = App(project.url).task_named("jobs.send", queue="other").enqueue("ann", subject="Yo")
    assert job.result(20) == ["ann", "Yo", {}]


def test_threads_share_an_app_and_each_gets_its_own_replies(m):
    def produce(thread):
        return [m.send.enqueue((thread, n)).info().args for n in range(60)]

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(produce, range(8))) == [[((t, n),) for n in range(60)] for t in range(8)]
    assert counts(m.app) == {"waiting": 480}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_parent_and_forked_children_enqueue_side_by_side(m):
    def produce(who):
        for n in range(100):
            assert m.send.enqueue((who, n)).info().args == ((who, n),)

    m.send.enqueue("opens the connection")
    children = [multiprocessing.get_context("fork").Process(target=produce, args=(n,)) for n in range(3)]
    for child in children:
        child.start()
    produce("parent")
    for child in children:
        child.join()
    assert ([child.exitcode for child in children], counts(m.app)) == ([0] * 3, {"waiting": 401})


def test_bad_input_is_refused_by_name_and_nothing_is_sent(m):
    deep = []
    for _ in range(5000):
        deep = [deep]
    calls = [
        (TypeError, "jobs.send.*'to'", lambda: m.send.enqueue()),
        (TypeError, "jobs.send.*'subjekt'", lambda: m.send.enqueue("a", subjekt="b")),
        (TypeError, "jobs.send", lambda: m.send.enqueue("a", "b")),
        (TypeError, "'subject'", lambda: m.send.enqueue("a", subject=[object()])),
        (TypeError, "'to'", lambda: m.send.enqueue(deep)),
        (TypeError, "meta", lambda: m.send.using(meta={"a": object()}).enqueue("a")),
        (ValueError, "jobs.send.*max_payload", lambda: m.send.enqueue(bytes(5 << 20))),
        (ValueError, "at .*(time ?zone|aware)", lambda: m.send.using(at=datetime(2030, 1, 1))),
        (ValueError, "delay", lambda: m.send.using(delay=float("nan"))),
        (ValueError, "delay", lambda: m.send.using(delay=-1)),
        (ValueError, "timeout", lambda: m.send.using(timeout=-1)),
        (ValueError, "delay or at", lambda: m.send.using(delay=1, at=datetime.now(UTC))),
        (ValueError, "Did you mean 'delay'", lambda: m.send.using(dealy=1)),
        (ValueError, "queue", lambda: m.send.using(queue="a}b")),
        (ValueError, "max_attempts", lambda: Retry(max_attempts=0)),
        (ValueError, "jitter", lambda: Retry(jitter=float("nan"))),
        (ValueError, "base_delay", lambda: Retry(base_delay=-1)),
    ]
    for error, naming, call in calls:
        with pytest.raises(error, match=naming):
            call()
    assert list(m.app.jobs()) == []


def test_unreachable_or_refusing_redis_is_an_error_that_shows_no_password():
    def complaint(port):
        url = f"redis://:hunter2@127.0.0.1:{port}/0"
        with pytest.raises(RerailError, match=f"127.0.0.1:{port}") as raised:
            App(url).task_named("send").enqueue()
        return "".join(traceback.format_exception(raised.value))

    with (
        socket.socket() as closed,
        socket.create_server(("127.0.0.1", 0)) as silent,
        Server("--requirepass", "another") as locked,
        ThreadPoolExecutor(3) as threads,
    ):
        closed.bind(("127.0.0.1", 0))
        ports = closed.getsockname()[1], silent.getsockname()[1], locked.port
        assert ["hunter2" in text for text in threads.map(complaint, ports, timeout=30)] == [False] * 3


def test_waiting_job_with_one_small_argument_takes_at_most_200_bytes(redis, m):
    m.send.enqueue(0)
    before = int(redis.info("used_memory"))
    m.app.enqueue_many(m.send.prepare(n) for n in range(30_000))
    assert (int(redis.info("used_memory")) - before) / 30_000 <= 200
