"""The engine's pure parts: batch sizes, waits, kinds of error, the journal, and what a worker's death means."""

import os
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgpack import unpackb

from rerail import Retry
from rerail.store.endings import kind_of, lease_of, portions, reported, success
from rerail.supervisor.aftermath import after_death, take_back
from rerail.worker import journal, tickets
from rerail.worker.batch_size import MOST, MOST_PLAIN, BatchSize
from rerail.worker.journal import Held, Journal
from rerail.worker.reports import shortened

patient = settings(deadline=None)


def settled_size(seconds_each, size=None, plain=False):
    size = size or BatchSize()
    for _ in range(60):
        size.observe(size.next, size.next * seconds_each, plain)
    return size


@pytest.mark.parametrize("seconds, expected", [(0, MOST), (1e-5, MOST), (0.00099, 10), (0.006, 1), (3600, 1)])
def test_batch_starts_at_one_and_settles_at_10_ms_of_work(seconds, expected):
    assert (BatchSize().next, settled_size(seconds).next) == (1, expected)


def test_only_plain_jobs_make_the_largest_batches():
    assert settled_size(0).next < settled_size(0, plain=True).next == MOST_PLAIN


def test_one_slow_batch_shrinks_the_next_and_is_forgotten_in_time():
    size = settled_size(1e-5)
    size.observe(1, 60, plain=False)
    assert (size.next, settled_size(1e-5, size).next) == (1, MOST)


@patient
@given(st.lists(st.tuples(st.integers(0, MOST_PLAIN), st.floats(0, 1e6), st.booleans())))
def test_batch_always_fits_in_one_write_of_tickets(batches):
    size = BatchSize()
    for batch in batches:
        size.observe(*batch)
        assert 1 <= size.next <= tickets.MOST


@patient
@given(st.integers(1, 10**15), st.floats(0, 1e9), st.floats(0, 1e9), st.integers(1, 3000))
def test_wait_after_attempt_n_doubles_up_to_the_cap_and_never_overflows(max_attempts, base, cap, n):
    waits, n = Retry(max_attempts, base, cap).waits(), min(n, max(1, max_attempts - 1))
    assert waits[min(n, len(waits)) - 1] == min(Fraction(cap), Fraction(base) * 2 ** (n - 1))


@pytest.mark.parametrize(
    "one, other, alike",
    [
        ("KeyError: no user 17", "KeyError: no user 4711", True),
        ("Bounce: ann@example.com is full\nmore", "Bounce: bob@example.org is full\nless", True),
        ("OSError: can't read /srv/a.txt", "OSError: can't read /tmp/b/c.txt", True),
        ("Gone: 550e8400-e29b-41d4-a716-446655440000", "Gone: 123e4567-e89b-12d3-a456-426614174000", True),
        ("HTTPError: HTTP 503 from https://a.example/1", "HTTPError: HTTP 503 from https://b.example/2", True),
        ("HTTPError: HTTP 503", "HTTPError: HTTP 404", False),
        ("HTTPError: 502 Server Error", "HTTPError: 503 Server Error", False),
        ("S3Error: slow down", "EC2Error: slow down", False),
        ("OSError: refused", "OSError: reset", False),
    ],
)
def test_errors_are_of_one_kind_if_only_ids_and_addresses_differ(one, other, alike):
    assert (kind_of(one) == kind_of(other)) is alike


@patient
@given(st.text(max_size=2000), st.integers(10, 500))
def test_kinds_and_shortened_texts_are_bounded(text, most):
    kind = kind_of(text)
    assert len(kind) <= 200 and not {"\n", "\t"} & set(kind)
    assert len(shortened(text, most)) <= most and shortened(text, most)[-2:] == text[-2:]


def uid(n):
    return b"%024d" % n


def held(n, state):
    ending = success(uid(n), 5.0, 1, 2, 0, 0, b"\1t", b"") if state == "finished" else None
    return Held("q", uid(n), 5.0, 1, n, None if state == "leased" else 1.0, told=state == "told", ending=ending)


