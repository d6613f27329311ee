from datetime import UTC, datetime, timedelta

import pytest

from rerail import App, Circuit, JobConflict, JobFailed, Rate
from tests.support.waiting import wait_for, wait_state

JOBS = """
@app.task(queue="alerts")
def mourn(job_id):
    note("mourn", id=job_id, queue=current_job().queue)

@app.task(retry=Retry(max_attempts=2, base_delay=0, max_crashes=2), on_dead=mourn)
def work(name, how="return"):
    note("start", name=name)
    if how == "raise" or (how == "raise once" and current_job().attempt == 1):
        raise ValueError
    if how == "give up":
        raise GiveUp("no")
    if how == "crash":
        os._exit(1)
    if how.startswith("hang"):
        try:
            hold("finish")
        finally:
            note("clean-up", stopping=current_job().stopping)
    if how == "hang and raise":
        raise ValueError

@app.task
async def awork(name, how):
    note("start", name=name)
    try:
        await ahold("finish")
    finally:
        note("clean-up", stopping=current_job().stopping)

@app.task
def stubborn():
    note("start")
    while True:
        try:
            time.sleep(100)
        except BaseException:
            pass
"""


def order(project, count):
    return [note["name"] for note in project.wait_notes("start", count)]


def test_higher_priorities_go_first_and_each_is_first_in_first_out(project):
    jobs = project.write(JOBS)
    sent = [(priority, n) for n in range(100) for priority in (0, 7, -3)]
    jobs.app.enqueue_many(jobs.work.using(priority=priority).prepare([priority, n]) for priority, n in sent)
    project.start()
    assert order(project, 300) == [[priority, n] for priority in (7, 0, -3) for n in range(100)]


def test_a_retry_keeps_its_priority(project):
    jobs = project.write(JOBS)
    jobs.work.enqueue("ordinary")
    jobs.work.using(priority=1).enqueue("urgent", "raise once")
    project.start()
    assert order(project, 3) == ["urgent", "urgent", "ordinary"]


def test_a_job_past_expires_is_cancelled_wherever_it_waits(project):
    jobs = project.write(JOBS)
    waiting = jobs.work.using(expires=datetime.now(UTC) - timedelta(seconds=1)).enqueue("waiting")
    project.start()
    scheduled = jobs.work.using(expires=0.1, delay=3600).enqueue("scheduled")
    retrying = jobs.work.using(expires=1.5, retry=jobs.Retry(base_delay=3600)).enqueue("retrying", "raise")
    unserved = jobs.work.using(expires=0.1, queue="nobody").enqueue("unserved")
    for job in (waiting, scheduled, retrying, unserved):
        assert wait_state(job, "cancelled").reason == "expired"
    assert order(project, 1) == ["retrying"]

    waiting.retry()
    assert waiting.result(10) is None
    assert waiting.info().expires_at is None


def test_a_running_job_outlives_expires_but_gets_no_retry(project):
    jobs = project.write(JOBS)
    project.start(workers=2)
    good, bad = (jobs.work.using(expires=1.5).enqueue(how, how) for how in ("hang", "hang and raise"))
    project.wait_notes("start", 2)
    wait_for(lambda: datetime.now(UTC) > bad.info().expires_at)
    project.flag("finish")
    assert good.result(10) is None
    assert wait_state(bad, "cancelled").reason == "expired"


def test_on_dead_runs_once_in_its_own_queue_whatever_killed_the_job(project):
    jobs = project.write(JOBS)
    project.start()
    project.start()
    sent = [jobs.work.enqueue(how, how) for how in ("raise", "give up", "crash", "return")]
    reasons = [wait_state(job, "dead", "succeeded").reason for job in sent]
    assert reasons == ["exhausted", "permanent", "crashes", None]
    wait_for(lambda: jobs.app.stats()["alerts"]["succeeded"] == 3)
    assert sorted((note["id"], note["queue"]) for note in project.notes("mourn")) == sorted(
        (job.id, "alerts") for job in sent[:3]
    )


def test_on_dead_follows_a_job_that_died_with_its_host(project):
    jobs = project.write(JOBS)
    doomed = project.start(lease_timeout=2)
    job = jobs.work.using(retry=jobs.Retry(max_crashes=1)).enqueue("lost", "hang")
    project.wait_notes("start")
    doomed.kill()
    project.start("-q", "alerts")
    assert [note["id"] for note in project.wait_notes("mourn")] == [job.id]


