"""The shipped unit under a real, private systemd."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.ops.support import VERSIONS, make_release, needs_namespaces, switch
from tests.support.history import outcomes
from tests.support.project import json_lines
from tests.support.waiting import wait_for, wait_state

HERE = Path(__file__).parent
UNIT = HERE.parents[1] / "systemd" / "rerail@.service"
# The sandbox has no such user, and the release is in a temporary folder, on a Python that may be in a home.
UNFIT_FOR_THE_SANDBOX = ("User", "PrivateTmp", "ProtectHome")

pytestmark = [
    needs_namespaces,
    pytest.mark.skipif(not Path("/lib/systemd/systemd").exists(), reason="systemd isn't installed"),
]


class Manager:
    def __init__(self, units):
        self.shell = subprocess.Popen(
            [HERE / "systemd-sandbox", units, "bash"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def run(self, command):
        """Its exit status and output."""
        print(f"{command} </dev/null 2>&1; echo status=$?", file=self.shell.stdin, flush=True)
        output = ""
        while not (line := self.shell.stdout.readline()).startswith("status="):
            assert line, f"the sandbox ended: {output}"
            output += line
        return int(line.removeprefix("status=")), output.strip()

    def do(self, verb):
        return self.run(f"systemctl --user {verb} pool")[0]

    def show(self, name):
        return self.run(f"systemctl --user show --value -p {name} pool")[1]


@pytest.fixture
def jobs(project):
    jobs = project.write(VERSIONS)
    switch(project, make_release(project, "one"))
    return jobs


@pytest.fixture
def install(project, jobs):
    managers, units, log = [], project.folder / "units", project.folder / "journal"

    def install(overrides="", url=project.url):
        unit = UNIT.read_text().replace("%i", "main")
        unit = re.sub(r"/(srv|etc)/rerail", str(project.folder), unit)
        unit = re.sub(rf"(?m)^({'|'.join(UNFIT_FOR_THE_SANDBOX)})=.*", "", unit)
        units.mkdir()
        (units / "pool.service").write_text(
            f"{unit}\n[Service]\nStandardOutput=append:{log}\nReadWritePaths={project.folder}\n{overrides}\n"
        )
        settings = f"app = 'jobs:app'\nredis_url = '{url}'\nworkers = 1\nmetrics = 'off'\n"
        (project.folder / "main.toml").write_text(settings)
        managers.append(Manager(units))
        return managers[0]

    yield install
    for manager in managers:
        manager.shell.kill()
        manager.shell.communicate()
    for path in (log, units / "manager.log"):
        print(path.read_text()[-5000:] if path.exists() else f"no {path}")


def test_start_deploy_broken_deploy_and_a_drain_longer_than_the_stop_time_out(project, redis, jobs, install):
    redis.ask("ACL", "SETUSER", "pool", "on", ">hunter2", "~*", "&*", "+@all")
    (project.folder / "redis-password").write_text("hunter2\n")
    manager = install("TimeoutStopSec=1", url=project.url.replace("//", "//pool@"))
    assert manager.do("start") == 0
    assert any(record["event"] == "pool ready" for record in json_lines(project.folder / "journal"))
    wait_for(lambda: manager.show("StatusText") == "running; workers: 1 idle")
    pid = manager.show("MainPID")

    switch(project, make_release(project, "two"))
    assert manager.do("reload") == 0
    assert jobs.versions.enqueue().result(20) == ["two"] * 3

    switch(project, make_release(project, "broken", source="import missing_library"))
    assert manager.do("reload") != 0
    assert "missing_library" in (project.folder / "journal").read_text()
    assert jobs.versions.enqueue().result(20) == ["two"] * 3
    assert (manager.show("ActiveState"), manager.show("MainPID")) == ("active", pid)

    job = jobs.held.using(timeout=3, retry=jobs.Retry(max_attempts=1)).enqueue("a")
    project.wait_notes("a")
    assert manager.do("stop") == 0
    assert (manager.show("Result"), outcomes(job)) == ("success", ["timed_out"])


def test_a_supervisor_that_stands_still_is_restarted_by_the_watchdog(project, jobs, install):
    note_result = f"ExecStopPost=/bin/sh -c 'echo $SERVICE_RESULT >{project.folder}/result'"
    manager = install(f"WatchdogSec=3\nRestartSec=0\nLimitCORE=0\n{note_result}")
    assert manager.do("start") == 0
    first = manager.show("WatchdogTimestampMonotonic")
    wait_for(lambda: manager.show("WatchdogTimestampMonotonic") != first)
    assert manager.run(f"kill -STOP {manager.show('MainPID')}")[0] == 0
    wait_for(lambda: manager.show("NRestarts") == "1")
    assert (project.folder / "result").read_text() == "watchdog\n"
    wait_state(jobs.quick.enqueue(), "succeeded")


def test_a_broken_app_fails_the_start_for_good(project, install):
    switch(project, make_release(project, "broken", source="import missing_library"))
    manager = install()
    assert manager.do("start") != 0
    assert (manager.show("ActiveState"), manager.show("ExecMainStatus")) == ("failed", "78")