def verdict(ending):
    if not ending[28]:
        return "succeeded"
    report = unpackb(ending[70:])
    return report.get("outcome", "handed back") + " suspect" * report.get("suspect", False)


@pytest.mark.parametrize(
    "states, stops, deliberate, expected",
    [
        ("finished running leased", {}, False, "succeeded, crashed, handed back"),
        ("running running leased", {}, False, "interrupted suspect, interrupted suspect, handed back"),
        ("running running", {}, True, "interrupted, interrupted"),
        ("running", {}, True, "interrupted"),
        ("running", {0: "timed_out"}, True, "timed_out"),
        ("running", {0: "cancelled"}, False, "cancelled"),
        ("finished running", {0: "timed_out"}, True, "succeeded, interrupted"),  # the next job had begun
        ("told running", {0: "timed_out", 1: "timed_out"}, True, "timed_out, interrupted"),
        ("told running", {0: "timed_out"}, False, "timed_out, interrupted"),
        ("running running", {0: "timed_out"}, True, "interrupted suspect, interrupted suspect"),  # one held the GIL
        ("running running", {0: "interrupted", 1: "interrupted"}, True, "interrupted, interrupted"),
    ],
)
def test_dead_workers_journal_charges_only_a_job_that_is_known_to_be_guilty(states, stops, deliberate, expected):
    jobs = [held(n, state) for n, state in enumerate(states.split())]
    stops = {uid(n): (5.0, outcome, 0.0) for n, outcome in stops.items()}
    endings = after_death(jobs, stops, "died", 9.0, deliberate=deliberate)["q"][::-1]
    assert [lease_of(ending) for ending in endings] == [(job.uid, 5.0) for job in jobs]
    assert ", ".join(map(verdict, endings)) == expected


def test_stop_for_an_earlier_lease_of_the_same_job_does_not_count():
    stops = {uid(0): (4.0, "timed_out", 0.0)}
    assert verdict(after_death([held(0, "running")], stops, "died", 9.0, deliberate=True)["q"][0]) == "interrupted"


def test_take_back_leaves_the_worker_every_job_whose_ticket_it_has():
    take, issue = tickets.create()
    tickets.issue(issue, 1, 5)
    assert tickets.take(take) and tickets.take(take)
    jobs = [held(n, state) for n, state in enumerate(["finished", "running", "leased", "leased", "leased"])]
    endings = take_back(jobs, tickets.drain(take))["q"]
    assert [(int(lease_of(each)[0]), verdict(each)) for each in endings] == [
        (4, "handed back"),
        (3, "handed back"),
        (0, "succeeded"),
    ]
    assert not tickets.take(take)
    os.close(take), os.close(issue)


def test_journal_keeps_what_it_is_told_to_and_reads_as_far_as_it_is_whole():
    book = Journal(journal.create(1 << 20))
    book.note_lease("q", 1, 5.0, map(uid, range(4)))
    for n in range(3):
        book.note_start(uid(n), 1.0, 10.0 + n, b"\1t")
    book.append(reported(uid(0), 5.0, {"outcome": "failed"}))
    book.note_told(uid(2))
    before = book.read()
    assert [(job.running, job.told) for job in before] == [(False, False), (True, False), (True, True), (False, False)]

    whole = os.pread(book.fd, book.size, int(book.words[journal.HEAD]) - book.size)
    assert {len(journal.parse(whole[:end] + b"\xff" * 3)) for end in range(len(whole))} == {0, 4}

    book.keep({uid(0), uid(2)})
    assert [(job.uid, job.ending, job.told) for job in book.read()] == [(j.uid, j.ending, j.told) for j in before[::2]]
    assert book.words[journal.DEADLINE] == 12.0
    book.close()


@patient
@given(st.lists(st.sampled_from([0, 100, 400_000]), max_size=8), st.integers(0, 1200))
def test_portions_carry_every_ending_once_and_in_order(sizes, reports):
    endings = [success(uid(0), 5.0, 1, 2, 0, 0, b"\1t", bytes(size)) for size in sizes]
    endings += [reported(uid(n), 5.0, {}) for n in range(reports)]
    assert b"".join(portions(endings)) == b"".join(endings)
