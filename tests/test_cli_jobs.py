"""`rerail jobs`, on what a bad deploy has left behind."""

import json
import re
from datetime import UTC, datetime

import pytest
from rich.cells import cell_len

from rerail import State
from tests.support.terminal import data, on_terminal, output, refusal
from tests.support.waiting import wait_state

SHOP = """
@app.task(queue="email", retry=Retry(max_attempts=2, base_delay=0.01, jitter=0))
def send(order, *, to="ada"):
    if not flagged("fixed"):
        raise KeyError("address")

@app.task(retry=Retry(max_attempts=1))
def sync(sku):
    raise ConnectionError(f"warehouse refused {sku}")

@app.task
def slow():
    hold("go")
"""
MISSING = "default." + "0" * 24


@pytest.fixture
def shop(project):
    return project.write(SHOP)


@pytest.fixture
def dead(project, shop):
    """60 dead letters of `send`, and 20 of `sync`."""
    jobs = shop.app.enqueue_many([*map(shop.send.prepare, range(60)), *map(shop.sync.prepare, range(20))])
    output(project, "run", "jobs:app", "--burst")
    return jobs


def count(shop, state):
    return sum(counts[state] for counts in shop.app.stats().values())


def test_on_call_finds_the_cause_retries_ten_and_spreads_the_rest(project, shop, dead):
    groups = output(project, "jobs", "errors")
    assert re.search(r"60 dead \(exhausted\)  jobs.send.*\n  KeyError: 'address'(?s:.*)20 dead.*jobs.sync", groups)

    timeline = output(project, "jobs", "show", re.search(r"email\.\w{24}", groups)[0])
    story = ["enqueued", "attempt 1 failed", "waits 10ms", "attempt 2 failed", "raise KeyError", r"dead \(exhausted"]
    assert re.search(".*".join(story), timeline, re.DOTALL)

    project.flag("fixed")
    trial = project.cli("jobs", "retry", "--error", "keyerror", "--limit", "10", input="y\n")
    assert (trial.stderr, trial.stdout) == ("Retry 10 dead jobs? [y/N]: ", "Retried 10 jobs.\n")
    output(project, "run", "jobs:app", "--burst")
    assert count(shop, State.SUCCEEDED) == 10

    began = datetime.now(UTC)
    assert data(project, "jobs", "retry", "--task", "jobs.send", "--spread", "10m", "--yes")["changed"] == 50
    due = sorted((job.next_run_at - began).total_seconds() for job in shop.app.jobs(state="scheduled"))
    assert [round(each - due[0]) for each in due] == list(range(0, 12 * len(due), 12))
    assert (len(due), count(shop, State.DEAD)) == (49, 20)


def test_listings_follow_their_filters(project, dead):
    listed = project.cli("jobs", "list", "--state", "dead")
    assert (len(listed.stdout.splitlines()), "first 50" in listed.stderr) == (51, True)
    assert {job["id"] for job in data(project, "jobs", "list", "--since", "1h")} == {job.id for job in dead}
    assert data(project, "jobs", "list", "--until", "1h") == []
    [job] = data(project, "jobs", "list", "--queue", "default", "--reason", "exhausted", "--error", "refused 19")
    assert (job["args"], job["state"], job["attempts"][0]["outcome"]) == ([19], "dead", "failed")
    assert data(project, "jobs", "show", job["id"]) == job
    assert [each["count"] for each in data(project, "jobs", "errors", "--task", "jobs.sync")] == [20]
    assert "Did you mean 'jobs.sync'" in output(project, "jobs", "list", "--task", "jobs.snyc")


def test_a_bulk_change_waits_for_a_yes(project, shop):
    shop.app.enqueue_many([*map(shop.send.prepare, range(3)), shop.send.using(delay=60).prepare(3)])
    delete = ("jobs", "delete", "--queue", "email")
    assert "Delete 4 jobs (1 scheduled, 3 waiting)?" in refusal(project, 1, *delete, input="n\n")
    assert "add --yes" in refusal(project, 1, *delete, input="")
    assert "Would delete 4 jobs" in output(project, *delete, "--dry-run", "--yes")
    assert len(list(shop.app.jobs())) == 4
    assert data(project, *delete, "--limit", "2", "--yes") == {
        "action": "delete",
        "matched": 2,
        "changed": 2,
        "refused": {},
    }
    assert len(list(shop.app.jobs())) == 2


