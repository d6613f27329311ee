"""Deploys: a reload runs wholly the release on disk, or leaves the pool as it was."""

import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from inspect import signature
from zlib import crc32

import psutil
import pytest

from rerail.cron import Timing
from rerail.manifest import Manifest, Schedule, TaskPolicy
from rerail.settings import Settings
from rerail.store.server import Server
from rerail.supervisor import state
from rerail.supervisor.release import HANDOVER_VERSION, Release
from rerail.supervisor.state import MOST_PER_SLOT
from tests.ops.support import (
    ANY_PORT,
    TASKS,
    VERSIONS,
    make_release,
    reload,
    switch,
    wait_gone,
    wait_workers,
    worker_pids,
)
from tests.support.history import outcomes
from tests.support.project import RERAIL, Pool
from tests.support.waiting import wait_for, wait_state


def answering(answer):
    return f"{TASKS}\n@app.task\ndef answer():\n    return {answer!r}\n"


def test_edited_code_takes_over_while_the_running_job_finishes_on_the_old(project):
    jobs = project.write(answering("old"))
    pool = project.start()
    job = jobs.held.enqueue("a")
    (started,) = project.wait_notes("a")
    project.write(answering("edited"))
    assert reload(project, pool).returncode == 0
    assert jobs.answer.enqueue().result(20) == "edited"
    project.flag("a")
    wait_gone(started["pid"])
    assert outcomes(job) == ["succeeded"]
    assert not project.notes("left a")[0]["stopping"]


def test_jobs_and_scrapes_are_served_and_counted_all_through_reloads(project):
    jobs = project.write(TASKS)
    pool = project.start(workers=2, metrics=ANY_PORT)
    done = []
    with ThreadPoolExecutor() as threads:
        reloads = threads.submit(lambda: [reload(project, pool).returncode for _ in range(2)])
        while not reloads.done():
            done.append(jobs.quick.enqueue())
            done[-1].result(20)
            assert pool.metric("rerail_attempts_total", outcome="succeeded") == len(done)
    assert reloads.result() == [0, 0]
    assert pool.metric("rerail_attempts_total") == len(done) == len(project.notes("quick"))
    assert pool.metric("rerail_worker_restarts_total") == 0


BREAKAGES = {
    "SyntaxError": ("jobs.py", "def ("),
    "exited with status 3": ("jobs.py", "os._exit(3)"),
    "no database": ("jobs.py", "@app.on_worker_start\ndef connect():\n    raise OSError('no database')"),
    "Did you mean 'concurrency'": ("rerail.toml", "concurency = 2"),
    "namespace has changed": ("rerail.toml", "namespace = 'other'"),
    "can't take over": ("jobs.py", "from rerail.supervisor import release\nrelease.HANDOVER_VERSION += 1"),
}


def test_a_broken_release_fails_with_the_reason_and_the_old_workers_carry_on(project):
    jobs = project.write(TASKS)
    (project.folder / "rerail.toml").touch()
    pool = project.start()
    before = worker_pids(pool)
    for reason, (name, addition) in BREAKAGES.items():
        sound = (project.folder / name).read_text()
        (project.folder / name).write_text(f"{sound}\n{addition}\n")
        done = reload(project, pool)
        assert (done.returncode, reason in done.stderr) == (1, True), done.stderr
        wait_state(jobs.quick.enqueue(), "succeeded")
        assert worker_pids(pool) == before
        (project.folder / name).write_text(sound)
    assert reload(project, pool).returncode == 0


def test_handover_version_rises_when_what_is_handed_over_changes():
    handed_over = (state.Pool, state.Worker, Release, Settings, Server, Manifest, TaskPolicy, Schedule, Timing)
    fields = repr([list(signature(each).parameters) for each in handed_over])
    assert (HANDOVER_VERSION, crc32(fields.encode())) == (2, 2841247442), "raise the version, then change both here"


def test_old_workers_stay_if_the_new_ones_fail_after_the_check_passed(project):
    jobs = project.write(f"""{TASKS}
@app.on_worker_start
def connect():
    import setproctitle
    if flagged("broken") and "worker" in setproctitle.getproctitle():
        raise OSError("too many connections")
""")
    pool = project.start()
    (old,) = worker_pids(pool)
    project.flag("broken")
    done = reload(project, pool)
    assert (done.returncode, "too many connections" in done.stderr) == (1, True)
    jobs.quick.enqueue()
    assert project.wait_notes("quick")[0]["pid"] == old


