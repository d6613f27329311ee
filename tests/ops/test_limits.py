"""Time limits, recycling and process titles."""

from collections import Counter

import pytest

from tests.ops.support import ANY_PORT, TASKS, wait_gone
from tests.support.history import outcomes
from tests.support.waiting import wait_for, wait_state

LIMITED = f"""{TASKS}
@app.task(timeout=1, retry=Retry(max_attempts=1))
def overrun(how):
    children = [subprocess.Popen(["sleep", "600"], start_new_session=own).pid for own in (False, True)]
    daemon = subprocess.check_output("setsid sleep 600 >/dev/null & echo $!", shell=True, env={{}})
    note("started", pids=[*children, int(daemon)])
    try:
        if how == "sleep":
            time.sleep(600)
        elif how == "gil":
            import ctypes
            ctypes.PyDLL(None).pthread_sigmask(signal.SIG_BLOCK.value, b"\\xff" * 128, None)
            sum(range(10**15))
        elif how == "crash":
            os._exit(1)
    finally:
        note("cleaned up")
"""


@pytest.mark.parametrize(("how", "outcome"), [("sleep", "timed_out"), ("gil", "timed_out"), ("crash", "crashed")])
def test_a_job_that_is_ended_takes_every_process_that_it_started(project, how, outcome):
    jobs = project.write(LIMITED)
    project.start()
    job = jobs.overrun.enqueue(how)
    wait_state(job, "dead")
    assert outcomes(job) == [outcome]
    assert bool(project.notes("cleaned up")) == (how == "sleep")
    wait_gone(*project.notes("started")[0]["pids"])
    wait_state(jobs.quick.enqueue(), "succeeded")


def test_a_daemon_alone_is_enough_to_replace_the_worker_of_a_timed_out_job(project):
    jobs = project.write(LIMITED.replace("for own in (False, True)", "for own in ()"))
    project.start()
    wait_state(jobs.overrun.enqueue("sleep"), "dead")
    assert wait_gone(*project.notes("started")[0]["pids"])


def test_a_time_limit_holds_while_redis_hangs(project, redis):
    job = project.write(LIMITED).overrun.enqueue("gil")
    project.start()
    (started,) = project.wait_notes("started")
    redis.freeze()
    wait_gone(started["pid"], *started["pids"])
    redis.thaw()
    wait_state(job, "dead")
    assert outcomes(job) == ["timed_out"]


def test_max_jobs_recycles_between_jobs_and_not_all_workers_at_once(project):
    jobs = project.write(TASKS)
    pool = project.start(workers=2, max_jobs=40, metrics=ANY_PORT)
    jobs.app.enqueue_many(jobs.quick.prepare() for _ in range(400))
    wait_for(lambda: pool.metric("rerail_attempts_total", outcome="succeeded") == 400)
    done_by = Counter(note["pid"] for note in project.notes("quick"))
    replaced = pool.records("worker is being replaced")
    assert pool.metric("rerail_attempts_total") == done_by.total() == 400
    assert all(done_by[record["pid"]] == (40, 38)[record["slot"]] for record in replaced)
    assert pool.metric("rerail_worker_restarts_total", reason="max_jobs") >= len(replaced) >= 8


@pytest.mark.parametrize("concurrency", [1, 4])
def test_max_memory_recycles_after_the_job_that_passed_it(project, concurrency):
    jobs = project.write(f"""{TASKS}
@app.task
def leak(kept=[]):
    kept.append(b"x" * 100_000_000)
    return os.getpid()
""")
    pool = project.start(max_memory="100MB", concurrency=concurrency, metrics=ANY_PORT)
    wait_gone((job := jobs.leak.enqueue()).result(20))
    wait_state(jobs.quick.enqueue(), "succeeded")
    assert outcomes(job) == ["succeeded"]
    assert pool.metric("rerail_worker_restarts_total", reason="max_memory") == 1


def test_titles_show_role_and_task_but_no_argument_or_password(project, redis):
    redis.ask("ACL", "SETUSER", "pool", "on", ">hunter2", "~*", "&*", "+@all")
    project.write(TASKS).held.enqueue("private")
    pool = project.start("--redis-url", redis.url.replace("//", "//pool:hunter2@"), redis_url=None, metrics=ANY_PORT)
    project.wait_notes("private")
    expected = ["exporter", "scheduler [leader]", "supervisor [jobs:app]", "worker 0 [jobs.held]"]

    def titles():
        return sorted(" ".join(process.cmdline()).strip() for process in pool.family())

    assert wait_for(lambda: titles() == [f"rerail: {title}" for title in expected])
