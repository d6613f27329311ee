"""However an app is laid out, its jobs find their tasks, and no hook can lose one."""

import subprocess
import sys
from textwrap import dedent

import pytest

from rerail import App, JobFailed, RerailError, Retry


@pytest.fixture
def start(rerail_pool, tmp_path):
    """Writes modules, and runs the app in the one called `layout`."""

    def start(source, attribute="app", modules=None, **settings):
        for name, text in {"layout": source, **(modules or {})}.items():
            (tmp_path / f"{name}.py").write_text("from rerail import *\n" + dedent(text))
        return rerail_pool(f"layout:{attribute}", directory=tmp_path, **settings)

    yield start
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)


def test_included_tasks_are_found_by_name_and_by_former_name(start):
    mail = """
        from layout import app

        @app.task(aliases=["old.send"])
        def send():
            return current_job().task
    """
    app = start("app = App(include=['layout_mail'])", modules={"layout_mail": mail}).app
    producer = App()
    jobs = [producer.task_named(name).enqueue() for name in ("layout_mail.send", "old.send")]
    assert [app.job(job.id).result(30) for job in jobs] == ["layout_mail.send"] * 2


def test_factory_app_runs_with_its_defaults_and_its_local_types(start):
    app = start(
        """
        import dataclasses, enum, fractions, pydantic

        def create():
            app = App(task_defaults={"queue": "main", "retry": Retry(max_attempts=1)})
            app.register_type(fractions.Fraction, str, fractions.Fraction)

            class Size(enum.Enum):
                BIG = 1

            @dataclasses.dataclass
            class Line:
                size: Size

            class Order(pydantic.BaseModel):
                lines: list[Line]

            @app.task(name="echo")
            def echo(order: "Order", share):
                return order, share

            app.task(lambda: 1 / 0, name="fail", queue="other")
            app.sample = Order(lines=[Line(Size.BIG)]), fractions.Fraction(1, 3)
            return app
        """,
        "create",
    ).app
    echo, fail = app.task_named("echo").enqueue(*app.sample), app.task_named("fail").enqueue()
    assert echo.result(30) == app.sample
    with pytest.raises(JobFailed, match="ZeroDivisionError"):
        fail.result(30)
    assert (echo.info().queue, fail.info().queue, len(fail.info().attempts)) == ("main", "other", 1)


@pytest.mark.parametrize("command", [["layout.py"], ["-m", "layout"]])
def test_task_and_class_defined_in_a_script_simply_work(start, tmp_path, command):
    start(
        """
        from dataclasses import dataclass
        app = App()

        @dataclass
        class Point:
            x: int

        @app.task
        def mirror(point: Point):
            return Point(-point.x)

        if __name__ == "__main__":
            print(mirror.enqueue(Point(1)).result(30) == Point(-1))
        """
    )
    assert subprocess.check_output([sys.executable, *command], cwd=tmp_path, text=True) == "True\n"


@pytest.mark.parametrize(("directory", "name"), [(".", "shop.tasks.ping"), ("shop", "tasks.ping")])
def test_script_in_a_package_names_its_tasks_as_a_pool_started_there_would(tmp_path, directory, name):
    script = tmp_path / "shop/tasks.py"
    script.parent.mkdir()
    script.with_name("__init__.py").touch()
    script.write_text("from rerail import App\n@App().task\ndef ping(): ...\nprint(ping.name)")
    assert subprocess.check_output([sys.executable, script], cwd=tmp_path / directory, text=True) == f"{name}\n"


