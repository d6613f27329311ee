"""Workers that are alive but stand still: frozen, or with their event loop or the GIL held by something.

Time limits cover the jobs that have started. This covers those that haven't, and never touches one that has.
"""

from rerail.logs import log
from rerail.worker.journal import BUSY, EPOCH, ORDER, STALLED, TURNS, Order

from . import aftermath, watch
from .state import Pool, Worker

_LOOK_EVERY = 1.0
_LEAST_LOOKS = 5
"""More than a turn of a worker takes while Redis hangs."""


def look(pool: Pool, worker: Worker, now: float, lease_timeout: float) -> None:
    """Counts looks and not seconds, so that time in which the whole host stood still counts against nobody."""
    if now < worker.look_at or worker.killed:
        return
    worker.look_at, words = now + _LOOK_EVERY, worker.journal.words
    jobs = worker.journal.read()
    running = any(job.running for job in jobs)
    # A serial worker's are taken back by their tickets.
    unstarted = [] if worker.serial else [job for job in jobs if job.started is None and job.ending is None]
    progress = repr((unstarted[0].uid, unstarted[0].leased) if unstarted else (running, words[TURNS], words[EPOCH]))
    on_duty = words[BUSY] or words[ORDER] == Order.WORK
    worker.same_for = worker.same_for + 1 if on_duty and progress == worker.progress else 0
    worker.progress = progress
    if worker.same_for < max(lease_timeout / _LOOK_EVERY, _LEAST_LOOKS):
        return

    if unstarted and not words[STALLED]:
        if not running or worker.retiring or worker.slot not in pool.full_slots:
            _replace(pool, worker)
            worker.journal.set(STALLED, 1)
    elif not running:
        _replace(pool, worker)
        watch.kill(worker, "stood still")
    elif unstarted:  # STALLED was set before the journal was read, so these will never start
        idle = [job for job in jobs if not job.running]
        watch.add_debts(worker, aftermath.take_back(idle, {(job.batch, job.index) for job in idle}))
        worker.same_for = 0


def _replace(pool: Pool, worker: Worker) -> None:
    if not worker.retiring:
        log.warning("worker stands still, replacing it", pid=worker.pid, slot=worker.slot)
        pool.retire(worker, "stalled")
