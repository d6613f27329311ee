"""A Hypothesis state machine that drives the real scripts and the model side by side."""

from collections import Counter

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from rerail import Circuit, Rate, Retry
from rerail.overview import Filter
from rerail.store import changes, reads, upkeep
from rerail.store.calls import together
from tests.store.audit import LASTING, audit, dump
from tests.store.model import FINISHED, Job, Model
from tests.store.rig import FAILED, QUEUE, Rig
from tests.support.servers import flush

COOLDOWN = 4
LONGEST_RUN = 11 * COOLDOWN  # the model's circuits, unlike the store's, are never forgotten
POOLS = ("a", "b")
SUCCEEDED = {"outcome": "succeeded"}
TRIPPED = FAILED | {"trips": True}
LOST = {"outcome": "lost"}
REPORTS = [
    *[SUCCEEDED, TRIPPED] * 3,
    {},
    FAILED | {"delay": 0},
    FAILED | {"dead": "permanent"},
    TRIPPED | {"outcome": "timed_out"},
    FAILED | {"outcome": "crashed"},
    {"outcome": "interrupted"},
    {"outcome": "interrupted", "suspect": True},
    {"outcome": "deferred", "delay": 1},
]


def retry(max_attempts, max_crashes=2):
    return Retry(max_attempts=max_attempts, max_crashes=max_crashes, max_delay=2, jitter=0)


TASKS = {
    "plain": {"retry": retry(3)},
    "fragile": {"retry": retry(1)},
    "limited": {"retry": retry(3), "max_running": 1},
    "rated": {"retry": retry(3), "rate": Rate(2, per=2)},
    "guarded": {"retry": retry(5), "circuit": Circuit("api", failures=2, cooldown=COOLDOWN)},
}
OPTIONS = [
    *[{}] * 5,
    *({"priority": priority} for priority in (-1, 1)),
    *({"group": group} for group in "gh"),
    {"group": "g", "priority": 1, "expires": 3},
    {"delay": 1},
    {"delay": 2, "expires": 1},
    {"expires": 1},
    {"key": "k"},
    {"key": "k", "key_ttl": 2},
    {"key": "k", "key_until": "started", "delay": 1},
    {"key": "k", "key_until": "started", "key_ttl": 2},
    {"retry": retry(2, max_crashes=1)},
]
new_jobs = st.tuples(st.sampled_from(list(TASKS)), st.sampled_from(OPTIONS), st.integers(1, 4))
picks = st.integers(0, 40)


def pick(items, index):
    return list(items)[index % len(items)]