def test_a_reload_rereads_the_settings(project):
    project.write(TASKS)
    (project.folder / "rerail.toml").write_text("workers = 1\nmetrics = 'off'")
    pool = project.start(workers=None, metrics=None)
    (project.folder / "rerail.toml").write_text(f"workers = 2\nmetrics = '{ANY_PORT}'")
    assert reload(project, pool).returncode == 0
    assert wait_for(lambda: pool.metric("rerail_workers") == pool.metric("rerail_workers", state="idle") == 2)


@pytest.mark.parametrize("command", [["rerail"], ["python", "-m", "rerail"]], ids=["script", "module"])
def test_a_switched_link_changes_app_libraries_and_interpreter_together_and_only_on_reload(project, command):
    jobs = project.write(VERSIONS)
    current = switch(project, first := make_release(project, "one"))
    command = [f"{current}/.venv/bin/{command[0]}", *command[1:], "run", "jobs:app"]
    pool = Pool(project, command, project.env(directory=current)).wait_ready()

    switch(project, make_release(project, "two"))
    (old,) = pool.children("worker")
    old.kill()
    pool.wait_log("worker started", 2)
    assert jobs.versions.enqueue().result(20) == ["one"] * 3

    assert reload(project, pool).returncode == 0
    assert jobs.versions.enqueue().result(20) == ["two"] * 3
    shutil.rmtree(first)
    switch(project, make_release(project, "three"))
    assert reload(project, pool).returncode == 0
    assert jobs.versions.enqueue().result(20) == ["three"] * 3


def test_reloads_over_long_jobs_cannot_pile_up_processes(project):
    jobs = project.write(TASKS)
    pool = project.start()
    held = []
    for count in range(1, MOST_PER_SLOT + 1):
        held.append(jobs.held.enqueue("a"))
        project.wait_notes("a", count)
        done = reload(project, pool)
    assert (done.returncode, "still in their last jobs" in done.stderr) == (1, True)
    assert len(worker_pids(pool)) == MOST_PER_SLOT
    project.flag("a")
    wait_workers(pool, 1)
    assert [len(wait_state(job, "succeeded").attempts) for job in held] == [1] * MOST_PER_SLOT


def test_an_old_worker_that_dies_after_a_reload_has_its_job_settled(project):
    jobs = project.write(TASKS)
    pool = project.start()
    job = jobs.held.using(retry=jobs.Retry(max_attempts=1)).enqueue("a")
    (started,) = project.wait_notes("a")
    assert reload(project, pool).returncode == 0
    os.kill(started["pid"], signal.SIGKILL)
    assert wait_state(job, "dead").attempts[0].outcome == "crashed"


def test_a_reload_keeps_the_flags_and_shows_no_password_in_ps(project, redis):
    redis.ask("ACL", "SETUSER", "pool", "on", ">hunter2", "~*", "&*", "+@all")
    jobs = project.write(TASKS)
    # Each new interpreter notes what `ps` shows of it, before it could set a title.
    spy = "open('seen', 'a').write(open('/proc/self/cmdline').read() + '\\n')"
    (project.folder / "sitecustomize.py").write_text(spy)
    command = [RERAIL, "run", "jobs:app", "-q", "a, default", "--redis-url", redis.url.replace("//", "//pool:hunter2@")]
    pool = Pool(
        project, command, project.env(redis_url=redis.url.replace("//", "//nobody:x@")) | {"PYTHONPATH": "."}
    ).wait_ready()
    assert [reload(project, pool).returncode for _ in range(2)] == [0, 0]
    typed, *later = (project.folder / "seen").read_text().splitlines()
    assert ("hunter2" in typed, len(later), "hunter2" in "".join(later)) == (True, 4, False)
    assert wait_for(lambda: [each.queues for each in jobs.app.admin.pools()] == [["a", "default"]])


def test_reloads_leak_no_descriptors(project):
    project.write(TASKS)
    pool = project.start(metrics=ANY_PORT)

    def after_a_reload():
        old = worker_pids(pool)
        assert reload(project, pool).returncode == 0
        wait_gone(*old)

    after_a_reload()
    before = psutil.Process(pool.pid).num_fds()
    after_a_reload(), after_a_reload()
    assert wait_for(lambda: psutil.Process(pool.pid).num_fds() <= before)


def test_reload_refuses_a_process_that_is_gone(project):
    project.write(TASKS)
    pool = project.start()
    pool.stop()
    done = reload(project, pool)
    assert (done.returncode, f"no process {pool.pid}" in done.stderr) == (1, True)
