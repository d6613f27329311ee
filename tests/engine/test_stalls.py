"""Workers that stand still, and slots that are full of leaving workers."""

import os
import signal

import pytest

from rerail.supervisor.state import MOST_PER_SLOT
from tests.engine.common import HELD
from tests.support.history import outcomes
from tests.support.waiting import wait_for, wait_state

BLOCKERS = (
    HELD
    + """
import ctypes

@app.task(timeout=None)
async def blocker(gil):
    note("blocking")
    if gil:  # until the test writes to the pipe
        ctypes.PyDLL(None).read(os.open(HERE / "pipe", os.O_RDWR), ctypes.create_string_buffer(1), 1)
    else:
        hold("go")

@app.task
async def leave_a_blocker_behind():
    asyncio.get_running_loop().call_later(0.05, lambda: (note("blocking"), hold("never")))

@app.task
async def aquick():
    note("aquick")
    return os.getpid()

@app.task(retry=Retry(base_delay=600))
def crash_once():
    if current_job().attempt == 1:
        os._exit(1)
"""
)


@pytest.mark.parametrize("gil", [False, True], ids=["loop", "gil"])
def test_jobs_that_cannot_start_are_taken_back_and_the_live_one_in_their_way_runs_on(project, gil):
    m = project.write(BLOCKERS)
    os.mkfifo(pipe := project.folder / "pipe")
    blocker, behind = m.blocker.enqueue(gil), m.aquick.enqueue()
    pool = project.start(concurrency=2, lease_timeout=2)
    assert behind.result(20) != project.wait_notes("blocking")[0]["pid"]
    pipe.write_text("!") if gil else project.flag("go")
    assert (blocker.result(20), outcomes(blocker), outcomes(behind)) == (None, ["succeeded"], ["succeeded"])
    pool.wait_log("worker stopped")
    assert len(project.notes("aquick")) == 1


@pytest.mark.parametrize(("how", "concurrency"), [("blocked", 1), ("blocked", 4), ("frozen", 4)])
def test_worker_that_stands_still_with_no_job_running_is_replaced_and_nobody_is_charged(project, how, concurrency):
    m = project.write(BLOCKERS)
    project.start(concurrency=concurrency, lease_timeout=2)
    if how == "frozen":
        os.kill(m.aquick.enqueue().result(20), signal.SIGSTOP)
    else:
        m.leave_a_blocker_behind.enqueue()
        project.wait_notes("blocking")
    job = m.aquick.enqueue()
    job.result(20)
    assert outcomes(job) == ["succeeded"]


def test_last_worker_of_a_full_slot_serves_on_until_there_is_room_for_its_replacement(project):
    m = project.write(BLOCKERS)
    pool = project.start(concurrency=4, max_jobs=1)
    wait_state(suspect := m.crash_once.enqueue(), "retrying")
    for n in range(MOST_PER_SLOT):
        m.held.enqueue(f"go-{n}")
        last = project.wait_notes("started", n + 1)[-1]["pid"]
    suspect.retry()
    assert [m.aquick.enqueue().result(20) for _ in range(3)] == [last] * 3
    pool.wait_log("no room to replace a worker")

    project.flag("go-0")
    wait_for(lambda: m.aquick.enqueue().result(20) != last)
    suspect.result(20)
    assert [outcome for outcome in outcomes(suspect) if outcome != "deferred"] == ["crashed", "succeeded"]
