"""docs/retries.md is true of the code."""

import re
from dataclasses import fields
from pathlib import Path

from rerail import Outcome, Retry
from rerail.durations import parse_duration, parse_size
from rerail.info import DEAD_REASONS
from rerail.settings import Settings
from rerail.store.policies import retention_for
from rerail.store.server import Server
from rerail.worker.reports import MAX_ERROR, MAX_TRACEBACK
from tests.engine.common import wait_attempts, waits
from tests.support.history import outcomes
from tests.support.waiting import wait_state

PAGE = (Path(__file__).parents[2] / "docs" / "retries.md").read_text()


def table(heading):
    """Its first two columns."""
    rows = PAGE[PAGE.index(f"| {heading} |") :].partition("\n\n")[0].splitlines()[2:]
    return dict([cell.strip(" `") for cell in row.split("|")[1:3]] for row in rows)


def test_tables_and_figures_match_the_code():
    retry = Retry()
    assert {name: eval(text) for name, text in table("`Retry` field").items()} == {
        field.name: getattr(retry, field.name) for field in fields(Retry)
    }
    assert (list(table("Outcome")), tuple(table("Reason"))) == (list(Outcome), DEAD_REASONS)

    finished, memory, dead = table("Setting").values()
    kept = retention_for(Settings(), Server(True, 0, "7"), 1)
    assert (parse_duration(finished), parse_size(memory), dead, None) == (*kept[:2], "forever", kept.dead)
    assert retention_for(Settings(), Server(True, 800, "7"), 2).memory == 100

    hours = sum((retry.waits() + [retry.max_delay] * 20)[: retry.max_attempts - 1]) / 3600
    assert f"after {hours * (1 - retry.jitter):.0f} to {hours:.0f} hours" in PAGE
    assert f"keeps {MAX_ERROR:,} characters and a traceback {MAX_TRACEBACK:,}" in PAGE


def test_examples_do_what_their_comments_say(project):
    m = project.write("\n".join(re.findall(r"(?s)```python\n(.*?)```", PAGE)))
    project.start()
    gone, limited, early, fine = (m.deliver.enqueue(status) for status in (410, 429, 425, 200))
    assert fine.result(20) == "delivered at attempt 1"
    assert (wait_state(limited, "retrying").reason, wait_state(early, "scheduled").reason) == (None, None)
    assert (waits(limited), waits(early), wait_state(gone, "dead").reason) == ([120], [30], "permanent")
    m.retry_dead_deliveries()
    wait_attempts(gone, 2)
    assert outcomes(gone) == ["failed"] * 2
    assert m.app.definitions["jobs.sync_account"].retry.waits() == [1, 2, 4, 8, 16, 30]
