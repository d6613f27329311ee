"""What a queue should do, in plain Python that knows nothing of keys, lanes or batches."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

FINISHED = ("succeeded", "dead", "cancelled")
FAILURES = ("failed", "timed_out", "crashed", "lost")


@dataclass
class Job:
    id: str
    task: str
    max_attempts: int
    max_crashes: int
    priority: int = 0
    group: str | None = None
    key: str | None = None
    key_ttl: float = 0
    key_until: str = "finished"
    expires: float | None = None
    state: str = "waiting"
    due: float | None = None
    reason: str | None = None
    outcomes: list[str] = field(default_factory=list)
    spent: int = 0
    crashes: int = 0
    suspect: bool = False
    cancelling: bool = False
    owner: str | None = None
    holds_slot: bool = False
    recovery: "Circuit | None" = None
    place: int | None = None
    """Its place in the order of arrival, until it has left the line once."""


@dataclass
class Circuit:
    failures: int = 0
    probe_at: float | None = None
    probe: Job | None = None
    probed: set[int] = field(default_factory=set)
    """The priorities that have had their turn."""
    allowed: int | None = None
    running: int = 0


class Model:
    """Every task waits 1, 2, 2, ... seconds between attempts."""

    def __init__(self, definitions, now):
        self.definitions, self.now = definitions, now
        self.jobs = {}
        self.keys = {}
        """By task and key: the holder's id, and until when."""
        self.paused = set()
        self.circuits = defaultdict(Circuit)
        self.starts = defaultdict(dict)
        """By task and group, then by lease: the latest that the job can have started."""
        self.attempts, self.retries, self.dead = Counter(), Counter(), Counter()
        self.follow_ups = Counter()
        self._arrivals = 0

    def holder(self, job):
        id, until = self.keys.get((job.task, job.key), (None, 0))
        return id if until > self.now else None

    def enqueue(self, job, delay):
        if job.id in self.jobs:
            return job.id
        if holder := self.holder(job):
            return holder
        self.jobs[job.id] = job
        self._take_key(job)
        self._later(job, "scheduled", delay)
        self._arrivals += 1
        job.place = None if delay else self._arrivals
        return job.id

    def in_state(self, *states):
        return [job for job in self.jobs.values() if job.state in states]

    def is_expired(self, job):
        return job.expires is not None and job.expires <= self.now

    def may_start(self, job):
        task = self.definitions[job.task]
        if job.state != "waiting" or self.is_expired(job) or self.paused & {None, job.task}:
            return False
        slots = sum(other.holds_slot for other in self.jobs.values() if _scope(other) == _scope(job))
        if task.max_running and slots >= task.max_running:
            return False
        if task.rate:
            recent = [start for start in self.starts[_scope(job)].values() if start + task.rate.per >= self.now]
            if len(recent) >= task.rate.count:
                return False
        circuit = self.circuits[job.group] if task.circuit else Circuit()
        if circuit.probe_at is not None:
            return not circuit.probe and circuit.probe_at <= self.now
        return circuit.allowed is None or circuit.running < circuit.allowed

    def startable(self):
        """Jobs like the last probes may start, but needn't: they stand aside so that probes rotate."""
        aside = {("guarded", group, each) for group, circuit in self.circuits.items() for each in circuit.probed}
        return [job for job in self.jobs.values() if self.may_start(job) and (*_scope(job), job.priority) not in aside]

    def lease(self, job, owner, start_by):
        task = self.definitions[job.task]
        job.state, job.owner, job.place, job.holds_slot = "running", owner, None, bool(task.max_running)
        if job.key_until == "started":
            self._release_key(job, job.key_ttl)
        if task.rate:
            self.starts[_scope(job)][job.id, len(job.outcomes)] = start_by
        if task.circuit:
            circuit = self.circuits[job.group]
            if circuit.probe_at is not None:
                circuit.probed = {job.priority} if job.priority in circuit.probed else {job.priority, *circuit.probed}
                circuit.probe = job
            elif circuit.allowed:
                circuit.running, job.recovery = circuit.running + 1, circuit

    def end(self, job, report):
        """An empty report hands the job back."""
        outcome = report.get("outcome")
        self._leave_gates(job, outcome, report.get("trips"))
        if outcome:
            job.outcomes.append(outcome)
            self.attempts[job.task, outcome] += 1
            job.spent += outcome in FAILURES
            job.crashes += outcome in ("crashed", "lost")
            job.suspect = report.get("suspect") or (job.suspect and outcome == "interrupted")
        if outcome == "succeeded":
            self.finish(job, "succeeded")
        elif job.cancelling or outcome == "cancelled":
            self.finish(job, "cancelled")
        elif "dead" in report:
            self.finish(job, "dead", report["dead"])
        elif job.crashes >= job.max_crashes:
            self.finish(job, "dead", "crashes")
        elif job.spent >= job.max_attempts:
            self.finish(job, "dead", "exhausted")
        elif self.is_expired(job):
            self.finish(job, "cancelled", "expired")
        elif outcome in FAILURES:
            self.retries[job.task] += 1
            self._later(job, "retrying", report.get("delay", min(job.spent, 2)))
        else:
            self._later(job, "scheduled", report.get("delay", 0))

    def finish(self, job, state, reason=None):
        job.state, job.reason, job.due, job.place, job.cancelling = state, reason, None, None, False
        self._release_key(job, job.key_ttl)
        if state == "dead":
            self.dead[job.task, reason] += 1
            self.follow_ups[job.id] += bool(self.definitions[job.task].on_dead)

    def promote(self):
        for job in self.in_state("scheduled", "retrying", "waiting"):
            if self.is_expired(job):
                self.finish(job, "cancelled", "expired")
            elif job.due is not None and job.due <= self.now:
                job.state, job.due = "waiting", None

    # An operator's changes. Each returns whether it was allowed.

    def cancel(self, job):
        if job.state == "running":
            job.cancelling = True
        elif job.state not in FINISHED:
            self.finish(job, "cancelled")
        return job.state in ("running", "cancelled")

    def retry(self, job):
        if job.state in ("dead", "cancelled") and self.holder(job) in (None, job.id):
            job.spent, job.crashes, job.suspect, job.expires, job.reason = 0, 0, False, None, None
            self._take_key(job)
        elif job.state != "retrying":
            return False
        self._later(job, "scheduled", 0)
        return True

    def delete(self, job):
        if job.state != "running":
            self._release_key(job, 0)
            del self.jobs[job.id]
        return job.state != "running"

    def _later(self, job, state, delay):
        job.state, job.due = (state, self.now + delay) if delay else ("waiting", None)

    def _take_key(self, job):
        if job.key:
            self.keys[job.task, job.key] = job.id, float("inf")

    def _release_key(self, job, ttl):
        if self.holder(job) == job.id:
            self.keys[job.task, job.key] = job.id, min(self.keys[job.task, job.key][1], self.now + ttl)

    def _leave_gates(self, job, outcome, trips):
        task = self.definitions[job.task]
        job.owner, job.holds_slot = None, False
        if task.rate:
            starts, lease = self.starts[_scope(job)], (job.id, len(job.outcomes))
            start_by = starts.pop(lease)
            if outcome:
                starts[lease] = min(start_by, self.now)
        if task.circuit:
            self._leave_circuit(job, task.circuit, outcome, trips)

    def _leave_circuit(self, job, rules, outcome, trips):
        circuit = self.circuits[job.group]
        if job.recovery:
            job.recovery.running, job.recovery = job.recovery.running - 1, None
        if circuit.probe is job:
            circuit.probe = None
            if outcome == "succeeded":
                self.circuits[job.group] = Circuit(allowed=2)
            elif outcome:
                circuit.probe_at = self.now + rules.cooldown
        elif circuit.probe_at is None and outcome == "succeeded":
            circuit.failures, circuit.allowed = 0, circuit.allowed and circuit.allowed + 1
        elif circuit.probe_at is None and trips:
            circuit.failures += 1
            if circuit.failures >= rules.failures:
                self.circuits[job.group] = Circuit(probe_at=self.now + rules.cooldown)


def _scope(job):
    return job.task, job.group
