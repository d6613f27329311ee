"""Keeping the workers at their target number and generation."""

import os
import signal
import time
from collections import defaultdict

from rerail.logs import log
from rerail.settings import Settings
from rerail.worker import journal, line, offspring, tickets
from rerail.worker.journal import CROWDED, ORDER, Order
from rerail.worker.main import work
from rerail.worker.shift import Assignment

from . import aftermath, children, watch
from .children import Backoff
from .release import Release
from .state import MOST_PER_SLOT, Pool, Worker, new_tag, process_name


class Crew:
    def __init__(self, pool: Pool, release: Release) -> None:
        self._pool, self._release = pool, release
        self._backoffs: defaultdict[int, Backoff] = defaultdict(Backoff)
        self._full: set[int] = set()
        self.start_failures = 0
        """In a row."""
        self.last_failure = ""

    @property
    def complete(self) -> bool:
        """Every slot has a worker of the new generation that Redis knows."""
        return sum(bool(worker.registered) for worker in self._pool.new) >= self._pool.target

    def listen(self, readable: list[int]) -> None:
        for worker in self._pool.alive:
            if worker.line_fd in readable:
                self._read_line(worker)

    def reconcile(self, now: float) -> None:
        pool = self._pool
        for worker in pool.new:
            if worker.slot >= pool.target:
                pool.retire(worker)
        for worker in pool.old:
            if self.complete or not worker.registered:
                pool.retire(worker)
        for slot in sorted(set(range(pool.target)) - {worker.slot for worker in pool.new}):
            if now >= self._backoffs[slot].until and len(pool.alive) < MOST_PER_SLOT * pool.target:
                try:
                    pool.workers.append(self._spawn(slot))
                except OSError as error:
                    log.error("can't start a worker", slot=slot, error=str(error))
                    self._backoffs[slot].died(now, 0)
        self._mind_full_slots()

    def give_orders(self) -> None:
        for worker in self._pool.alive:
            order = self._order_for(worker)
            if order >= Order.RETIRE and not worker.ready:
                watch.kill(worker, "was still starting")
            elif worker.journal.words[ORDER] != order:
                worker.journal.set(ORDER, order)
                worker.line.send("look")

    def bury(self, worker: Worker, exit_code: int) -> None:
        now, pool = time.monotonic(), self._pool
        children.kill_group(worker.pid)
        children.kill_offspring(worker.name)
        self._read_line(worker)
        jobs = worker.journal.read()
        death = f"was killed: it {worker.killed}" if worker.killed else children.describe_exit(exit_code)
        watch.add_debts(worker, aftermath.after_death(jobs, worker.stops, death, now, deliberate=bool(worker.killed)))
        worker.close()
        if not worker.ready:
            pool.workers.remove(worker)

        in_a_job = any(job.running for job in jobs)
        if worker.killed or (exit_code == 0 and (worker.retiring or pool.stopping) and not in_a_job):
            log.info("worker stopped", pid=worker.pid, slot=worker.slot, **({"how": death} if worker.killed else {}))
        elif worker.ready:
            log.error("worker died", pid=worker.pid, slot=worker.slot, error=f"it {death}")
            pool.retire(worker, "crashed")
            # A job that kills workers mustn't starve the other jobs for long.
            self._backoffs[worker.slot].died(now, now - worker.born, 1.0 if in_a_job else 10.0)
        elif exit_code != -signal.SIGTERM:
            self.start_failures += 1
            self.last_failure = worker.failure or f"A new worker {death}."
            log.error("worker couldn't start", pid=worker.pid, slot=worker.slot, traceback=self.last_failure)
            pool.retire(worker, "crashed")
            self._backoffs[worker.slot].died(now, 0)

    def _mind_full_slots(self) -> None:
        """A serial worker is free to leave, since it does so between jobs and is gone at once."""
        full = self._pool.full_slots
        for slot in full - self._full:
            log.warning("no room to replace a worker", slot=slot, processes=MOST_PER_SLOT)
        self._full = full
        for worker in self._pool.alive:
            worker.journal.set(CROWDED, worker.slot in full and not worker.serial)

    def _order_for(self, worker: Worker) -> Order:
        if self._pool.stopping:
            return Order.SHUT_DOWN
        if worker.retiring:
            return Order.RETIRE
        return Order.WORK if worker.registered and not self._pool.paused else Order.HOLD

    def _read_line(self, worker: Worker) -> None:
        for kind, *details in worker.line.receive():
            if kind == "ready":
                worker.ready, self.start_failures = True, 0
                log.info("worker started", pid=worker.pid, slot=worker.slot)
            elif kind == "failed":
                worker.failure = details[0]
            elif not (worker.retiring or self._pool.stopping):
                log.info("worker is being replaced", pid=worker.pid, slot=worker.slot, reason=details[0])
                self._pool.retire(worker, details[0])

    def _spawn(self, slot: int) -> Worker:
        pool, settings, queues = self._pool, self._release.settings, self._release.queues
        journal_fd = journal.create(_journal_capacity(settings, len(queues)))
        (ours, theirs), (take_fd, issue_fd) = line.create(), tickets.create()
        tag = new_tag()

        def main() -> int:
            name = process_name(os.getpid(), tag)
            offspring.mark_self(name)
            return work(settings, Assignment(pool.id, name, slot, queues, journal_fd, theirs, (take_fd, issue_fd)))

        try:
            pid = children.fork(f"worker {slot} [starting]", main, settings, [journal_fd, theirs, take_fd, issue_fd])
        except OSError:
            for fd in (journal_fd, ours, theirs, take_fd):
                os.close(fd)
            raise
        finally:
            os.close(issue_fd)
        name, serial = process_name(pid, tag), settings.concurrency == 1
        return Worker(pid, name, slot, pool.generation, list(queues), journal_fd, ours, theirs, take_fd, serial)


def _journal_capacity(settings: Settings, queues: int) -> int:
    """Room for every outcome that can be unsettled at once, many times over. Unused room costs no memory."""
    return 6 * (settings.concurrency + queues + 8) * (settings.max_payload + 2**21)