class Machine(RuleBasedStateMachine):
    """Any call may be sent twice, as after a lost reply. The model takes each step once."""

    def __init__(self, topology, make_store, use_clock):
        super().__init__()
        flush(topology)
        rig = self.rig = Rig(topology.url, make_store)
        use_clock(rig.store)
        mourn = rig.task("mourn", queue="elsewhere")
        self.tasks = {name: rig.task(name, on_dead=mourn, **options) for name, options in TASKS.items()}
        self.model = Model(rig.app.definitions, rig.store.now)
        self.began = rig.store.now
        self.workers = [rig.worker(pool) for pool in ("a", "a", "b")]
        self.prepared, self.past_leases, self.past_requests = [], [], []
        self.stale = 0
        self.promoted = True
        """Whether the scheduler has done all that is due, as it must have for timed gates to be open."""

    @initialize(batches=st.lists(new_jobs, min_size=2, max_size=4), twice=st.booleans())
    def start(self, batches, twice):
        self.rig.store.link.twice = twice
        for batch in batches:
            self.enqueue(batch)

    @rule(batch=new_jobs)
    def enqueue(self, batch):
        name, options, count = batch
        self._send([(self.tasks[name].using(**options).prepare(), name, options) for _ in range(count)])

    @rule(index=picks)
    def enqueue_again(self, index):
        self._send([pick(self.prepared, index)])

    def _send(self, batch):
        expected = []
        for prepared, name, options in batch:
            own = options.get("retry", TASKS[name]["retry"])
            given = {name: value for name, value in options.items() if name not in ("retry", "delay", "expires")}
            expires = self.model.now + options["expires"] if "expires" in options else None
            job = Job(prepared.id, name, own.max_attempts, own.max_crashes, expires=expires, **given)
            expected.append(self.model.enqueue(job, options.get("delay", 0)))
            if any(prepared is earlier for earlier, _, _ in self.prepared):
                job.place = None  # deleted and sent again, it may get its old place back
        self.prepared += batch
        assert [job.id for job in self.rig.app.enqueue_many(each[0] for each in batch)] == expected

    @rule(index=picks, reports=st.lists(st.sampled_from(REPORTS), max_size=4), limit=st.sampled_from([1, 2, 8, 0]))
    def exchange(self, index, reports, limit):
        worker = pick(self.workers, index)
        serial = worker is self.workers[0]
        ended = self._end(worker, reports)
        leased = worker.exchange(ended, limit, serial)
        worker.settle(*ended)  # its supervisor may find them in the journal, when the jobs have been leased anew
        self.past_requests.append((worker, worker.request))
        assert len(leased) <= limit
        assert not worker.reply.strays
        for lease in leased:
            self._check_lease(worker, lease, len(leased), serial)
        for job in self.model.in_state("waiting"):  # a lease expires the jobs that it happens to meet
            if self.model.is_expired(job) and self.rig.admin.job(job.id).state == "cancelled":
                self.model.finish(job, "cancelled", "expired")
        if self.promoted and self.model.startable():
            assert worker.reply.more and (leased or not limit), "a job that could start was left waiting"

    @rule(index=picks, reports=st.lists(st.sampled_from(REPORTS), min_size=2, max_size=5))
    def work_for_a_while(self, index, reports):
        for report in reports:
            self.exchange(index, [report] * 8, 3)

    def _check_lease(self, worker, lease, batch_size, serial):
        model, job = self.model, self.model.jobs[lease.id]
        assert model.may_start(job), f"leased though it may not start: {job}"
        for other in model.startable() if self.promoted else ():
            assert other.priority <= job.priority, "a job of a higher priority was passed over"
            if (other.task, other.group, other.priority) == (job.task, job.group, job.priority):
                assert not (other.place and job.place and other.place < job.place), "an earlier job was passed over"
        is_last = job.spent + 1 >= job.max_attempts
        assert (lease.note[:2] if lease.note else (1, False)) == (job.spent + 1, is_last)
        if job.crashes or job.suspect or (serial and (is_last or job.max_crashes == 1)):
            assert batch_size == 1, "a job that is at risk, or a risk, was leased in a batch"
        model.lease(job, worker.owner.name, model.now + worker.request.start_within)
        self.past_leases.append((worker, lease))

    def _end(self, worker, reports):
        ended = []
        for lease, report in zip(list(worker.held.values()), reports, strict=False):
            self.model.end(self.model.jobs[lease.id], report)
            ended.append(worker.ending(lease, None if report is SUCCEEDED else report))
        return ended

    @rule(index=picks, reports=st.lists(st.sampled_from(REPORTS), max_size=3), dies=st.booleans())
    def supervisor_settles(self, index, reports, dies):
        worker = pick(self.workers, index)
        worker.settle(*self._end(worker, reports))
        if dies:
            worker.release()
            self._replace(worker, {})

    def _replace(self, worker, report):
        for id in worker.held:
            self.model.end(self.model.jobs[id], report)
        worker.held.clear()
        self.workers[self.workers.index(worker)] = self.rig.worker(worker.owner.pool)

    @precondition(lambda self: self.past_leases)
    @rule(report=st.sampled_from([SUCCEEDED, TRIPPED, {}]), by_supervisor=st.booleans())
    def end_leases_that_are_over(self, report, by_supervisor):
        for worker, lease in self.past_leases[-12:]:
            if worker.held.get(lease.id) != lease:
                ending = worker.ending(lease, None if report is SUCCEEDED else report)
                if by_supervisor:
                    worker.settle(ending)
                else:
                    assert (worker.exchange([ending]) is None) == (worker not in self.workers)
                self.stale += worker not in self.workers

    @precondition(lambda self: self.past_requests)
    @rule(index=picks)
    def old_request_arrives(self, index):
        worker, request = pick(self.past_requests, index)
        current = worker in self.workers and request.number == worker.number
        reply = worker.send(request)
        assert (reply and reply.uids) == (worker.reply.uids if current else None)
        self.stale += not current and bool(request.endings)

    @precondition(lambda self: self.model.now - self.began < LONGEST_RUN)
    @rule(seconds=st.sampled_from([1, 0.5, 2, COOLDOWN]), promote=st.sampled_from([True, True, False]))
    def time_passes(self, seconds, promote):
        self._advance(seconds, POOLS)
        if promote:
            self.two_schedulers_promote()

    def _advance(self, seconds, beating):
        self.rig.store.advance(seconds)
        self.model.now, self.promoted = self.rig.store.now, False
        for pool in beating:
            known = [worker.owner.name for worker in self.workers if worker.owner.pool == pool]
            beat = self.rig.heartbeat(pool, known=known)
            cancelling = {(job.id[-24:].encode(), job.owner) for job in self.model.jobs.values() if job.cancelling}
            assert (beat.gone, set(beat.cancelled)) == ([], {each for each in cancelling if each[1] in known})

    @rule()
    def two_schedulers_promote(self):
        store = self.rig.store
        for reply in self.rig.run(together(store.promote(QUEUE) for _ in range(2))):
            assert reply.next_in >= 0
        self.rig.reclaim()
        self.model.promote()
        self.promoted = True

    @precondition(lambda self: self.model.now - self.began < LONGEST_RUN)
    @rule(pool=st.sampled_from(POOLS))
    def host_is_lost(self, pool):
        self._advance(0, POOLS)
        self._advance(0.5, set(POOLS) - {pool})
        assert self.rig.reclaim() == []
        for _ in range(2):
            self._advance(0.5, set(POOLS) - {pool})
        self.rig.reclaim()
        for worker in [worker for worker in self.workers if worker.owner.pool == pool]:
            assert self.rig.heartbeat(pool, known=[worker.owner.name]).gone == [worker.owner.name]
            # The order of their endings is the store's own, and changes nothing, as none is a verdict on a circuit.
            self._replace(worker, LOST)

    @precondition(lambda self: self.model.jobs)
    @rule(action=st.sampled_from(["cancel", "retry", "delete"]), indexes=st.lists(picks, min_size=1, max_size=4))
    def operator_changes(self, action, indexes):
        jobs = {job.id: job for job in (pick(self.model.jobs.values(), index) for index in indexes)}
        refused = self.rig.run(changes.change(self.rig.store, action, QUEUE, [id[-24:] for id in jobs]))
        assert list(refused) == [id for id, job in jobs.items() if not getattr(self.model, action)(job)]

    @rule(task=st.sampled_from([*TASKS, None]))
    def pause_or_resume(self, task):
        for paused in self.model.paused:
            self.rig.app.resume(QUEUE, paused)
        self.model.paused = set() if self.model.paused else {task}
        for paused in self.model.paused:
            self.rig.app.pause(QUEUE, paused)

    @rule(limit=st.sampled_from([None, 1, 2]))
    def deploy(self, limit):
        mourn = self.rig.app.task_named("mourn")
        self.rig.task("limited", on_dead=mourn, **TASKS["limited"] | {"max_running": limit})
        self.promoted = False

    @rule()
    def reset_circuit(self):
        self.rig.admin.reset_circuit("api", QUEUE)
        for group in [group for group, circuit in self.model.circuits.items() if circuit.probe_at]:
            del self.model.circuits[group]

    @rule()
    def trim(self):
        self.rig.trim()
        for job in self.model.in_state(*FINISHED):
            del self.model.jobs[job.id]

    @invariant()
    def jobs_are_as_the_model_says(self):
        rig, jobs = self.rig, self.model.jobs
        audit(rig.store, QUEUE)
        assert rig.counts() == Counter(job.state for job in jobs.values())
        found = rig.run(reads.many(rig.store, QUEUE, [id[-24:] for id in jobs], "all"))
        for job, stored in zip(jobs.values(), found, strict=True):
            info = stored.info(rig.app.codec)
            due = info.next_run_at and info.next_run_at.timestamp()
            assert (info.state, info.reason, due, info.worker, info.cancelling) == (
                (job.state, job.reason, job.due, job.owner, job.cancelling)
            )
            assert [(each.number, each.outcome) for each in info.attempts] == list(enumerate(job.outcomes, 1))
        self._each_event_is_counted_once()

    def _each_event_is_counted_once(self):
        pools = [self.rig.counters(pool) for pool in (*POOLS, "leader")]
        for name in ("attempts", "retries", "dead"):
            assert sum((getattr(pool, name) for pool in pools), Counter()) == getattr(self.model, name)
        # Each arrival of a stale write is refused, and counted.
        assert sum(pool.stale for pool in pools) == self.stale * (1 + self.rig.store.link.twice)

    def teardown(self):
        try:
            if not self.rig.store.link.failed():
                self._listings_agree()
                self._nothing_is_left()
        finally:
            self.rig.store.link.close()

    def _listings_agree(self):
        rig = self.rig
        for state, count in rig.counts().items():
            listed = list(rig.admin.ids(Filter(queue=QUEUE, state=state)))
            assert (len(listed), set(listed)) == (count, {job.id for job in self.model.in_state(state)})
        rig.run(upkeep.deliver_follow_ups(rig.store, QUEUE))
        assert Counter(job.args[0] for job in rig.app.jobs(queue="elsewhere")) == +self.model.follow_ups

    def _nothing_is_left(self):
        rig = self.rig
        rig.lose_hosts()
        rig.app.resume(QUEUE)
        for task in TASKS:
            rig.app.resume(QUEUE, task)
        rig.run(upkeep.deliver_follow_ups(rig.store, QUEUE))
        rig.admin.change("cancel", list(self.model.jobs))
        rig.wait(30 * 24 * 3600)
        rig.trim()
        assert dump(rig.store, QUEUE).keys() <= LASTING
        assert not any(map(int, dump(rig.store, QUEUE).get("totals", {}).values()))
