"""Threads and coroutines."""

from functools import partial

from benchmarks.contenders import BULLMQ, DRAMATIQ, RERAIL, TASKIQ
from benchmarks.probes import drain, enqueue
from benchmarks.table import Measurement, Row, at_least, beats
from benchmarks.work import Work

ASYNC = Work(coroutine=True)

MEASUREMENTS = (
    Measurement(
        "threads",
        partial(drain, work=Work("wait", (0.1,), concurrency=50), most=2_000),
        (Row("drain", "Wait 100 ms, 100 threads (ideal 1,000)", "jobs/s", (at_least(900),)),),
        (RERAIL, DRAMATIQ),
    ),
    Measurement(
        "coroutines",
        partial(drain, work=Work("wait", (0.1,), concurrency=50, coroutine=True), most=2_000),
        (Row("drain", "Wait 100 ms, 100 coroutines (ideal 1,000)", "jobs/s", (at_least(900),)),),
        (RERAIL, BULLMQ, TASKIQ),
    ),
    Measurement(
        "many_coroutines",
        partial(drain, work=Work("wait", (0.1,), concurrency=1000, coroutine=True), share=1.5, most=40_000),
        (Row("drain", "Wait 100 ms, 2,000 coroutines (ideal 20,000)", "jobs/s", (at_least(16_000),)),),
        (RERAIL, BULLMQ, TASKIQ),
    ),
    Measurement(
        "empty_threads",
        partial(drain, work=Work(concurrency=8), most=30_000),
        (Row("drain", "Drain empty jobs on 16 threads", "jobs/s", (beats(1, (DRAMATIQ,)),)),),
        (RERAIL, DRAMATIQ),
    ),
    Measurement(
        "empty_coroutines",
        partial(drain, work=ASYNC, most=50_000),
        (Row("drain", "Drain empty `async def` jobs", "jobs/s", (beats(3, (TASKIQ,)),)),),
        (RERAIL, TASKIQ),
    ),
    Measurement(
        "aenqueue",
        partial(enqueue, work=ASYNC, most=15_000),
        (Row("enqueue", "`aenqueue` (`kiq`) one at a time", "jobs/s", (beats(1, (TASKIQ,)),)),),
        (RERAIL, TASKIQ),
    ),
)
