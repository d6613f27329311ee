"""`rerail status`, `check`, `queues` and `circuits`."""

import json
import re
import signal
import subprocess

import pytest

from rerail import Retry, State
from rerail.cli.check import timetable
from tests.support.project import RERAIL
from tests.support.terminal import data, on_terminal, output, refusal
from tests.support.waiting import wait_for, wait_state

SHOP = """
@app.task(queue="hooks", circuit=Circuit("partner", failures=1, cooldown=3600), retry=Retry(base_delay=0))
def deliver():
    if not flagged("up"):
        raise OSError("down")

@app.task(retry=Retry(max_attempts=8, base_delay=1, max_delay=30, jitter=0))
def tidy():
    pass

@app.task
def other():
    pass

app.schedule(other, every=0.5, name="often")
app.schedule(tidy, "0 0 29 2 *", timezone="Europe/Berlin", name="leap")
"""


@pytest.fixture
def shop(project):
    return project.write(SHOP)


def test_status_shows_queues_pools_circuits_and_schedules(project, shop):
    pool = project.start()
    shop.deliver.using(group="acme").enqueue()
    shop.tidy.using(queue="forgotten").enqueue()
    admin = shop.app.admin
    wait_for(lambda: admin.circuits() and any(each.last_run_at for each in admin.schedules()))
    wait_for(lambda: any(each.leader and each.state == "running" for each in admin.pools()))
    wait_for(lambda: any(each.parked for each in admin.queues()))

    status = data(project, "status")
    assert {each["name"]: each["counts"]["waiting"] for each in status["queues"]}["forgotten"] == 1
    assert [(each["id"], each["pid"]) for each in status["pools"]] == [(status["leader"], pool.pid)]
    assert [(each["name"], each["group"]) for each in status["circuits"]] == [("partner", "acme")]

    drawn = on_terminal(project, "status")
    for expected in (
        r"forgotten +1 +0",
        rf"{pool.pid} .*running, leader",
        r"hooks has 1 job parked",
        r"partner +hooks +acme .* in (1h|59m)",
        r"leap .*0 0 29 2 \* \(Europe/Berlin\) +never +in \d",
        r"often .*every 500ms +(now|\d+s ago)",
        r"Queue forgotten has 1 unfinished job, and no running pool serves it",
    ):
        assert re.search(expected, drawn)


def test_status_watch_outlasts_an_outage_and_ends_on_ctrl_c(project, shop, redis):
    command = [RERAIL, "status", "--watch", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=project.env(), cwd=project.folder, **pipes) as watch:
        try:
            assert json.loads(watch.stdout.readline())["queues"] == []
            redis.kill()
            assert str(redis.port) in next(line for line in watch.stdout if line.startswith("Error"))
            redis.start()
            shop.tidy.enqueue()
            assert next(line for line in watch.stdout if '"waiting": 1' in line)
        finally:
            watch.send_signal(signal.SIGINT)
    assert watch.returncode == 0


def test_a_pause_holds_jobs_until_it_is_undone(project, shop):
    project.start()
    output(project, "queues", "pause", "default", "--task", "jobs.tidy")
    held = shop.tidy.enqueue()
    wait_state(shop.other.enqueue(), State.SUCCEEDED)
    assert held.info().state is State.WAITING
    assert data(project, "queues", "pause", "default")["paused"]
    assert "Queue default is paused.\nTask jobs.tidy is paused in queue default." in output(project, "status")
    assert "Still paused: task jobs.tidy" in output(project, "queues", "resume", "default")
    output(project, "queues", "resume", "default", "--task", "jobs.tidy")
    wait_state(held, State.SUCCEEDED)


def test_a_misspelt_pause_is_not_taken_for_a_real_one(project, shop):
    shop.deliver.enqueue()
    assert "Did you mean 'hooks'" in refusal(project, 1, "queues", "pause", "hoks")
    assert "Did you mean 'hooks'" in refusal(project, 1, "queues", "resume", "hoks")
    output(project, "queues", "pause", "hooks2", "--force")
    assert {each.name: each.paused for each in shop.app.admin.queues()} == {"hooks": False, "hooks2": True}


def test_resetting_a_circuit_lets_its_jobs_go(project, shop):
    project.start()
    job = shop.deliver.enqueue()
    wait_for(shop.app.admin.circuits)
    project.flag("up")
    assert "Did you mean 'partner'" in refusal(project, 1, "circuits", "reset", "partnr")
    assert data(project, "circuits", "reset", "partner") == {"circuit": "partner", "closed": 1}
    wait_state(job, State.SUCCEEDED)


def test_check_prints_what_would_run_and_what_looks_wrong(project, shop):
    shop.tidy.using(queue="forgotten").enqueue()
    report = output(project, "check", "jobs:app", "-q", "default, hoks", worker=3, web_token="hunter2")
    for expected in (
        r"queues +default, hoks +--queues",
        r"workers +1 +RERAIL_WORKERS",
        r"8 attempts over 1m 31s; waits 1s, 2s, 4s, 8s, 16s, 30s \(2 times\)",
        r"queue hooks \(not served by this pool\).*circuit partner",
        r"leap .* never +in \d",
        r"Did you mean RERAIL_WORKERS",
        r"serve queue hoks, which no task declares. Did you mean 'hooks'",
        r"Queue forgotten has 1 unfinished job",
        r"appendonly off",
    ):
        assert re.search(expected, report)
    assert "hunter2" not in report


def test_check_refuses_what_a_pool_would_refuse(project, shop, redis):
    assert "ModuleNotFoundError" in refusal(project, 78, "check", "missing:app")
    project.write("", module="empty")
    assert "has no tasks" in refusal(project, 78, "check", "empty:app")
    project.write(SHOP, app="App(namespace='own')", module="own")
    assert "from RERAIL_NAMESPACE, but own from App" in refusal(project, 78, "check", "own:app", namespace="set")
    redis.ask("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
    done = project.cli("check", "jobs:app", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, len(report["tasks"])) == (78, 3)
    assert "noeviction" in report["error"]


@pytest.mark.parametrize(
    ("retry", "expected"),
    [
        (Retry(max_attempts=1), "1 attempt, no retries"),
        (Retry(max_attempts=3), "3 attempts over 1.5s to 3s; waits of up to 1s, 2s"),
        (Retry(max_attempts=10**6, base_delay=0, jitter=0), "1,000,000 attempts over 0s; waits 0s (999,999 times)"),
    ],
)
def test_the_timetable_has_one_wait_fewer_than_attempts(retry, expected):
    assert timetable(retry.timetable()) == expected
