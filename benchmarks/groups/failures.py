"""A dependency that is down, a worker that dies, and a host or a leader that dies."""

from functools import partial
from time import monotonic, sleep
from urllib.request import urlopen

import psutil

from benchmarks.contenders import CELERY, DRAMATIQ, RERAIL
from benchmarks.probes import EMPTY, start_idle
from benchmarks.table import Figures, Measurement, Row, at_most
from benchmarks.trial import Stage, family, kill
from benchmarks.work import Work

ATTEMPTS = 5


def outage(stage: Stage) -> Figures:
    """Two pools retry after 1, 2, 4 and 8 s (Dramatiq adds its jitter). Rerail's task has a default `Circuit`."""
    length, backoff = (2, 0.1) if stage.quick else (20, 1)
    work = Work("call_provider", option="circuit", attempts=ATTEMPTS, backoff=backoff)
    with stage.trial(work, stage.size(300)) as trial:
        finished, failures = trial.ledger.finished, trial.ledger.notes

        def every_job_ended() -> bool:
            return all(finished[n] or failures[n] >= ATTEMPTS for n in trial.jobs)

        (trial.folder / "down").touch()
        trial.produce("bulk", trial.jobs)
        recovery = trial.start(pools=2) + length
        trial.until(lambda: monotonic() >= recovery or every_job_ended(), "the provider's recovery")
        (trial.folder / "down").unlink()
        trial.until(every_job_ended, "every job to end")
        figures = {"calls": sum(failures), "dead": finished.tolist().count(0)}
        return figures if figures["dead"] else figures | {"recovery": max(finished) - recovery}


def killed(stage: Stage, whole_host: bool) -> Figures:
    with stage.trial(Work("stuck"), 1) as trial:
        if stage.quick:
            trial.environment["RERAIL_LEASE_TIMEOUT"] = "3"
        trial.produce("bulk", trial.jobs)
        trial.start(pools=2 if whole_host else 1)
        trial.until(lambda: trial.ledger.notes[0], "the first attempt")
        worker = psutil.Process(int(trial.ledger.notes[0]))
        pool = next(pool for pool in trial.processes if worker in family(pool))
        sleep(0.2)  # The kill is meant for the middle of a job.
        began = monotonic()
        if whole_host:
            trial.processes.remove(pool)
            kill(pool)
        else:
            worker.kill()
        seconds = trial.until_finished(trial.jobs)[0] - began
        return {"s": seconds, "ms": 1000 * seconds}


def lost_leader(stage: Stage) -> Figures:
    """Only a leader promotes, so a delayed job shows when there is one again."""

    def leads(address: str) -> bool:
        with urlopen(f"http://{address}/metrics", timeout=5) as scrape:
            return b"\nrerail_scheduler_leader 1" in scrape.read()

    with stage.trial(EMPTY, 11) as trial:
        jobs = start_idle(trial)
        trial.until(lambda: leads(trial.metrics[0]), "the first pool to lead")
        trial.spawn(*stage.who.workers(EMPTY))
        trial.until(lambda: stage.redis.info("clients")["blocked_clients"] >= 4, "the second pool")
        began = monotonic()
        kill(trial.processes.pop(0))
        trial.produce("single", jobs, delay=0.01)
        return {"s": trial.until_finished(jobs)[0] - began}


MEASUREMENTS = (
    Measurement(
        "outage",
        outage,
        (
            Row("calls", "20 s outage, 300 jobs of 5 attempts: load on the provider", "calls", (at_most(30),)),
            Row("dead", "The same: out of attempts", "jobs", (at_most(0),)),
            Row("recovery", "The same: from recovery until all have succeeded", "s", (at_most(10),)),
        ),
        (RERAIL, DRAMATIQ, CELERY),
        rounds=1,
    ),
    Measurement(
        "killed_worker",
        partial(killed, whole_host=False),
        (Row("ms", "A killed worker's job runs again, with no backoff", "ms", (at_most(100),)),),
    ),
    Measurement(
        "lost_host",
        partial(killed, whole_host=True),
        (Row("s", "A lost host's job runs again, with a lease of 15 s", "s", (at_most(18),)),),
        rounds=1,
    ),
    Measurement(
        "lost_leader",
        lost_leader,
        (Row("s", "The leader is killed: another takes over", "s", (at_most(5),)),),
    ),
)
