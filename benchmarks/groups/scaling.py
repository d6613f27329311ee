"""What jobs and workers cost Redis, and whether that changes when there are very many."""

from dataclasses import replace
from functools import partial
from time import monotonic, sleep, time

import rerail
from benchmarks.contenders import rerail_pool
from benchmarks.probes import (
    EMPTY,
    drain,
    lateness,
    milliseconds,
    percentile,
    rate,
    redis_cpu_seconds,
    start_idle,
    watch_scripts,
)
from benchmarks.table import Figures, Measurement, Row, at_least, at_most
from benchmarks.trial import Stage, Trial
from benchmarks.work import Work


def idle_cpu(stage: Stage, trial: Trial) -> Figures:
    """Of Redis and of the pool, in percent of a core."""
    before, began = redis_cpu_seconds(stage.redis), monotonic()
    pool = trial.cpu_share(0.5 if stage.quick else 3)
    return {"redis": 100 * (redis_cpu_seconds(stage.redis) - before) / (monotonic() - began), "pool": 100 * pool}


def single_cost(stage: Stage) -> Figures:
    """Jobs of 10 ms are leased and settled one by one, as most real jobs are."""
    with stage.trial(Work("wait", (0.01,)), 10 + stage.size(400)) as trial:
        jobs = start_idle(trial)
        before = redis_cpu_seconds(stage.redis)
        trial.produce("single", jobs)
        trial.until_finished(jobs)
        return {"cpu": 1e6 * (redis_cpu_seconds(stage.redis) - before) / len(jobs)}


def idle_workers(stage: Stage) -> Figures:
    count = stage.size(200, least=4)
    stage = replace(stage, who=replace(stage.who, workers=partial(rerail_pool, workers=count)))
    with stage.trial(EMPTY, 10) as trial:
        memory = stage.redis.info("memory")["used_memory"]
        start_idle(trial)
        trial.until(lambda: stage.redis.info("clients")["blocked_clients"] >= count, "every worker to wait")
        cpu = idle_cpu(stage, trial)
        return cpu | {"memory": (stage.redis.info("memory")["used_memory"] - memory) / count / 1000}


def parked(stage: Stage) -> Figures:
    """The same pool runs ungated jobs before and after another task's rate has shut its groups' gates."""
    app, groups = rerail.App(redis_url=stage.url), stage.size(10_000)
    paced, drained = stage.size(300), stage.size(100_000)
    with stage.trial(Work(option="hourly"), 10 + 2 * (paced + drained)) as trial:

        def ungated(jobs: range) -> tuple[float, float]:
            pick_up = percentile(lateness(trial, jobs[:paced]), 0.5)
            app.pause("q0")
            trial.produce("bulk", jobs[paced:])
            began = monotonic()
            app.resume("q0")
            return pick_up, rate(began, trial.until_finished(jobs[paced:]))

        jobs = start_idle(trial)
        pick_up_before, rate_before = ungated(jobs[: paced + drained])
        longest = watch_scripts(stage.redis)
        hourly = app.task_named("shop.tasks.hourly", queue="q0")
        app.enqueue_many(hourly.using(group=f"tenant-{n % groups}").prepare() for n in range(11 * groups))
        trial.until(lambda: app.stats()["q0"]["waiting"] == 10 * groups, "one job of each group to run")
        trial.until(lambda: idle_cpu(replace(stage, quick=True), trial)["redis"] < 20, "the rest to be parked")
        script = longest()
        idle = sum(idle_cpu(stage, trial).values())
        pick_up, rate_after = ungated(jobs[paced + drained :])
        kept = 100 * rate_after / rate_before
        return {"pick_up": pick_up / pick_up_before, "kept": kept, "script": script, "idle": idle}


def stampede(stage: Stage) -> Figures:
    """A PING waits for Redis just as a heartbeat would."""
    with stage.trial(EMPTY, 10 + stage.size(1_000_000)) as trial:
        jobs = start_idle(trial)
        due = time() + (2 if stage.quick else 30)
        trial.environment["BENCH_DUE"] = str(due)
        trial.produce("bulk", jobs)
        if time() > due:
            raise RuntimeError("The jobs came due before all were enqueued")
        sleep(due - time())
        longest, began, pings = watch_scripts(stage.redis), monotonic(), []

        def ping_and_look() -> bool:
            pings.append(milliseconds(stage.redis.ping, 1))
            return trial.ledger.has_finished(jobs)

        trial.until(ping_and_look, "the last job", 90)
        return {"drain": rate(began, trial.until_finished(jobs)), "script": longest(), "ping": max(pings)}


def ten_million(stage: Stage) -> Figures:
    timed = range(stage.size(100_000))

    def speed(stored: int) -> float:
        with stage.trial(EMPTY, stored) as trial:
            trial.produce("bulk", trial.jobs)
            return rate(trial.start(), trial.until_finished(timed))

    small = percentile([speed(len(timed)) for _ in range(3)], 0.5)
    return {"cost": small / speed(100 * len(timed))}


MEASUREMENTS = (
    Measurement(
        "single_cost", single_cost, (Row("cpu", "Redis CPU for a job that is enqueued and leased singly", "µs"),)
    ),
    Measurement("batch_cost", drain, (Row("cpu", "Redis CPU for a job that is enqueued and leased in bulk", "µs"),)),
    Measurement(
        "idle_workers",
        idle_workers,
        (
            Row("redis", "200 idle workers: Redis CPU", "% of a core"),
            Row("memory", "200 idle workers: Redis memory for each", "KB"),
            Row("pool", "200 idle workers: the pool's CPU", "% of a core"),
        ),
    ),
    Measurement(
        "parked",
        parked,
        (
            Row(
                "pick_up",
                "100,000 jobs parked in 10,000 groups: others' median pick-up, against none",
                "ratio",
                (at_most(1.2),),
            ),
            Row("kept", "The same: throughput of ungated jobs", "% kept", (at_least(90),)),
            Row("script", "The same: longest script while they are parked", "ms", (at_most(20),)),
            Row("idle", "The same: CPU of pool and Redis while nothing may run", "% of a core", (at_most(2),)),
        ),
    ),
    Measurement(
        "stampede",
        stampede,
        (
            Row("drain", "A million jobs due in the same instant: drain", "jobs/s"),
            Row("script", "The same: longest script", "ms", (at_most(20),)),
            Row("ping", "The same: longest wait of another client, such as a heartbeat", "ms", (at_most(1_000),)),
        ),
        rounds=1,
    ),
    Measurement(
        "ten_million",
        ten_million,
        (Row("cost", "Time to run a job with ten million stored, against 100,000", "ratio", (at_most(1.3),)),),
        rounds=1,
    ),
)
