import json
import time
from collections import Counter
from dataclasses import replace

import pytest

from rerail.cron import Timing
from rerail.store import upkeep
from tests.support.waiting import wait_for

TICKING = """
@app.task(retry=Retry(base_delay=3600))
def tick(label, how="return"):
    note(label, enqueued=current_job().enqueued_at.timestamp(), id=current_job().id)
    if how == "raise":
        raise ValueError
    if how == "hang":
        hold("finish")

app.schedule(tick, every={every}, args=[{label!r}, {how!r}], overlap={overlap}, name={name!r})
"""


def ticking(project, label="tick", every=0.25, how="return", overlap=True, name="beat", module="jobs"):
    source = TICKING.format(label=label, every=every, how=how, overlap=overlap, name=name)
    return project.write(source, module=module)


def most_in_one_tick(notes, every=0.25):
    return max(Counter(note["enqueued"] // every for note in notes).values())


def wait_more(project, label, count):
    return project.wait_notes(label, len(project.notes(label)) + count)


def test_each_tick_makes_one_job_through_leader_changes_and_restarts(project):
    ticking(project)
    first = project.start()
    first.wait_log("leading")
    second, third = project.start(), project.start()
    wait_more(project, "tick", 3)
    assert first.stop() == 0
    wait_more(project, "tick", 3)
    (second if second.records("leading") else third).kill()
    wait_more(project, "tick", 3)
    project.start()
    notes = {note["id"]: note for note in wait_more(project, "tick", 3)}
    assert most_in_one_tick(notes.values()) == 1


def test_schedulers_that_all_believe_they_lead_fire_a_tick_once(project):
    app = ticking(project, every=0.05).app
    run, schedule = app.store.link.run, app.manifest().schedules[0]
    since = run(upkeep.tick(app.store, schedule)).since
    wait_for(lambda: run(upkeep.tick(app.store, schedule)).now > since + 0.5)
    assert [run(upkeep.tick(app.store, schedule, since)).done for _ in range(3)] == ["fired", "nothing", "nothing"]
    assert app.stats()["default"]["waiting"] == 1  # the ten missed ticks made one run


def test_a_new_or_changed_schedule_does_not_back_fill_or_fire_early(project):
    app = ticking(project, every=0.05).app
    run, schedule = app.store.link.run, app.manifest().schedules[0]
    since = run(upkeep.tick(app.store, schedule)).since
    yearly = replace(schedule, timing=Timing("@yearly", None))
    for _ in range(2):
        tick = run(upkeep.tick(app.store, yearly, since))
        assert tick.done == "nothing"
        since = tick.since
    assert app.stats()["default"]["waiting"] == 0


def test_the_leader_fires_the_schedules_of_a_pool_with_another_app(project):
    ticking(project, "first", name="first")
    project.start().wait_log("leading")
    source = TICKING.replace("@app.task(", "@app.task(queue='other', ")
    other = project.write(
        source.format(label="second", every=0.25, how="", overlap=True, name="second"), module="other"
    )
    pool = project.start(app="other:app")
    assert most_in_one_tick(project.wait_notes("second", 4)) == 1
    assert pool.records("leading") == []

    assert pool.stop() == 0
    assert [schedule.name for schedule in other.app.admin.schedules()] == ["first"]
    wait_more(project, "first", 4)
    jobs = sum(other.app.stats()["other"].values())
    wait_more(project, "first", 3)
    assert sum(other.app.stats()["other"].values()) == jobs


def test_the_pool_that_started_last_decides_what_a_schedule_is(project):
    ticking(project, "old")
    project.start()
    project.wait_notes("old")
    ticking(project, "new")
    project.start()
    project.wait_notes("new", 4)
    ticks = [note["what"] for note in sorted(project.notes(), key=lambda note: note["enqueued"])]
    assert "old" not in ticks[ticks.index("new") :]


def test_a_tick_is_skipped_while_the_last_run_is_unfinished(project):
    jobs = ticking(project, every=0.1, how="hang", overlap=False)
    pool = project.start(workers=2)
    pool.wait_log("tick skipped: the last run isn't finished, or its key is taken", 3)
    assert sum(jobs.app.stats()["default"].values()) == 1
    project.flag("finish")
    project.wait_notes("tick", 2)


def test_a_tick_replaces_a_run_that_is_retrying(project):
    jobs = ticking(project, how="raise", overlap=False)
    project.start()
    first = project.wait_notes("tick", 3)[0]
    info = jobs.app.job(first["id"]).info()
    assert (info.state, info.reason) == ("cancelled", "replaced")
    assert jobs.app.stats()["default"]["retrying"] <= 1


@pytest.mark.parametrize("command", [["status"], ["check", "jobs:app"]])
def test_status_and_check_show_the_last_and_the_next_run(project, command):
    ticking(project)
    began = time.time()
    project.start()
    project.wait_notes("tick")
    (schedule,) = json.loads(project.cli(*command, "--json").stdout)["schedules"]
    assert schedule["name"] == "beat"
    assert time.strftime("%Y-%m-%dT%H:%M", time.gmtime(began)) <= schedule["last_run_at"] < schedule["next_run_at"]
