"""One run: start the hosts, send jobs and inflict faults, let things settle, and judge."""

import shutil
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from random import Random

import psutil

from rerail.admin import Admin
from rerail.errors import RedisUnavailable
from rerail.overview import Filter
from rerail.settings import Settings
from rerail.store.enqueue import RedisSender
from rerail.store.store import Store
from tests.chaos import jobs
from tests.chaos.faults import WRONG_CLOCK, Faults, Host
from tests.chaos.producer import Producer
from tests.chaos.verdict import broken_promises, read_ledger
from tests.store.audit import audit
from tests.support.project import Project
from tests.support.proxy import Proxy
from tests.support.servers import Server
from tests.support.waiting import wait_for

FAULT_EVERY = 0.3
STALLED_AFTER = 45
# The file is rewritten early, so that a short run meets rewrites as a long one does.
PERSISTENT = ("--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-min-size", "2mb")


@dataclass
class Result:
    problems: list[str]
    faults: Counter
    accepted: int
    states: Counter
    outcomes: Counter
    runs: int
    completed_twice: int
    """Jobs that ran to their end more than once."""


def run(folder, fault_count, job_count, seed, say=print):
    shutil.copy(jobs.__file__, folder)
    with ExitStack() as stack:
        redis = stack.enter_context(Server(*PERSISTENT, directory=folder))
        project, proxy = Project(folder, redis.url), stack.enter_context(Proxy(redis.port))
        stack.callback(lambda: [pool.kill() for pool in project.pools])
        hosts = [Host(project, redis), Host(project, redis, WRONG_CLOCK), Host(project, redis, concurrency=8)]
        for host in hosts:
            stack.enter_context(host.proxy)
            host.pool.wait_ready()
        jobs.app.settings = Settings(redis_url=proxy.url)
        jobs.app.store = Store.connect(jobs.app.settings)
        jobs.app.sender = RedisSender(jobs.app.store)
        admin = Admin(Store.connect(Settings(redis_url=redis.url), timeout=60))

        producer, faults = Producer(Random(seed)), Faults(Random(seed), redis, hosts, proxy)
        inflicted = _storm(producer, faults, fault_count, job_count, say)
        say("The faults are over. Waiting for the last jobs.")
        problems = [*_calm(admin, faults), *_stop(hosts, project)]

        recorded = {job.id: job for job in admin.jobs(Filter())}
        # A tick may have come between the last look and the stop.
        recorded = {id: job for id, job in recorded.items() if job.task != "tick" or job.attempts}
        ledger = read_ledger((folder / "ledger").read_text())
        problems += broken_promises(producer.accepted, recorded, ledger)
        for queue in admin.queue_names():
            try:
                audit(admin.store, queue)
            except AssertionError:
                problems.append(f"the keys of queue {queue} disagree: {traceback.format_exc()}")
        return Result(
            problems,
            inflicted,
            len(producer.accepted),
            Counter(job.state for job in recorded.values()),
            Counter(attempt.outcome for job in recorded.values() for attempt in job.attempts),
            sum(map(len, ledger.values())),
            sum(sum(run.outcome == "succeeded" for run in runs) > 1 for runs in ledger.values()),
        )


def _storm(producer, faults, fault_count, job_count, say):
    inflicted, sending, began = Counter(), [], time.monotonic()
    with ThreadPoolExecutor(1) as thread:  # the producer waits for Redis, which this thread has to bring back
        for number, name in enumerate(faults.deal(fault_count), 1):
            share = job_count * number // fault_count - job_count * (number - 1) // fault_count
            if share:
                sending.append(thread.submit(producer.send, share))
            time.sleep(0.02)  # so that the fault finds workers busy
            wait_for(lambda name=name: [faults.repair(), faults.inflict(name)][1], 60, f"a chance for: {name}")
            inflicted[name] += 1
            while time.monotonic() < began + number * FAULT_EVERY:
                faults.repair()
                time.sleep(0.02)
            if number % 100 == 0:
                say(f"{number:,} faults, {len(producer.accepted):,} jobs, {time.monotonic() - began:.0f} s")
        wait_for(faults.repair, what="the last repair")
    for each in sending:
        each.result()
    return inflicted


def _calm(admin, faults):
    """Wait for as long as the number of unfinished jobs keeps reaching new lows."""
    fewest, since = float("inf"), time.monotonic()
    while time.monotonic() - since < STALLED_AFTER:
        faults.repair()
        with suppress(RedisUnavailable):
            queues = admin.queues() + admin.queues()  # twice, since a follow-up may move from one to another
            left = sum(q.counts[state] for q in queues for state in ("scheduled", "waiting", "running", "retrying"))
            if not left and all(queue.due_in is None for queue in queues):
                return
            if left < fewest:
                fewest, since = left, time.monotonic()
        time.sleep(0.1)
    yield f"work stalled: {admin.queues()}"


def _stop(hosts, project):
    for host in hosts:
        wait_for(lambda host=host: host.tend() or host.find("host"), 60, "the pool to be back")
        host.pool.stop()
        yield from host.surprises
    for pool in project.pools:
        yield from (f"in the log: {record}" for record in pool.records("unexpected error"))
    for process in (process for host in hosts for process in host.processes):
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                yield f"left behind: {process}"
                process.kill()
