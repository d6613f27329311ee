"""Holds what Rerail recorded against what the producer was promised and what the jobs themselves wrote."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise

from tests.chaos.jobs import WAIT

SPENDING = ("failed", "timed_out", "crashed", "lost")
ROUNDING = 2e-6


@dataclass
class Run:
    token: str
    pid: int
    attempt: int
    started: float
    outcome: str | None = None
    finished: float | None = None


def read_ledger(text):
    """Each job's runs."""
    by_job, by_token = defaultdict(list), {}
    for what, token, *rest in map(str.split, text.splitlines()):
        if what == "start":
            by_token[token] = Run(token, int(rest[1]), int(rest[2]), float(rest[3]))
            by_job[rest[0]].append(by_token[token])
        else:
            by_token[token].outcome, by_token[token].finished = what, float(rest[0])
    return by_job


def broken_promises(accepted, recorded, ledger):
    """Yields a line for each."""
    for id in (accepted.keys() | ledger.keys()) - recorded.keys():
        yield f"lost: {id}"
    for job in recorded.values():
        promise, runs = accepted.get(job.id), ledger.get(job.id, [])
        if not promise and job.task not in ("mourn", "tick"):
            yield f"never sent: {job.id}"
        for problem in (*_ending(job, promise, runs), *_history(job, runs), *_timing(job, promise, runs)):
            yield f"{problem}: {job.id}, {job.task}, {job.state}\n  {job.attempts}\n  {runs}"

    mourned = Counter(job.args[0] for job in recorded.values() if job.task == "mourn")
    dead = Counter(job.id for job in recorded.values() if job.state == "dead")
    for id in (mourned - dead) + (dead - mourned):
        yield f"{mourned[id]} follow-ups: {id}"
    ticks = Counter(int(job.enqueued_at.timestamp()) for job in recorded.values() if job.task == "tick")
    yield from (f"{count} jobs for the tick at {second}" for second, count in ticks.items() if count > 1)


def _ending(job, promise, runs):
    if job.state not in (promise.ends if promise else ("succeeded",)):
        yield "ended in the wrong state"
    successes = [attempt for attempt in job.attempts if attempt.outcome == "succeeded"]
    if successes != (job.attempts[-1:] if job.state == "succeeded" else []):
        yield "not one recorded success"
    if job.state == "succeeded" and job.result not in [run.token for run in runs if run.outcome == "succeeded"]:
        yield "a result that no run made"
    spent = sum(attempt.outcome in SPENDING for attempt in job.attempts)
    if job.state == "dead" and spent != {"doomed": 3, "crasher": 2}.get(job.task):
        yield "died before or after its budget was spent"


def _history(job, runs):
    left_out = job.attempts[-1].number - len(job.attempts) if job.attempts else 0  # the middle of a long history
    if (Counter(run.pid for run in runs) - Counter(map(_pid, job.attempts))).total() > left_out:
        yield "a run that no attempt explains"
    witnessed = [
        (_pid(each), each.outcome) for each in job.attempts if each.outcome in ("succeeded", "failed", "deferred")
    ]
    if Counter(witnessed) - Counter((run.pid, run.outcome) for run in runs):
        yield "an attempt that no run explains"


def _timing(job, promise, runs):
    if promise and any(run.started < promise.not_before - ROUNDING for run in runs):
        yield "ran early"
    for before, after in pairwise(job.attempts):
        if before.retry_at and after.started_at < before.retry_at:
            yield "an attempt began before it was due"
    # By the ledger's clock alone: each run waited for the backoff after the failure before it.
    spent = [attempt for attempt in job.attempts if attempt.outcome in SPENDING][:10]
    for number, attempt in enumerate(spent, 1):
        failed = [run.finished for run in runs if (run.attempt, run.outcome) == (number, "failed")]
        due = min(failed) + WAIT if failed and attempt.outcome == "failed" else 0
        if any(run.attempt > number and run.started < due - ROUNDING for run in runs):
            yield "retried early"


def _pid(attempt):
    return int(re.search(r":(\d+)\W+\w+$", attempt.worker)[1])
