"""What the engine's tests share."""

import os
import signal

from tests.support.waiting import wait_for

METRICS = "127.0.0.1:0"
ONCE = "App(task_defaults={'retry': Retry(max_attempts=1)})"

HELD = """
@app.task(retry=Retry(base_delay=0))
def held(name):
    note("started", name=name)
    hold(name)
    note("finished", name=name)
    return name

@app.task
def quick(n):
    note("quick", n=n)
"""


def waits(job):
    return [
        round((each.retry_at - each.finished_at).total_seconds(), 3) for each in job.info().attempts if each.retry_at
    ]


def wait_attempts(job, count):
    return wait_for(lambda: len((info := job.info()).attempts) >= count and info, what=f"{count} attempts")


def counts(app, queue="default"):
    """The states that have jobs."""
    return {state: count for state, count in app.stats()[queue].items() if count}


def wait_counts(app, timeout=40, **expected):
    try:
        wait_for(lambda: counts(app) == expected, timeout)
    except AssertionError:
        found = counts(app)
        assert found == expected, found


def kill(pid):
    os.kill(pid, signal.SIGKILL)