def test_script_that_a_pool_could_know_by_two_names_is_refused_with_a_way_out(tmp_path):
    script = tmp_path / "shop/tasks.py"
    script.parent.mkdir()
    script.write_text("from rerail import App\n@App().task\ndef ping(): ...\nprint(ping.name)")
    ran = subprocess.run([sys.executable, "shop/tasks.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, "`python -m shop.tasks`" in ran.stderr) == (1, True), ran.stdout + ran.stderr
    assert subprocess.check_output([sys.executable, "-m", "shop.tasks"], cwd=tmp_path) == b"shop.tasks.ping\n"
    assert subprocess.check_output([sys.executable, "tasks.py"], cwd=script.parent) == b"tasks.ping\n"


@pytest.mark.parametrize(
    "line",
    [
        "app = App('redis://ann:hunter2@{host}/0', task_defaults={{'queue': 1}})",
        "app = App('redis://:hunter2/@ \"hunter2@{host}' oops)",
        "app = App('unix:///{host}?db=1&password=hunter2', task_defaults={{'queue': 1}})",
        "raise OSError('no way to rediss://:hunter' + '2@{host}')",
    ],
)
def test_traceback_of_an_app_that_cannot_be_imported_shows_no_password(start, line):
    with pytest.raises(RerailError, match="(?s)can't be imported.*layout.py.*redis.invalid") as refusal:
        start(line.format(host="redis.invalid"))
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("kind", ["on_worker_start", "on_worker_stop", "on_enqueue"])
def test_generator_is_refused_as_a_hook_that_would_never_run(kind):
    def plain(*job):
        yield

    async def awaited(*job):
        yield

    for hook in (plain, awaited):
        with pytest.raises(TypeError, match=f"{hook.__name__} is a generator"):
            getattr(App(), kind)(hook)


def test_job_with_corrupt_options_is_an_unreadable_dead_letter_and_stops_nothing(start):
    app = start("app = App()\napp.task(lambda n: 1 / n, name='invert')").app
    invert, jobs = app.task_named("invert"), []
    for extra in ({"meta": [1]}, {"timeout": "soon"}, {"retry": 1}):
        prepared = invert.prepare(0)
        prepared.body = invert.encode((0,), {}, extra)
        jobs.append(prepared.enqueue())
    assert invert.enqueue(1).result(30) == 1
    for job in jobs:
        with pytest.raises(JobFailed, match="unreadable"):
            job.result(10)
        assert (job.info().meta, [attempt.outcome for attempt in job.info().attempts]) == ({}, ["failed"])


def test_task_that_no_worker_could_find_is_refused():
    app = App()
    app.task(len, name="taken", aliases=["former"])
    with pytest.raises(ValueError, match="lambda.*name="):
        app.task(lambda: None)
    for options in ({"name": "taken"}, {"name": "former"}, {"name": "new", "aliases": ["taken"]}):
        with pytest.raises(ValueError, match="two tasks named"):
            app.task(abs, **options)


def test_task_typed_into_an_interpreter_is_refused_rather_than_stranded():
    script = "from rerail import App\n@App().task\ndef ping(): ..."
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ran.returncode == 1
    assert "name=" in ran.stderr


def test_misspelt_default_is_refused():
    with pytest.raises(ValueError, match="Did you mean 'retry'"):
        App(task_defaults={"retyr": Retry()})


HOOKED = """
    import asyncio, contextvars, pathlib
    app = App(task_defaults={"retry": Retry(base_delay=0)})
    user, loops = contextvars.ContextVar("user", default=None), set()

    def note(text):
        with pathlib.Path(__file__).with_name("notes").open("a") as notes:
            print(text, file=notes)

    @app.on_worker_start
    async def begin():
        loops.add(asyncio.get_running_loop())
        note("start")

    @app.on_worker_stop
    async def end():
        note(f"stop with {len(loops | {asyncio.get_running_loop()})} loop")

    app.on_worker_stop(lambda: 1 / 0)
    app.on_enqueue(lambda job: job.meta.update(user="ann"))

    @app.middleware
    def outer(job):
        user.set(job.meta["user"])
        try:
            yield
        except Exception as error:
            note(f"saw {error}")
            raise

    @app.middleware
    async def inner(job):
        loops.add(asyncio.get_running_loop())
        if job.attempt == 1:
            raise KeyError(1)
        yield
        if job.attempt == 3:
            raise KeyError(3)

    @app.task(name="def")
    def work():
        if current_job().attempt == 2:
            raise KeyError(2)
        return user.get()

    @app.task(name="async")
    async def awork():
        loops.add(asyncio.get_running_loop())
        return work()
"""


@pytest.mark.parametrize("concurrency", [1, 4])
def test_hooks_surround_each_attempt_and_their_errors_lose_no_job(start, tmp_path, concurrency):
    pool = start(HOOKED, concurrency=concurrency)
    for name in ("def", "async"):
        job = pool.app.task_named(name).enqueue()
        assert job.result(30) == "ann"
        assert [attempt.error for attempt in job.info().attempts] == ["KeyError: 1", "KeyError: 2", "KeyError: 3", None]
    pool.process.terminate()
    assert pool.process.wait(30) == 0
    notes = (tmp_path / "notes").read_text().splitlines()
    assert notes == ["start", *["saw 1", "saw 2", "saw 3"] * 2, "stop with 1 loop"]


def test_failing_enqueue_hook_sends_nothing():
    app = App()
    app.on_enqueue(lambda job: 1 / 0)
    with app.testing() as t, pytest.raises(ZeroDivisionError):
        app.task_named("any").enqueue()
    assert t.jobs == []


def test_jobs_wait_unharmed_while_the_start_hook_fails(project):
    jobs = project.write("""
        app.on_worker_start(lambda: 1 / flagged("mended"))
        ping = app.task(lambda: "pong", name="ping")
    """)
    job = jobs.ping.enqueue()
    pool = project.start(wait=False)
    pool.wait_log("worker couldn't start")
    assert "ZeroDivisionError" in pool.log
    project.flag("mended")
    assert (job.result(30), len(job.info().attempts)) == ("pong", 1)


def test_pool_fixture_shows_why_workers_cannot_start(start):
    with pytest.raises(RerailError, match="(?s)can't start.*ZeroDivisionError"):
        start("app = App()\napp.task(len, name='len')\napp.on_worker_start(lambda: 1 / 0)")


def test_pool_fixture_keeps_the_app_away_from_its_usual_redis(start, tmp_path, monkeypatch):
    usual = f"unix://{tmp_path}/nothing-listens"
    (tmp_path / "rerail.toml").write_text("redis_password = 'usual'\nqueues = ['usual']")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RERAIL_REDIS_URL", usual)
    pool = start(f"""
        app = App({usual!r}, namespace="usual")
        app.settings
        second = app.task(lambda: 2, name="second", queue="other")
        first = app.task(lambda: second.using(delay=0.05).enqueue().id, name="first")
    """)
    job = pool.app.task_named("first").enqueue()
    pool.wait()
    assert pool.app.job(job.info().result).info().result == 2
    pool.app.task_named("second").using(delay=3600).enqueue()
    with pytest.raises(TimeoutError, match="other: scheduled"):
        pool.wait(0)


def test_pool_fixture_refuses_a_misspelt_setting(rerail_pool):
    with pytest.raises(ValueError, match="Did you mean 'workers'"):
        rerail_pool("layout:app", worker=2)


def test_producer_loads_no_server_side_or_optional_library():
    script = "import sys, rerail; rerail.App().task(len).prepare('a'); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    libraries = {"click", "cronsim", "django", "prometheus_client", "psutil", "pydantic", "rich", "structlog"}
    assert loaded & {*libraries, "zoneinfo", "rerail.admin", "rerail.worker"} == set()


def test_public_names_load_only_on_first_use():
    script = (
        "import sys, rerail; print('redis' in sys.modules, 'App' in dir(rerail), hasattr(rerail, 'Ap'))\n"
        "from rerail import *; print(App.__module__)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False True False\nrerail.app\n"
