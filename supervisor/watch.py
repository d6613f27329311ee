"""Watching live workers: taking back slow batches, and stopping jobs, first by asking and then by force."""

from collections.abc import Container

from rerail.info import Outcome
from rerail.logs import log
from rerail.store.records import job_id
from rerail.worker import tickets
from rerail.worker.journal import BUSY, DEADLINE, PULSE, SLOW_AT, Held
from rerail.worker.line import STOP_SIGNAL

from . import aftermath, children
from .state import Pool, Worker

GRACE = 2.0
"""How long a job that was told to stop gets for its clean-up."""
_RECHECK = 0.1
_NO_PULSE = 1.0
_LEAST_TIME_TO_EXIT = 5.0


def watch(pool: Pool, worker: Worker, now: float, shutdown_timeout: float) -> None:
    words = worker.journal.words
    if 0 < (slow_at := words[SLOW_AT]) <= now and slow_at != worker.taken_back:
        worker.taken_back = slow_at
        drained = tickets.drain(worker.ticket_fd)  # first, so that the journal is at least as new as the tickets
        add_debts(worker, aftermath.take_back(worker.journal.read(), drained))
    if (words[DEADLINE] <= now or worker.stops) and now >= worker.check_at:
        _enforce(pool, worker, now, shutdown_timeout)
    if words[BUSY]:
        worker.busy_at = now
    elif worker.retiring and now - worker.busy_at > max(shutdown_timeout, _LEAST_TIME_TO_EXIT):
        kill(worker, "wouldn't exit")


def add_debts(worker: Worker, endings: aftermath.Endings) -> None:
    for queue, some in endings.items():
        worker.debts.setdefault(queue, []).extend(some)


def stop_jobs(worker: Worker, outcome: Outcome, now: float, uids: Container[bytes] | None = None) -> None:
    """Those that are running, or those among them with these uids."""
    running = [job for job in worker.journal.read() if job.running]
    _stop(worker, [job for job in running if uids is None or job.uid in uids], outcome, now)


def kill(worker: Worker, why: str) -> None:
    if not worker.killed:
        worker.killed = why
        children.kill(worker.pid)


def _stop(worker: Worker, jobs: list[Held], outcome: Outcome, now: float) -> None:
    sent = False
    for job in jobs:
        if worker.stops.get(job.uid, (None,))[0] == job.leased:
            continue
        if not worker.line.send("stop", job.uid, job.leased, outcome) and worker.stops:
            # The line is full. The rest go next time, unless an earlier order ends in a kill first.
            worker.check_at = now
            break
        worker.stops[job.uid], sent = (job.leased, outcome, now), True
    if sent:
        children.send(worker.pid, STOP_SIGNAL)


def _enforce(pool: Pool, worker: Worker, now: float, shutdown_timeout: float) -> None:
    running = {job.uid: job for job in worker.journal.read() if job.running}
    worker.stops = {
        uid: stop for uid, stop in worker.stops.items() if uid in running and running[uid].leased == stop[0]
    }
    worker.check_at = min([now + _RECHECK, *(job.deadline for job in running.values() if job.deadline > now)])
    _stop(worker, [job for job in running.values() if job.deadline <= now], Outcome.TIMED_OUT, now)

    stuck = {uid: at for uid, (_, _, at) in worker.stops.items() if now - at >= GRACE}
    if not stuck or worker.killed:
        return
    if not worker.retiring:
        ids = [job_id(running[uid].queue, uid.decode()) for uid in stuck]
        log.warning("job won't stop, replacing its worker", pid=worker.pid, job_ids=ids[:10])
        pool.retire(worker, "stuck_job")
    neighbours_may_finish = len(running) > len(stuck) and now - worker.journal.words[PULSE] < _NO_PULSE
    if not neighbours_may_finish or now - min(stuck.values()) > GRACE + shutdown_timeout:
        kill(worker, "had a job that wouldn't stop")
