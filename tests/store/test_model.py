"""The scripts behave as the model does; and they wouldn't, were they broken.

For a longer search: MODEL_RUNS=2000 pytest tests/store/test_model.py -k behave --timeout 0
"""

import os
import sys

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from rerail.store import leases, upkeep
from rerail.store.calls import Call
from tests.store.machine import Machine
from tests.store.rig import TimedStore, on_every_topology

RUNS = os.environ.get("MODEL_RUNS")
SEARCH = settings(
    max_examples=int(RUNS or 100),
    stateful_step_count=40,
    derandomize=not RUNS,
    database=None,
    phases=[Phase.generate],  # shrinking takes minutes
    report_multiple_bugs=False,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


class Repeating(TimedStore):
    def __init__(self, link):
        super().__init__(link)
        once = link.call
        link.twice = False
        link.failed = lambda: sys.exception() is not None
        link.call = lambda call: [once(call) for _ in range(1 + link.twice)][-1]

    def promote(self, queue):
        return upkeep.promote(self, queue, 1.0)


def replaced(source, *changes):
    for old, new in changes:
        if source.count(old) != 1:
            raise LookupError(f"The script no longer has {old}. Change the mutation to match.")
        source = source.replace(old, new)
    return source


class WithoutLeaseCheck(Repeating):
    """It still sees that the job is running for this owner, but not under which lease."""

    def source(self, name, source):
        return replaced(source, (b" and job.leased == leased", b"")) if name in ("exchange", "settle") else source


class WithoutAtomicPromotion(Repeating):
    """It reads the due jobs in one call and moves them in the next, which is right while one scheduler does it."""

    def promote(self, queue):
        due = yield Call(b"", ("ZRANGEBYSCORE", self.prefix(queue) + b"retrying", "-inf", repr(self.now)))
        yield self.call("promote", queue, "1", b"".join(due))
        return upkeep.Promoted(0, False)

    def source(self, name, source):
        if name != "promote":
            return source
        return replaced(
            source,
            (
                b"ipairs(pop_due(state))",
                b"ipairs(state == 'retrying' and split_ids(ARGV[2] or '', {}) or pop_due(state))",
            ),
            (b"if job and job.state == state then", b"call('ZREM', P .. state, id) if job then"),
        )


@pytest.fixture
def search(topology, monkeypatch):
    def run(make_store, **options):
        def machine():
            return Machine(topology, make_store, lambda clock: monkeypatch.setattr(leases, "time", clock))

        run_state_machine_as_test(machine, settings=settings(SEARCH, **options))

    return run


@on_every_topology
def test_scripts_behave_as_the_model_does(search):
    search(Repeating)


@pytest.mark.parametrize(
    "mutant, symptom", [(WithoutLeaseCheck, ""), (WithoutAtomicPromotion, "a job stands in its lane twice")]
)
def test_broken_script_is_caught(search, mutant, symptom):
    with pytest.raises(AssertionError, match=symptom or None):
        search(mutant, max_examples=500)
