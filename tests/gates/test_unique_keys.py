import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from rerail import JobConflict
from tests.support.waiting import wait_for, wait_state

JOBS = """
@app.task(retry=Retry(max_attempts=1))
def work(how="return"):
    note("start", how=how)
    if how == "raise":
        raise ValueError
    if how == "crash":
        os._exit(1)
    if how == "hang":
        hold("finish")

@app.task
def other(): pass
"""


def test_fifty_producers_racing_on_one_key_make_one_job(project):
    jobs = project.write(JOBS)
    line = threading.Barrier(50)

    def race(_):
        line.wait()
        return jobs.work.using(key="k").enqueue().id

    with ThreadPoolExecutor(50) as threads:
        assert len(set(threads.map(race, range(50)))) == 1
    assert jobs.app.stats()["default"]["waiting"] == 1


def test_a_key_belongs_to_one_task_and_queue(project):
    jobs = project.write(JOBS)
    tasks = (jobs.work, jobs.other, jobs.work.using(queue="elsewhere"), jobs.work)
    first, *others, again = jobs.app.enqueue_many(task.using(key="k").prepare() for task in tasks)
    assert again == first
    assert len({first, *others}) == 3


def test_every_end_of_a_job_releases_its_key(project):
    jobs = project.write(JOBS)
    project.start()
    keyed = jobs.work.using(key="k")
    ends = [
        lambda: wait_state(keyed.enqueue("return"), "succeeded"),
        lambda: wait_state(keyed.enqueue("raise"), "dead"),
        lambda: wait_state(keyed.enqueue("crash"), "dead"),
        lambda: wait_state(keyed.using(timeout=0.05).enqueue("hang"), "dead"),
        lambda: wait_state(keyed.using(delay=3600, expires=0.05).enqueue(), "cancelled"),
        lambda: keyed.using(delay=3600).enqueue().cancel(),
        lambda: keyed.using(delay=3600).enqueue().delete(),
    ]
    for end in ends:
        end()
        prepared = keyed.using(delay=3600).prepare()
        job = prepared.enqueue()
        assert job.id == prepared.id
        job.delete()


def test_a_retrying_or_cancelling_job_keeps_its_key(project):
    jobs = project.write(JOBS)
    pool = project.start()
    retrying = jobs.work.using(key="a", retry=jobs.Retry(base_delay=3600)).enqueue("raise")
    wait_state(retrying, "retrying")
    assert jobs.work.using(key="a").enqueue() == retrying

    running = jobs.work.using(key="b").enqueue("hang")
    project.wait_notes("start", 2)
    pool.signal(jobs.signal.SIGSTOP)  # no heartbeat delivers the cancel
    running.cancel()
    assert jobs.work.using(key="b").enqueue() == running
    pool.signal(jobs.signal.SIGCONT)
    wait_state(running, "cancelled")
    assert jobs.work.using(key="b").enqueue() != running


def test_only_the_holder_releases_a_key(project):
    jobs = project.write(JOBS)
    keyed = jobs.work.using(key="k")
    old = keyed.enqueue()
    old.cancel()
    holder = keyed.enqueue()
    with pytest.raises(JobConflict, match="another job holds its key"):
        old.retry()
    old.delete()
    assert keyed.enqueue() == holder


def test_a_retried_job_takes_its_key_again(project):
    keyed = project.write(JOBS).work.using(key="k")
    job = keyed.enqueue()
    job.cancel()
    job.retry()
    assert keyed.enqueue() == job


def test_key_ttl_holds_the_key_past_the_end(project):
    jobs = project.write(JOBS)
    project.start()
    long, short = jobs.work.using(key="long", key_ttl=3600), jobs.work.using(key="short", key_ttl=0.2)
    first, second = long.enqueue(), short.enqueue()
    first.result(10)
    second.result(10)
    wait_for(lambda: short.enqueue() != second)
    assert long.enqueue() == first


def test_key_until_started_debounces(project):
    jobs = project.write(JOBS)
    debounced = jobs.work.using(key="k", key_until="started", delay=0.05)
    first = debounced.enqueue("hang")
    assert debounced.enqueue("hang") == first
    project.start()
    project.wait_notes("start")
    second = debounced.using(delay=3600).enqueue()
    assert second != first
    project.flag("finish")
    first.result(10)
    assert debounced.enqueue() == second
