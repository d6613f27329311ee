"""The everyday work of a job queue, with every peer."""

from functools import partial

from benchmarks.contenders import BULLMQ, CELERY, DRAMATIQ, EVERYONE, HUEY, RQ, TASKIQ
from benchmarks.probes import drain, enqueue, lateness, percentile, start_idle
from benchmarks.table import Figures, Measurement, Row, at_least, at_most, beats
from benchmarks.trial import Stage
from benchmarks.work import Work

PEERS = EVERYONE[1:]
PYTHON_PEERS = (DRAMATIQ, TASKIQ, HUEY, CELERY, RQ)
CRASH_SAFE = tuple(peer for peer in PEERS if peer.crash_safe)


def latency(stage: Stage) -> Figures:
    count = stage.size(300, least=20)
    with stage.trial(Work(option="latency"), 10 + 2 * count) as trial:
        jobs = start_idle(trial)
        pick_up = lateness(trial, jobs[:count])
        figures = {"p50": percentile(pick_up, 0.5), "p99": percentile(pick_up, 0.99)}
        if stage.who is not TASKIQ:
            late = lateness(trial, jobs[count:], delay=0.2)
            figures |= {"late": percentile(late, 0.99), "least": min(late)}
        return figures


_TWICE_THE_SAFE = beats(2, CRASH_SAFE, "the best crash-safe peer")
_DRAIN = (beats(5, (BULLMQ,)), beats(10, PYTHON_PEERS, "the best Python peer"))

MEASUREMENTS = (
    Measurement(
        "drain",
        partial(drain, share=1.25),
        (
            Row("drain", "Drain empty jobs", "jobs/s", _DRAIN),
            Row("bulk", "Enqueue in bulk", "jobs/s", (beats(5, PEERS, "the best peer"),)),
            Row("bytes", "Redis memory for a waiting job", "bytes", (at_most(200),)),
        ),
        EVERYONE,
    ),
    Measurement(
        "retry",
        partial(drain, work=Work("flaky"), share=0.4, most=16_000),
        (Row("drain", "Fail once, then succeed", "jobs/s", (beats(3, PEERS, "the best peer"),)),),
        EVERYONE,
    ),
    Measurement(
        "enqueue",
        enqueue,
        (Row("enqueue", "Enqueue one at a time", "jobs/s", (_TWICE_THE_SAFE, beats(1, (HUEY,)))),),
        EVERYONE,
    ),
    Measurement(
        "latency",
        latency,
        (
            Row("p50", "Pick-up on an idle pool, median", "ms"),
            Row("p99", "Pick-up on an idle pool, p99", "ms", (_TWICE_THE_SAFE,)),
            Row("late", "Lateness of delayed jobs, p99", "ms", (beats(20, (BULLMQ,)),)),
            Row("least", "Least lateness, where below 0 is early", "ms", (at_least(0),)),
        ),
        EVERYONE,
    ),
)
