from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from rerail.info import Attempt
from tests.chaos.producer import Promise
from tests.chaos.run import run
from tests.chaos.verdict import broken_promises, read_ledger


@pytest.mark.timeout(240)
def test_every_promise_holds_through_every_kind_of_fault(tmp_path):
    result = run(tmp_path, fault_count=50, job_count=5000, seed=1)
    assert result.problems == []
    assert (result.accepted, len(result.faults)) == (5000, 17)


def at(seconds):
    return datetime.fromtimestamp(seconds, UTC)


FAILED = Attempt(1, "failed", at(10), at(11), "host:7:a", "Error", None, at(11.2))
SUCCEEDED = Attempt(2, "succeeded", at(12), at(13), "host:8:b", None, None, None)
LEDGER = "start x job 7 1 10\nfailed x 11\nstart y job 8 2 12\nsucceeded y 13\n"


@pytest.mark.parametrize(
    "ledger, record, problems",
    [
        (LEDGER, {}, []),
        (LEDGER, None, ["lost"]),
        (LEDGER, {"result": "x"}, ["a result that no run made"]),
        (LEDGER + "start z job 9 2 12\n", {}, ["a run that no attempt explains"]),
        (LEDGER.replace("1 10", "1 9"), {}, ["ran early"]),
        (LEDGER.replace("2 12", "2 11.1"), {}, ["retried early"]),
        (LEDGER, {"attempts": [FAILED, replace(SUCCEEDED, started_at=at(11))]}, ["an attempt began before it was due"]),
        (
            LEDGER,
            {"attempts": [FAILED, SUCCEEDED, replace(SUCCEEDED, number=3)]},
            ["not one recorded success", "an attempt that no run explains"],
        ),
    ],
)
def test_verdict_notices_a_broken_promise(ledger, record, problems):
    job = {"id": "job", "task": "flaky", "state": "succeeded", "result": "y", "attempts": [FAILED, SUCCEEDED]}
    recorded = {} if record is None else {"job": SimpleNamespace(**job | record)}
    found = broken_promises({"job": Promise(10, ("succeeded",))}, recorded, read_ledger(ledger))
    assert [line.partition(":")[0] for line in found] == problems
