"""Runs millions of jobs through one pool that recycles its workers, and checks that nothing keeps growing."""

import argparse
import sys
import tempfile
import time
from contextlib import suppress

import psutil

from tests.support.project import Project
from tests.support.servers import Server
from tests.support.waiting import wait_for

SAMPLES = 20
MB = 1 << 20
SLACK = {"MB": 2, "keys": 100, "files": 0}
"""By unit: what a figure may rise by, on top of a tenth for all but files, from the second quarter to the last."""

APP = """
@app.task
def plain(n):
    return n

@app.task(retry=Retry(base_delay=0.01), max_running=4, rate=Rate(1000), circuit=Circuit("api", 100, cooldown=0.1))
def awkward(n):
    if current_job().attempt == 1:
        raise ConnectionError(f"order {n}")
"""

# How many of the kept jobs have a history varies by thousands, which would hide a leak.
OTHER_KEYS = """
local count = 0
for _, key in ipairs(redis.call('KEYS', '*')) do
  local prefix, id = string.match(key, '^(.*)history:(%x+)$')
  if not (id and redis.call('HEXISTS', prefix .. 'jobs', id) == 1) then count = count + 1 end
end
return count
"""


def soak(folder, count, say=print):
    """Returns the samples, and how many workers were recycled."""
    with Server() as redis:
        project = Project(folder, redis.url)
        jobs = project.write(APP)
        step = count // SAMPLES
        # About as much is kept as one step makes, so that trimming has begun long before the samples that count.
        limits = {"max_jobs": step // 3, "keep_finished_memory": min(300 * step, 32 * MB)}
        pool = project.start(workers=2, metrics="127.0.0.1:0", wait=False, **limits)
        try:
            pool.wait_ready()
            samples = []
            for first in range(0, SAMPLES * step, step):
                _run(jobs, range(first, first + step))
                samples.append(_sample(redis, pool))
                figures = ", ".join(f"{name} {value:,.0f}" for name, value in samples[-1].items())
                say(f"{first + step:>10,} jobs: {figures}")
            wait_for(lambda: pool.metric("rerail_attempts_total", outcome="succeeded") == SAMPLES * step)
            return samples, len(pool.records("worker is being replaced"))
        finally:
            pool.kill()


def _run(jobs, numbers):
    def prepare(n):
        if n % 500:
            return jobs.plain.prepare(n)
        return jobs.awkward.using(key=str(n), key_ttl=0.5, group=str(n), priority=n % 3, delay=0.01).prepare(n)

    def unfinished():
        counts = jobs.app.stats()["default"]
        return sum(counts.values()) - counts["succeeded"]

    for start in range(0, len(numbers), 10_000):
        wait_for(lambda: unfinished() < 50_000, 60, "the backlog to shrink")
        jobs.app.enqueue_many(map(prepare, numbers[start : start + 10_000]))
    wait_for(lambda: not unfinished(), 60, "the backlog to end")


def _sample(redis, pool):
    """The least of each figure over a while, since trimming and recycling come in bursts."""
    pool.get("/metrics")
    looks, until = [], time.monotonic() + 1.5
    while not looks or time.monotonic() < until:
        with suppress(psutil.Error, ValueError):  # a worker was between lives
            looks.append(_look(redis, pool))
        time.sleep(0.1)
    return {name: min(look[name] for look in looks) for name in looks[0]}


def _look(redis, pool):
    roles = {role: pool.children(role) for role in ("scheduler", "exporter", "worker")}
    roles = {"supervisor": [psutil.Process(pool.pid)]} | roles
    return {
        "Redis MB": int(redis.info("used_memory")) / MB,
        "Redis keys": redis.ask("EVAL", OTHER_KEYS, 0),
        **{f"{role} MB": max(each.memory_info().rss for each in some) / MB for role, some in roles.items()},
        "open files": sum(max(each.num_fds() for each in some) for some in roles.values()),
    }


def levels(samples):
    """Yields each figure's name, its most in the second quarter, its least in the last, and whether it has grown."""
    quarter = len(samples) // 4
    for name in samples[0]:
        early = max(sample[name] for sample in samples[quarter : 2 * quarter])
        late = min(sample[name] for sample in samples[-quarter:])
        slack = SLACK[name.split()[-1]]
        yield name, early, late, late > early * (1.1 if slack else 1) + slack


def main():
    parser = argparse.ArgumentParser("python -m tests.soak", description=__doc__)
    parser.add_argument("--jobs", type=int, default=10_000_000)
    count, began = parser.parse_args().jobs, time.monotonic()
    if count < 100_000:
        parser.error("--jobs must be at least 100000")
    with tempfile.TemporaryDirectory(prefix="rerail-soak-") as folder:
        samples, recycled = soak(folder, count, lambda line: print(line, flush=True))
    print(f"{recycled:,} workers were recycled, in {time.monotonic() - began:.0f} s.")
    figures = list(levels(samples))
    print(f"\n{'':14}{'2nd quarter, most':>20}{'4th quarter, least':>20}{'last sample':>14}")
    for name, early, late, _ in figures:
        print(f"{name:14}{early:>20,.0f}{late:>20,.0f}{samples[-1][name]:>14,.0f}")
    if rising := [name for name, *_, grown in figures if grown]:
        sys.exit(f"Still rising: {', '.join(rising)}.")
    print("Everything has levelled off.")


if __name__ == "__main__":
    main()
