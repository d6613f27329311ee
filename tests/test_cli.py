"""What all commands share, and those that start servers."""

import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import click
import psutil
import pytest

from rerail import State
from rerail.cli.main import rerail
from rerail.settings import SETTINGS
from rerail.sources import flag
from rerail.throwaway import free_port
from tests.support.project import RERAIL, Pool, Project
from tests.support.terminal import data, output, refusal
from tests.support.waiting import wait_for, wait_state

MANUAL = Path(__file__).parent.parent / "docs/commands.md"
VERSION = """
@app.task
def version():
    return {!r}

@app.task
def libraries():
    return sorted({{name.partition(".")[0] for name in sys.modules}})

@app.task
def slow():
    hold("go")
"""


def commands(group=rerail, path="rerail"):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{path} {name}")
        else:
            yield f"{path} {name}", command


def test_every_setting_has_a_flag():
    flags = {spelling for _, command in commands() for param in command.params for spelling in param.opts}
    assert set(map(flag, SETTINGS)) <= flags


def test_the_manual_has_every_command_and_flag():
    manual, settings = MANUAL.read_text(), set(map(flag, SETTINGS))
    for name, command in commands():
        assert name in manual
        own = {param.opts[-1] for param in command.params if isinstance(param, click.Option)} - settings
        assert {spelling for spelling in own if not re.search(rf"{spelling}\b", manual)} == set()


def test_the_examples_in_the_manual_are_right_usage(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "jobs.jsonl").touch()
    examples = re.findall(r"^\$ (rerail .*)$", MANUAL.read_text(), re.MULTILINE)
    assert examples
    for example in examples:
        name, command = next(each for each in commands() if example.startswith(each[0]))
        with command.make_context(name, shlex.split(example.removeprefix(name))) as context:
            assert context.args == []


def test_a_misspelt_command_gets_the_nearest_one(project):
    assert "Did you mean 'status'" in refusal(project, 2, "stats")
    assert "Did you mean 'retry'" in refusal(project, 2, "jobs", "rerty")


def test_bad_settings_exit_78_with_their_source(project):
    assert "workers (from --workers): must be a whole number" in refusal(project, 78, "run", "jobs:app", "-w", "many")
    assert "No app is set" in refusal(project, 78, "run")
    (project.folder / "other.toml").write_text("name_space = 'shop'")
    assert "Did you mean 'namespace'" in refusal(project, 78, "status", "-c", "other.toml")


def test_a_refused_password_exits_1_and_is_not_shown(project, redis):
    message = refusal(project, 1, "status", redis_url=f"redis://nobody:hunter2@127.0.0.1:{redis.port}")
    assert str(redis.port) in message
    assert "hunter2" not in message


def test_an_error_that_quotes_the_user_hides_passwords_and_cannot_steer_the_terminal(project):
    assert "redis://:***@db" in refusal(project, 2, "status", "redis://:hunter2@db")
    jobs = project.write("@app.task\ndef connect():\n    raise OSError('postgres://me:hunter2@db')")
    pool = project.start()
    jobs.connect.enqueue()
    assert pool.wait_log("attempt failed, will retry")[0]["error"] == "OSError: postgres://me:***@db"
    (project.folder / "jobs.py").write_text("raise ValueError('redis://me:hunter2@db' + chr(27))")
    message = refusal(project, 1, "reload", "--pid", str(pool.pid))
    assert r"***@db\x1b" in message
    assert "hunter2" not in message + pool.log


def test_a_command_that_keeps_running_shows_no_password_in_ps(project, redis):
    redis.ask("CONFIG", "SET", "requirepass", "hunter2")
    watch = Pool(project, [RERAIL, "status", "--watch", "--redis-password", "hunter2"], project.env())
    assert wait_for(lambda: " ".join(psutil.Process(watch.pid).cmdline()).strip() == "rerail status")


def test_a_namespace_can_come_before_the_command_or_from_the_app(project):
    project.write(VERSION.format(1), app="App(namespace='own')")
    assert data(project, "--namespace", "shop", "status")["namespace"] == "shop"
    assert data(project, "status", "--app", "jobs:app")["namespace"] == "own"
    assert data(project, "status", app="broken:app")["namespace"] == "rerail"


def test_a_pool_does_not_carry_the_libraries_of_other_commands(project):
    job = project.write(VERSION.format(1)).libraries.enqueue()
    output(project, "run", "jobs:app", "--burst")
    assert {"jinja2", "starlette", "uvicorn"}.isdisjoint(job.result())
    # structlog imports rich wherever it is installed, so only Rerail's own use of it can be checked.
    probe = "import sys, rerail.cli.main, rerail.cli.pool; sys.exit('rich' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", probe]).returncode == 0


