"""Ways in which job systems are known to fail their users, where no other test rules them out."""

import signal
import time

import psutil
import pytest

from rerail.store.scripts import script
from tests.chaos.faults import WRONG_CLOCK
from tests.ops.support import wait_gone
from tests.support.history import outcomes
from tests.support.project import RERAIL, Pool
from tests.support.proxy import Proxy
from tests.support.waiting import wait_for, wait_state

TASKS = """
import ctypes, subprocess

def true_time():
    return time.clock_gettime(time.CLOCK_REALTIME)

@app.task(retry=Retry(base_delay=0.5, jitter=0))
def stamp(failures=0):
    note("ran", true=true_time())
    if current_job().attempt <= failures:
        raise ConnectionError

@app.task
def held():
    note("held")
    hold("go")

@app.task(retry=Retry(base_delay=0, max_crashes=2))
def crash(how):
    if how == "exit":
        os._exit(0)
    if how == "segfault":
        ctypes.string_at(0)
    os.kill(os.getpid(), signal.SIGKILL)

@app.task(timeout=0.5, retry=Retry(max_attempts=1))
def swallow(then):
    note("child", child=subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
    while True:
        try:
            hold("never")
        except BaseException:
            if then == "returns":
                return
"""


def test_stop_between_the_lease_and_the_start_hands_the_job_back(project, redis):
    jobs = project.write(TASKS)
    with Proxy(redis.port) as proxy:
        pool = project.start(redis_url=proxy.url, shutdown_timeout=600)
        jobs.held.enqueue()
        project.wait_notes("held")
        family = pool.family()
        proxy.drop_reply(script("exchange").sha, times=1000)  # so that the worker never learns of its lease
        job = jobs.stamp.enqueue()
        project.flag("go")
        wait_state(job, "running")
        assert pool.stop() == 0
    assert (job.info().state, outcomes(job), len(project.notes())) == ("waiting", [], 1)
    assert psutil.wait_procs(family, 0)[1] == []


def test_leases_hold_until_the_drain_ends_and_a_delay_may_outlast_them(project):
    jobs = project.write(TASKS)
    job, draining = jobs.held.enqueue(), project.start(lease_timeout=2, shutdown_timeout=600)
    project.wait_notes("held")
    project.start(lease_timeout=2)
    draining.signal(signal.SIGTERM)
    draining.wait_log("stopping")
    delayed = jobs.stamp.using(delay=5).enqueue()
    delayed.result(30)
    project.flag("go")
    assert draining.wait() == 0
    assert (outcomes(job), outcomes(delayed), len(project.notes())) == (["succeeded"], ["succeeded"], 2)


def test_leader_that_wakes_from_a_freeze_repeats_nothing_and_steps_down(project):
    jobs = project.write(TASKS)
    first = project.start()
    first.wait_log("leading")
    batch = jobs.app.enqueue_many(jobs.stamp.using(delay=1).prepare() for _ in range(100))
    [leader] = first.children("scheduler")
    leader.suspend()
    project.start().wait_log("leading")
    project.wait_notes("ran", 100)
    leader.resume()
    first.wait_log("no longer leading")
    wait_for(lambda: jobs.app.stats()["default"]["succeeded"] == 100)
    assert ([outcomes(job) for job in batch], len(project.notes())) == ([["succeeded"]] * 100, 100)


def test_leader_that_lost_the_lock_in_a_partition_says_so(project, redis):
    project.write(TASKS)
    with Proxy(redis.port) as proxy:
        first = project.start(redis_url=proxy.url)
        first.wait_log("leading")
        proxy.partition()
        project.start().wait_log("leading")
        proxy.heal()
        first.wait_log("no longer leading")
        assert wait_for(lambda: first.children("scheduler [standby]"))


@pytest.mark.parametrize(
    "how, cause", [("exit", "exited with status 0"), ("segfault", "SIGSEGV"), ("oom", "when memory runs out")]
)
def test_job_that_always_kills_its_worker_dies_with_the_cause(project, how, cause):
    job = project.write(TASKS).crash.enqueue(how)
    project.start()
    info = wait_state(job, "dead")
    assert (info.reason, outcomes(job)) == ("crashes", ["crashed"] * 2)
    assert cause in info.attempts[-1].error


@pytest.mark.parametrize("then", ["returns", "carries on"])
def test_job_that_swallows_its_time_limit_is_ended_anyway_with_its_processes(project, then):
    job = project.write(TASKS).swallow.enqueue(then)
    project.start()
    wait_state(job, "dead")
    assert outcomes(job) == ["timed_out"]
    assert wait_gone(project.notes("child")[0]["child"])


def test_host_with_a_wrong_clock_changes_no_time(project):
    jobs = project.write(TASKS)
    Pool(project, [RERAIL, "run", "jobs:app"], project.env() | WRONG_CLOCK).wait_ready()
    sent = time.time()
    job = jobs.stamp.using(delay=0.5, expires=600).enqueue(failures=1)
    job.result(20)
    first, second = project.notes()
    assert first["at"] - first["true"] > 3600
    assert sent + 0.5 <= first["true"] <= second["true"] - 0.5
    assert all(sent < attempt.started_at.timestamp() < time.time() for attempt in job.info().attempts)
