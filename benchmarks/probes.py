"""Ways to measure that several groups share."""

from collections.abc import Callable
from time import monotonic

from redis import Redis

from benchmarks.contenders import warm_up
from benchmarks.table import Figures
from benchmarks.trial import Stage, Trial
from benchmarks.work import Work

EMPTY = Work()


def percentile(values: list[float], share: float) -> float:
    return sorted(values)[round(share * (len(values) - 1))]


def rate(began: float, finished: list[float]) -> float:
    """Up to the 95th percentile: in so short a trial, one poll's sleep before the last jobs would count too much."""
    counted = int(0.95 * len(finished))
    return counted / (sorted(finished)[counted - 1] - began)


def warm_rate(finished: list[float]) -> float:
    """For short jobs that finish evenly. The first fifth fills prefetch buffers and gives Node time to compile."""
    times = sorted(finished)
    first, last = warm_up(range(len(times))), int(0.95 * len(times))
    return (last - first) / (times[last] - times[first])


def milliseconds(action: Callable[[], object], times: int = 3) -> float:
    """The median time that the action takes."""
    spans = []
    for _ in range(times):
        began = monotonic()
        action()
        spans.append(1000 * (monotonic() - began))
    return percentile(spans, 0.5)


def redis_cpu_seconds(redis: Redis) -> float:
    info = redis.info("cpu")
    return info["used_cpu_user"] + info["used_cpu_sys"]


def watch_scripts(redis: Redis) -> Callable[[], float]:
    """Returns a function that gives the longest command since now in ms, or 0.1 if none took that long."""
    redis.config_set("slowlog-log-slower-than", 100, "slowlog-max-len", 1_000_000)
    redis.slowlog_reset()

    def longest() -> float:
        redis.config_set("slowlog-log-slower-than", -1)
        entries = redis.slowlog_get(-1)
        redis.slowlog_reset()
        return max((entry["duration"] for entry in entries), default=100) / 1000

    return longest


def send_rate(trial: Trial, mode: str) -> float:
    began, ended = trial.produce(mode, trial.jobs)
    return (len(trial.jobs) - warm_up(trial.jobs)) / (ended - began)


def drain(stage: Stage, work: Work = EMPTY, share: float = 1, most: float = 1e9) -> Figures:
    """Enqueues in bulk, then starts the workers. `share` of the contender's pace, or `most`, sizes the trial."""
    with stage.trial(work, stage.size(min(most, share * stage.who.pace))) as trial:
        count = len(trial.jobs)
        memory, cpu = stage.redis.info("memory")["used_memory"], redis_cpu_seconds(stage.redis)
        bulk = send_rate(trial, "bulk")
        memory = stage.redis.info("memory")["used_memory"] - memory
        began, finished = trial.start(), trial.until_finished(trial.jobs)
        drained = rate(began, finished) if work.lengths or work.kind == "flaky" else warm_rate(finished)
        cpu = redis_cpu_seconds(stage.redis) - cpu
        return {"bulk": bulk, "bytes": memory / count, "drain": drained, "cpu": 1e6 * cpu / count}


def enqueue(stage: Stage, work: Work = EMPTY, most: float = 25_000) -> Figures:
    with stage.trial(work, stage.size(min(most, max(2_000, stage.who.pace)))) as trial:
        return {"enqueue": send_rate(trial, "single")}


def start_idle(trial: Trial) -> range:
    """Leaves a pool that has run ten jobs and waits for more. Returns the jobs that are left to send."""
    trial.produce("bulk", trial.jobs[:10])
    trial.start()
    trial.until_finished(trial.jobs[:10])
    return trial.jobs[10:]


def lateness(trial: Trial, jobs: range, delay: float = 0) -> list[float]:
    """Milliseconds from the moment before `enqueue` was called, plus the delay, until the job ran."""
    due = trial.produce("paced", jobs, delay)
    late = [1000 * (ran - time) for time, ran in zip(due, trial.until_finished(jobs), strict=True)]
    return late[warm_up(jobs) :]