def test_burst_waits_for_a_probe_that_is_due_soon_and_leaves_the_jobs_of_a_later_one(project):
    jobs = project.write("""
        @app.task(circuit=Circuit("soon", failures=1, cooldown=0.5), retry=Retry(base_delay=0.01))
        def soon():
            assert current_job().attempt > 1

        @app.task(circuit=Circuit("late", failures=1, cooldown=60), retry=Retry(base_delay=0.01))
        def late():
            assert current_job().attempt > 1
    """)
    soon, late = jobs.soon.enqueue(), jobs.late.enqueue()
    output(project, "run", "jobs:app", "--burst")
    assert (soon.info().state, late.info().state) == (State.SUCCEEDED, State.WAITING)


def test_reload_exits_0_with_new_workers_and_1_with_the_reason(project):
    jobs = project.write(VERSION.format("old"))
    pool = project.start()
    project.write(VERSION.format("new"))
    output(project, "reload", "--pid", str(pool.pid))
    assert jobs.version.enqueue().result(timeout=20) == "new"
    (project.folder / "jobs.py").write_text("1 / 0")
    assert "ZeroDivisionError" in refusal(project, 1, "reload", "--pid", str(pool.pid))


def test_web_without_its_extra_says_what_to_install(project):
    without = "import sys; sys.modules['uvicorn'] = None; from rerail.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", without, "web"], env=project.env(), capture_output=True, text=True)
    assert done.returncode == 1
    assert "web extra (uvicorn can't be imported)" in done.stderr


@pytest.fixture
def laptop(tmp_path):
    """A project whose Redis address has no server."""
    project = Project(tmp_path, f"redis://127.0.0.1:{free_port()}/0")
    yield project
    project.close()


def test_dev_starts_a_redis_follows_edits_and_cleans_up(laptop):
    jobs = laptop.write(VERSION.format("old"))
    dev = Pool(laptop, [RERAIL, "dev", "jobs:app", "-q", "default"], laptop.env()).wait_ready()
    assert jobs.version.enqueue().result(timeout=20) == "old"

    (laptop.folder / "jobs.py").write_text("def broken(:")
    wait_for(lambda: "SyntaxError" in dev.log)
    assert jobs.version.enqueue().result(timeout=20) == "old"
    laptop.write(VERSION.format("new"))
    wait_for(lambda: jobs.version.enqueue().result(timeout=20) == "new")

    family = dev.family()
    dev.signal(signal.SIGINT)
    assert dev.wait() == 0
    assert [process for process in family if process.is_running()] == []


@pytest.mark.parametrize("login", [":hunter2", "ada:hunter2"])
def test_dev_gives_its_redis_the_login_in_the_url(laptop, login):
    laptop.write(VERSION.format(1))
    url = laptop.url.replace("//", f"//{login}@")
    Pool(laptop, [RERAIL, "dev", "jobs:app"], laptop.env(redis_url=url)).wait_ready()
    assert "NOAUTH" in refusal(laptop, 1, "status")


def test_dev_uses_a_redis_that_answers_and_lets_running_jobs_finish(project):
    jobs = project.write(VERSION.format(1))
    job = jobs.slow.enqueue()
    dev = Pool(project, [RERAIL, "dev", "jobs:app"], project.env()).wait_ready()
    wait_state(job, State.RUNNING)
    dev.signal(signal.SIGINT)
    wait_for(lambda: [each.state for each in jobs.app.admin.pools()] == ["stopping"])
    project.flag("go")
    assert (dev.wait(), job.info().state) == (0, State.SUCCEEDED)
    assert "private Redis" not in dev.log


def test_the_demo_tells_its_four_stories_and_leaves_nothing_behind(laptop):
    (laptop.folder / "rerail.toml").write_text("not even TOML")
    (scratch := laptop.folder / "scratch").mkdir()
    demo = Pool(laptop, [RERAIL, "demo"], laptop.env(queues="elsewhere") | {"TMPDIR": str(scratch)})
    wait_for(lambda: "ran again" in demo.log or demo.process.poll() is not None, timeout=60)
    family = demo.family()
    assert demo.wait(60) == 0
    for expected in (
        "The circuit has opened",
        "All 200 emails are sent",
        "recorded as crashed",
        "The reminder ran",
        "attempt 4 failed",
        'rerail_dead_letters_total{queue="default",task="charge_card",reason="exhausted"} 1',
    ):
        assert expected in demo.log
    assert psutil.wait_procs(family, timeout=0)[1] == list(scratch.iterdir()) == []
