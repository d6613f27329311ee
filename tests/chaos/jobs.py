"""The app under test. Each run of a job writes its start and its end to a ledger that Rerail knows nothing of."""

import asyncio
import os
import signal
import time
from contextlib import contextmanager

from rerail import App, Circuit, Defer, Rate, Retry, current_job

WAIT = 0.2
"""Between attempts."""


def retry(max_attempts=1000, max_crashes=1000):
    return Retry(max_attempts, base_delay=WAIT, max_delay=WAIT, jitter=0, max_crashes=max_crashes)


def true_time():
    return time.clock_gettime(time.CLOCK_REALTIME)


def _write(*words):
    with open("ledger", "ab", buffering=0) as ledger:
        ledger.write(" ".join(map(str, (*words, true_time()))).encode() + b"\n")


@contextmanager
def entry():
    """Yields a token for this run, which the job returns, so that a result can be traced to the run that made it."""
    job, token = current_job(), os.urandom(8).hex()
    _write("start", token, job.id, os.getpid(), job.attempt)
    try:
        yield token
    except Defer:
        _write("deferred", token)
        raise
    except Exception:
        _write("failed", token)
        raise
    _write("succeeded", token)


app = App(task_defaults={"retry": retry()})


def task(**options):
    return lambda function: app.task(function, name=function.__name__, **options)


@task(queue="bulk")
def quick():
    with entry() as token:
        return token


@task()
def nap(seconds, ballast=b""):
    with entry() as token:
        time.sleep(seconds)
        return token


@task()
async def async_nap(seconds):
    with entry() as token:
        await asyncio.sleep(seconds)
        return token


@task()
def flaky(failures):
    with entry() as token:
        if current_job().attempt <= failures:
            raise ConnectionError("not yet")
        return token


@task()
def put_off(until):
    with entry() as token:
        if true_time() < until:
            raise Defer(0.5)
        return token


@task(timeout=0.3)
def hangs_once():
    with entry() as token:
        time.sleep(60 if current_job().attempt == 1 else 0)
        return token


@task(max_running=2, rate=Rate(20))
def limited():
    with entry() as token:
        time.sleep(0.01)
        return token


@task(circuit=Circuit("api", failures=3, cooldown=0.3))
def guarded():
    with entry() as token:
        if true_time() % 10 < 2:
            raise ConnectionError("the dependency is down")
        return token


@task(queue="bulk")
def mourn(dead_id):
    with entry() as token:
        return token


@task(retry=retry(max_attempts=3), on_dead=mourn)
def doomed():
    with entry():
        raise ValueError("never")


@task(retry=retry(max_crashes=2), on_dead=mourn)
def crasher():
    with entry():
        os.kill(os.getpid(), signal.SIGKILL)


@task()
def tick():
    with entry() as token:
        return token


app.schedule(tick, every=1, overlap=True)
