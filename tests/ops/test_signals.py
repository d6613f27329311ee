"""The table in docs/signals.md, at awkward moments too."""

import os
import signal
from pathlib import Path
from signal import SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGUSR1

import psutil
import pytest

from rerail.supervisor import signals
from tests.ops.support import IN_NAMESPACES, TASKS, is_gone, needs_namespaces, wait_gone, wait_workers, worker_pids
from tests.support.history import outcomes
from tests.support.project import RERAIL, Pool
from tests.support.waiting import wait_for, wait_state

SLOW_IMPORT = f"""{TASKS}
if flagged("slow") and not flagged("imported"):
    note("importing")
    hold("imported")
"""


@pytest.mark.parametrize(("number", "to_all"), [(SIGTERM, False), (SIGTERM, True), (SIGINT, True)])
def test_a_stop_lets_the_running_job_finish_and_takes_no_other(project, number, to_all):
    jobs = project.write(TASKS)
    running, waiting = jobs.held.enqueue("a"), jobs.quick.enqueue()
    pool = project.start()
    project.wait_notes("a")
    family = pool.family()
    (pool.signal_all if to_all else pool.signal)(number)
    pool.wait_log("stopping")
    for late in (SIGCONT, SIGTERM, SIGHUP, SIGTTIN, SIGTSTP, SIGCONT):
        pool.signal(late)
    project.flag("a")
    assert pool.wait() == 0
    assert (outcomes(running), waiting.info().state, outcomes(waiting)) == (["succeeded"], "waiting", [])
    assert project.notes("left a")[0]["stopping"]
    assert all(is_gone(process.pid) for process in family)
    assert not [record for record in pool.records() if record["level"] == "error"]


def test_jobs_that_outlast_the_drain_are_handed_back_even_if_they_resist(project):
    jobs = project.write(TASKS)
    both = [jobs.held.enqueue("a"), jobs.stubborn.enqueue()]
    pool = project.start(workers=2, shutdown_timeout=0.1)
    project.wait_notes("a"), project.wait_notes("stubborn")
    assert pool.stop() == 0
    assert [(job.info().state, outcomes(job)) for job in both] == [("waiting", ["interrupted"])] * 2
    assert project.notes("left a")


@pytest.mark.parametrize("numbers", [[SIGQUIT], [SIGINT, SIGINT], [SIGTERM, SIGQUIT]])
def test_quit_or_a_second_int_hands_back_without_a_drain(project, numbers):
    job = project.write(TASKS).stubborn.enqueue()
    pool = project.start(shutdown_timeout=600)
    project.wait_notes("stubborn")
    for number in numbers:
        pool.signal(number)
        pool.wait_log("stopping")
    assert pool.wait() == 0
    assert (job.info().state, outcomes(job)) == ("waiting", ["interrupted"])


def test_ttin_and_ttou_resize_the_pool_and_spare_a_running_job(project):
    jobs = project.write(TASKS)
    pool = project.start()
    pool.signal(SIGTTIN)
    both = [jobs.held.enqueue("a"), jobs.held.enqueue("a")]
    project.wait_notes("a", 2)
    for count in (2, 3):
        pool.signal(SIGTTOU)
        assert pool.wait_log("resizing", count)[-1]["workers"] == 1
    project.flag("a")
    wait_workers(pool, 1)
    assert [len(wait_state(job, "succeeded").attempts) for job in both] == [1, 1]


def test_tstp_stops_taking_jobs_through_a_reload_until_cont(project):
    jobs = project.write(TASKS)
    pool = project.start()
    pool.signal(SIGTSTP)
    pool.wait_log("paused: taking no jobs")
    old = worker_pids(pool)
    pool.signal(SIGHUP)
    wait_gone(*old)
    job = jobs.quick.enqueue()
    pool.signal(SIGHUP)
    pool.wait_log("reloaded", 2)
    assert job.info().state == "waiting"
    pool.signal(SIGCONT)
    assert wait_state(job, "succeeded")


def test_usr1_logs_each_workers_job_and_stack(project):
    job = project.write(TASKS).held.enqueue("a")
    pool = project.start()
    project.wait_notes("a")
    pool.signal(SIGUSR1)
    (state,) = pool.wait_log("worker state")
    assert (state["state"], [each["id"] for each in state["jobs"]]) == ("busy", [job.id])
    assert "in held" in pool.wait_log("worker stack")[0]["traceback"]
    project.flag("a")
    assert len(wait_state(job, "succeeded").attempts) == 1


def test_signals_sent_to_every_process_harm_none(project):
    job = project.write(SLOW_IMPORT).held.enqueue("a")
    pool = project.start(metrics="127.0.0.1:0")
    project.wait_notes("a")
    project.flag("slow")
    pool.signal_all(SIGHUP)
    project.wait_notes("importing")
    for number in (SIGTSTP, SIGCONT, SIGTTIN, SIGTTOU, SIGUSR1, signal.SIGUSR2, SIGHUP):
        pool.signal_all(number)
    project.flag("imported")
    pool.wait_log("reloaded", 2)
    project.flag("a")
    assert len(wait_state(job, "succeeded").attempts) == 1
    assert not [record for record in pool.records() if record["level"] == "error"]