@pytest.mark.parametrize(
    ("args", "advice"),
    [
        (["delete"], "Give job ids, or a filter"),
        (["delete", "--state", "waiting", "--task", ""], "--task is empty"),
        (["delete", MISSING, "--state", "waiting"], "not both"),
        (["retry", "--state", "waiting"], "only dead, cancelled, retrying"),
        (["cancel", "--state", "wating"], "--state must be one of"),
    ],
)
def test_an_unclear_selection_changes_nothing(project, shop, args, advice):
    job = shop.send.enqueue(1)
    assert advice in refusal(project, 2, "jobs", *args, "--yes")
    assert job.info().state is State.WAITING


def test_jobs_named_by_id_change_at_once_and_the_rest_are_reported(project, shop):
    job = shop.send.enqueue(1)
    done = project.cli("jobs", "cancel", job.id, MISSING, "--json")
    assert (done.returncode, list(json.loads(done.stdout)["refused"])) == (1, [MISSING])
    assert job.info().state is State.CANCELLED
    assert output(project, "jobs", "retry", job.id) == "Retried 1 job.\n"
    assert job.info().state is State.WAITING
    assert "isn't a job's id" in refusal(project, 1, "jobs", "show", "42")


def test_a_running_job_can_be_cancelled_but_not_deleted(project, shop):
    job = shop.slow.enqueue()
    project.start()
    wait_state(job, State.RUNNING)
    assert "cancel it" in refusal(project, 1, "jobs", "delete", job.id)
    assert output(project, "jobs", "cancel", "--task", "jobs.slow", "--yes") == "Cancelled 1 job.\n"
    assert wait_state(job, State.CANCELLED).attempts[0].outcome == "cancelled"


def test_text_from_a_job_stays_text(project, shop):
    job = shop.sync.enqueue("[red]x[/] :smile: \x1b]0;title\x07")
    output(project, "run", "jobs:app", "--burst")
    for args in (["show", job.id], ["list"], ["errors"]):
        drawn = on_terminal(project, "jobs", *args, columns=250)
        assert r"refused [red]x[/] :smile: \x1b]0;title\x07" in drawn
        assert "\x1b" not in drawn


def test_a_narrow_terminal_keeps_ids_whole_and_shows_progress(project, shop):
    job = shop.send.enqueue(1, to="x" * 200)
    header, row = on_terminal(project, "jobs", "list").splitlines()
    assert (header.split()[0], row.split()[0], row[-1], len(row)) == ("id", job.id, "…", 80)
    assert re.search(r"Deleting .* 1/1", on_terminal(project, "jobs", "delete", "--state", "waiting", "--yes"))


def test_every_line_fits_a_narrow_terminal_with_its_id_whole(project, shop):
    job = shop.sync.enqueue("倉庫" * 40)
    output(project, "run", "jobs:app", "--burst")
    for args in (["list"], ["show", job.id], ["errors"]):
        drawn = on_terminal(project, "jobs", *args, columns=60).partition("Try ten")[0]
        assert job.id in drawn
        assert max(map(cell_len, drawn.splitlines())) <= 60


def test_a_change_on_a_terminal_says_which_jobs_it_takes(project, dead):
    assert "60 in queue email\n20 in queue default" in on_terminal(
        project, "jobs", "retry", "--state=dead", "--dry-run"
    )
    drawn = on_terminal(project, "jobs", "retry", "--task=jobs.send", "--limit=10", "--yes")
    retried = {job["id"] for job in data(project, "jobs", "list", "--state=waiting")}
    assert (set(re.findall(r"email\.\w{24}", drawn)), len(retried)) == (retried, 10)