def test_cancelling_a_job_that_is_not_running_ends_it_at_once(project):
    jobs = project.write(JOBS)
    waiting, scheduled = jobs.work.enqueue("waiting"), jobs.work.using(delay=0.01).enqueue("scheduled")
    waiting.cancel()
    scheduled.cancel()
    retrying = jobs.work.using(retry=jobs.Retry(base_delay=3600)).enqueue("retrying", "raise")
    project.start()
    wait_state(retrying, "retrying")
    retrying.cancel()
    for job in (waiting, scheduled, retrying):
        with pytest.raises(JobFailed, match="cancelled"):
            job.result(0)
    last = jobs.work.enqueue("last")
    last.result(10)
    assert order(project, 2) == ["retrying", "last"]
    with pytest.raises(JobConflict, match="is succeeded"):
        last.cancel()


@pytest.mark.parametrize("concurrency", [1, 4])
@pytest.mark.parametrize("task", ["work", "awork"])
def test_cancelling_a_running_job_stops_it_and_lets_it_clean_up(project, task, concurrency):
    jobs = project.write(JOBS)
    pool = project.start(concurrency=concurrency)
    job = getattr(jobs, task).enqueue("running", "hang")
    project.wait_notes("start")
    with pytest.raises(JobConflict, match="is running"):
        job.delete()
    job.cancel()
    assert [attempt.outcome for attempt in wait_state(job, "cancelled").attempts] == ["cancelled"]
    assert [note["stopping"] for note in project.notes("clean-up")] == [True]
    assert len(pool.records("worker started")) == 1


def test_a_job_that_ignores_its_cancel_is_killed(project):
    jobs = project.write(JOBS)
    project.start()
    job = jobs.stubborn.enqueue()
    project.wait_notes("start")
    job.cancel()
    assert [attempt.outcome for attempt in wait_state(job, "cancelled").attempts] == ["cancelled"]
    assert jobs.work.enqueue("next").result(10) is None


def function(job_id):
    pass


@pytest.mark.parametrize(
    ("define", "cause"),
    [
        (lambda app: Rate(0), "count must be"),
        (lambda app: Rate(1.5), "count must be"),
        (lambda app: Rate(1, per=0), "per must be more than zero"),
        (lambda app: Rate(1, per=float("nan")), "per"),
        (lambda app: Circuit(""), "circuit's name"),
        (lambda app: Circuit("c", failures=0), "failures must be"),
        (lambda app: Circuit("c", cooldown=-1), "cooldown"),
        (lambda app: Circuit("c", on=[ValueError()]), "on must be exception classes"),
        (lambda app: app.task(function, max_running=0), "max_running must be"),
        (lambda app: app.task(function, rate=10), "rate must be a Rate"),
        (lambda app: app.task(function, priority=1001), "priority must be"),
        (lambda app: app.task(function, on_dead=function), "on_dead must be a task"),
        (lambda app: app.task(function, on_dead=app.task(lambda: None, name="x")), "dead job's id"),
        (lambda app: app.task(function).using(key_ttl=5).prepare(1), "key_ttl needs a key"),
        (lambda app: app.task(function).using(key="k", key_until="done"), "key_until must be"),
        (lambda app: app.task(function).using(group="a\tb"), "group must be"),
        (lambda app: app.schedule(app.task(function), cron="61 * * * *", args=[1]), "61"),
        (lambda app: app.schedule(app.task(function), cron="@daily", timezone="Europe/Berln", args=[1]), "Berln"),
        (lambda app: app.schedule(app.task(function), every=0, args=[1]), "every"),
        (lambda app: app.schedule(app.task(function), args=[1]), "cron"),
    ],
)
def test_a_bad_definition_fails_where_it_is_made_with_the_cause(define, cause):
    with pytest.raises(ValueError, match=cause):
        define(App())


def test_two_circuits_with_one_name_must_agree():
    app = App()
    app.task(function, name="a", circuit=Circuit("smtp"))
    app.task(function, name="b", circuit=Circuit("smtp"))
    with pytest.raises(ValueError, match="'smtp' has different settings in tasks 'a' and 'c'"):
        app.task(function, name="c", circuit=Circuit("smtp", failures=6))
