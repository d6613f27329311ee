"""Whatever a worker writes, and wherever it is stopped, its supervisor reads a whole journal."""

import os
import sys
from contextlib import contextmanager
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from rerail.store import endings
from rerail.store.records import task_header
from rerail.worker import journal
from rerail.worker.journal import DEADLINE, HEAD, NEVER, Held, Journal, JournalReader, parse

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)

uids = st.integers(0, 5).map(lambda n: b"%024x" % n)
times = st.floats(1, 1e9)
results = st.binary(max_size=40) | st.just(b"x" * 1_100_000)  # large enough for its pages to be given back
steps = st.one_of(
    st.tuples(st.just("lease"), st.sampled_from(["q", "q" * 64]), st.lists(uids, min_size=1, unique=True)),
    st.tuples(st.just("start"), uids, times, times | st.just(NEVER), st.text(min_size=1, max_size=60)),
    st.tuples(st.just("end"), uids, st.none() | results),
    st.tuples(st.just("tell"), uids),
    st.tuples(st.just("keep"), st.sets(uids)),
)
histories = st.lists(steps, max_size=15).map(lambda some: [("lease", "q", [b"%024x" % n for n in range(4)]), *some])


class Writer:
    """Writes to a journal, and keeps in `jobs` what it ought to say."""

    def __init__(self, fd):
        self.journal, self.jobs, self._batches = Journal(fd), {}, 0

    def take(self, step):
        name, *args = step
        if name in ("lease", "keep") or args[0] in self.jobs:
            getattr(self, name)(*args)
        return list(self.jobs.values())

    def lease(self, queue, uids):
        batch = self._batches = self._batches + 1
        self.jobs = {uid: job for uid, job in self.jobs.items() if uid not in uids}
        self.jobs |= {uid: Held(queue, uid, batch + 0.5, batch, index) for index, uid in enumerate(uids)}
        self.journal.note_lease(queue, batch, batch + 0.5, uids)

    def start(self, uid, started, deadline, task):
        self.jobs[uid] = replace(self.jobs[uid], started=started, deadline=deadline, task=task_header(task))
        self.journal.note_start(uid, started, deadline, task_header(task))

    def end(self, uid, result):
        leased = self.jobs[uid].leased
        failure = endings.reported(uid, leased, {"outcome": "failed"})
        ending = failure if result is None else endings.success(uid, leased, 1, 2, 0, 9, b"\1t", result)
        self.jobs[uid] = replace(self.jobs[uid], ending=ending)
        self.journal.append(ending)

    def tell(self, uid):
        self.jobs[uid] = replace(self.jobs[uid], told=True)
        self.journal.note_told(uid)

    def keep(self, uids):
        # A job's place in its batch matters only to tickets, and none are out when a worker forgets jobs.
        self.jobs = {uid: replace(job, index=0) for uid, job in self.jobs.items() if uid in uids}
        self.journal.keep(uids)


@contextmanager
def both_ends():
    fd = journal.create(1 << 25)
    writer, reader = Writer(os.dup(fd)), JournalReader(fd)
    try:
        yield writer, reader
    finally:
        writer.journal.close()
        reader.close()


@contextmanager
def between_lines(action):
    """Call `action` before each line of the journal's classes, as the other process might get its turn there."""

    def trace(frame, event, _):
        if frame.f_code.co_filename == journal.__file__ and frame.f_code.co_qualname.startswith("Journal"):
            action()
            return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(earlier)


@seeded
@given(histories)
def test_worker_killed_at_any_line_leaves_the_journal_as_before_or_after_the_step(history):
    with both_ends() as (writer, reader):
        after, seen = [], []
        for step in history:
            before = after
            seen.clear()
            with between_lines(lambda: seen.append(reader.read())):
                after = writer.take(step)
            assert all(each in (before, after) for each in seen)
            assert reader.read() == after
            assert all(reader.words[DEADLINE] <= job.deadline for job in after if job.running)


@seeded
@given(histories, st.lists(st.integers(0, 4)))
def test_reader_that_the_worker_overtakes_gets_a_state_that_existed(history, bursts):
    with both_ends() as (writer, reader):
        states, ahead, bursts = [writer.take(history[0])], history[1:], iter(bursts)

        def write_some():
            states.extend(writer.take(ahead.pop(0)) for _ in range(min(next(bursts, 0), len(ahead))))

        with between_lines(write_some):
            read = reader.read()
        assert read in states


def written(history):
    """The bytes of a journal that forgot nothing, and each state on the way to it."""
    with both_ends() as (writer, reader):
        start = int(reader.words[HEAD])
        states = [[], *(writer.take(step) for step in history if step[0] != "keep")]
        return os.pread(reader.fd, int(reader.words[HEAD]) - start, start), states


@seeded
@given(histories, st.integers(0, 600))
def test_journal_that_is_cut_short_reads_as_an_earlier_one(history, length):
    data, states = written(history)
    assert list(parse(data[:length]).values()) in states


@seeded
@given(histories, st.integers(0, 600), st.binary(min_size=1, max_size=60))
def test_scribble_spares_the_jobs_that_were_leased_before_it(history, at, scribble):
    data, _ = written(history)
    assert parse(data[:at] + scribble + data[at + len(scribble) :]).keys() >= parse(data[:at]).keys()
