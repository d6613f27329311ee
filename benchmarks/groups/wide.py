"""Other jobs and common options, beside the fastest peers where they can do the same work."""

from functools import partial

from benchmarks.contenders import BULLMQ, DRAMATIQ, HUEY, RERAIL, Contender
from benchmarks.probes import EMPTY, drain, rate, start_idle, warm_rate
from benchmarks.table import Figures, Measurement, Row, beats
from benchmarks.trial import Stage
from benchmarks.work import Work

BOTH = (BULLMQ, DRAMATIQ)
WITH_HUEY = (*BOTH, HUEY)
"""For rows that time a producer."""
MIXED = (0,) * 45 + (0.001,) * 4 + (0.025,)


def draining(
    name: str, title: str, work: Work, peers: tuple[Contender, ...] = BOTH, most: float = 100_000, bulk: bool = False
) -> Measurement:
    targets = (beats(1, peers, "the best peer"),) if peers else ()
    rows = [Row("drain", f"{title}: drain", "jobs/s", targets)]
    if bulk:
        rows.append(Row("bulk", f"{title}: enqueue in bulk", "jobs/s", targets))
    return Measurement(name, partial(drain, work=work, share=0.8, most=most), tuple(rows), (RERAIL, *peers))


def together(stage: Stage) -> Figures:
    with stage.trial(EMPTY, 10 + stage.size(min(15_000, stage.who.pace / 2))) as trial:
        jobs = start_idle(trial)
        began, _ = trial.produce("single", jobs)
        return {"together": rate(began, [time for time in trial.until_finished(jobs) if time > began])}


def sustained(stage: Stage) -> Figures:
    """The peers delete each job as it ends. Rerail starts to once some 400,000 have filled `keep_finished_memory`."""
    with stage.trial(EMPTY, stage.size(1_500_000 if stage.who is RERAIL else 3 * stage.who.pace)) as trial:
        trial.produce("bulk", trial.jobs)
        trial.start()
        finished = sorted(trial.until_finished(trial.jobs))
        return {"drain": warm_rate(finished[len(finished) // 3 :])}


MEASUREMENTS = (
    Measurement(
        "sustained",
        sustained,
        (Row("drain", "Drain empty jobs while deleting old ones", "jobs/s", (beats(1, BOTH, "the best peer"),)),),
        (RERAIL, *BOTH),
    ),
    draining("1ms", "Jobs that compute for 1 ms", Work("compute", (0.001,)), most=2_000),
    draining("10ms", "Jobs that compute for 10 ms", Work("compute", (0.01,)), most=240),
    draining("mixed", "90% empty, 8% 1 ms, 2% 25 ms", Work("compute", MIXED), most=3_500),
    Measurement(
        "together",
        together,
        (
            Row(
                "together", "Enqueue one at a time while workers run", "jobs/s", (beats(1, WITH_HUEY, "the best peer"),)
            ),
        ),
        (RERAIL, *WITH_HUEY),
    ),
    draining("100B", "100 B argument", Work(payload=100)),
    draining("10KB", "10 KB argument", Work(payload=10_000), WITH_HUEY, most=10_000, bulk=True),
    draining("1MB", "1 MB argument", Work(payload=1_000_000), WITH_HUEY, most=200, bulk=True),
    draining("dataclass", "Dataclass argument (JSON for the peers)", Work("order"), bulk=True),
    draining("results", "Stored results", Work("result")),
    draining("keys", "Unique keys", Work(option="key"), (BULLMQ,), bulk=True),
    draining("priorities", "Ten priorities", Work(option="priority"), (BULLMQ,), bulk=True),
    draining("rate", "Under a rate limit", Work(option="rate"), (BULLMQ,)),
    draining("circuit", "Behind a closed circuit", Work(option="circuit"), ()),
    draining("max_running", "Under a running limit", Work(option="max_running"), ()),
    draining("100queues", "100 queues", Work(queues=100), most=30_000),
)
