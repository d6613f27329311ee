"""What becomes of the jobs in a worker's journal when the worker is gone, or its batch is taken back."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence

from rerail.info import Outcome
from rerail.store.endings import Report, reported
from rerail.worker.journal import Held
from rerail.worker.reports import stopped, with_error

Endings = dict[str, list[bytes]]
"""By queue. The last job comes first, since each one that is handed back goes to the front."""


def after_death(
    jobs: Sequence[Held], stops: Mapping[bytes, tuple[float, str, float]], death: str, now: float, *, deliberate: bool
) -> Endings:
    """`death` completes "its worker ...". It is `deliberate` if the supervisor did it."""
    running = [job for job in jobs if job.running]
    ordered = {job.uid: Outcome(stop[1]) for job in running if (stop := stops.get(job.uid)) and stop[0] == job.leased}
    # Among several, a job that the order never reached may only have been held up by the guilty one.
    guilty = {job.uid for job in running if job.uid in ordered and (job.told or len(running) == 1)}
    unexplained = not guilty and (not deliberate or any(o is not Outcome.INTERRUPTED for o in ordered.values()))

    def report(job: Held) -> Report:
        if job.uid in guilty:
            return stopped(ordered[job.uid], ", and had to be killed")
        if unexplained and len(running) == 1:
            return with_error(Report(outcome=Outcome.CRASHED), f"its worker {death}")
        return with_error(Report(outcome=Outcome.INTERRUPTED, suspect=unexplained), f"its worker {death}")

    endings = defaultdict(list)
    for job in reversed(jobs):
        ending = job.ending or reported(job.uid, job.leased, report(job) if job.running else {}, job.started or 0, now)
        endings[job.queue].append(ending)
    return dict(endings)


def take_back(jobs: Sequence[Held], tickets: Container[tuple[int, int]]) -> Endings:
    """Settle what is finished, and hand back the jobs whose tickets the supervisor has."""
    endings = defaultdict(list)
    for job in reversed(jobs):
        if job.ending or (job.batch, job.index) in tickets:
            endings[job.queue].append(job.ending or reported(job.uid, job.leased, {}))
    return dict(endings)