@pytest.mark.parametrize("moment", ["start", "respawn", "reload"])
def test_term_ends_a_pool_whose_app_is_still_being_imported(project, moment):
    project.write(SLOW_IMPORT)
    if moment == "start":
        project.flag("slow")
    pool = project.start(wait=moment != "start", shutdown_timeout=600)
    project.flag("slow")
    if moment == "respawn":
        pool.children("worker")[0].kill()
    elif moment == "reload":
        pool.signal(SIGHUP)
    (importing,) = project.wait_notes("importing")
    pool.signal_all(SIGTERM)
    assert pool.wait() == 0
    assert is_gone(importing["pid"])


def test_signals_during_start_up_take_effect_after_it(project):
    project.write(SLOW_IMPORT)
    project.flag("slow")
    pool = project.start(wait=False)
    project.wait_notes("importing")
    pool.signal(SIGHUP), pool.signal(SIGTTIN)
    project.flag("imported")
    assert pool.wait_ready().wait_log("reloaded")
    assert wait_workers(pool, 2)


def signalled_while_loading(project, number):
    """The environment of a command that gets the signal before it has read its arguments."""
    hook = f"lambda event, args: event == 'import' and args[0] == 'click' and os.kill(os.getpid(), {number})"
    (project.folder / "sitecustomize.py").write_text(f"import os, sys; sys.addaudithook({hook})")
    return project.env() | {"PYTHONPATH": "."}


def test_signals_are_held_from_the_first_import_wherever_the_flags_stand(project):
    project.write(TASKS)
    (project.folder / "pool.toml").write_text("app = 'jobs:app'")
    pool = Pool(project, [RERAIL, "-c", "pool.toml", "run"], signalled_while_loading(project, SIGTTIN))
    assert pool.wait_log("pool ready")[0]["workers"] == 2


def test_other_commands_die_of_a_signal_as_any_program_does(project):
    assert Pool(project, [RERAIL, "status", "--watch"], signalled_while_loading(project, SIGTERM)).wait() == -SIGTERM


def test_term_that_lands_in_the_exec_of_a_reload_is_not_lost(project):
    project.write(TASKS)
    pool = project.start()
    pool.signal(SIGHUP)
    wait_for(lambda: not psutil.Process(pool.pid).name().startswith("rerail:") or pool.records("reloaded"))
    assert pool.stop() == 0


def test_signals_work_while_redis_hangs_and_the_exit_names_the_jobs_not_handed_back(project, redis):
    job = project.write(TASKS).held.enqueue("a")
    pool = project.start(shutdown_timeout=0.1)
    project.wait_notes("a")
    redis.freeze()
    pool.signal(SIGTTIN)
    wait_workers(pool, 2)
    assert pool.stop() == 1
    assert [record["job_ids"] for record in pool.records() if record["level"] == "error"] == [[job.id]]


def test_an_idle_pool_exits_cleanly_while_redis_hangs(project, redis):
    project.write(TASKS)
    pool = project.start()
    redis.freeze()
    assert pool.stop() == 0


def test_no_process_outlives_a_killed_supervisor(project):
    project.write(TASKS).stubborn.enqueue()
    pool = project.start(metrics="127.0.0.1:0")
    project.wait_notes("stubborn")
    family = pool.family()
    pool.signal(signal.SIGKILL)
    assert wait_gone(*(process.pid for process in family))


@needs_namespaces
def test_as_pid_1_it_reaps_orphans_reloads_and_drains(project):
    jobs = project.write(f"""{TASKS}
@app.task
def orphan():
    subprocess.run("true &", shell=True)
    return os.getppid()
""")
    pool = Pool(project, [*IN_NAMESPACES, RERAIL, "run", "jobs:app"], project.env()).wait_ready()
    (supervisor,) = psutil.Process(pool.pid).children()
    assert jobs.orphan.enqueue().result(20) == 1
    wait_for(lambda: all(child.name().startswith("rerail") for child in supervisor.children()))
    os.kill(supervisor.pid, SIGHUP)
    pool.wait_log("reloaded")
    job = jobs.held.enqueue("a")
    project.wait_notes("a")
    supervisor.terminate()
    pool.wait_log("stopping")
    project.flag("a")
    assert (pool.wait(), outcomes(job)) == (0, ["succeeded"])


def test_the_docs_name_every_signal_that_a_pool_acts_on():
    text = (Path(__file__).parents[2] / "docs/signals.md").read_text()
    assert [number.name for number in signals.ALL if f"`{number.name[3:]}`" not in text] == ["SIGCHLD"]
