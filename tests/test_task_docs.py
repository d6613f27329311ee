"""The manual's pages on tasks and testing are true of the code."""

import re
import subprocess
import sys
from fractions import Fraction
from pathlib import Path
from types import ModuleType

from rerail.codec import MAX_DEPTH
from rerail.definition import Definition, TaskOptions
from rerail.options import MAX_PRIORITY, JobOptions
from rerail.throwaway import ThrowawayRedis

ROOT = Path(__file__).parent.parent


def page(name):
    return (ROOT / "docs" / name).read_text()


def examples(name):
    return re.findall(r"(?s)```python\n(.*?)```", page(name))


def test_examples_of_writing_tasks_run(monkeypatch):
    manual = ModuleType("manual")
    monkeypatch.setitem(sys.modules, "manual", manual)
    with ThrowawayRedis() as redis:
        monkeypatch.setenv("RERAIL_REDIS_URL", redis.url)
        exec("\n".join(examples("tasks.md")), vars(manual))
        assert manual.job.info().args == ("ann@example.com",)
        [shares] = manual.app.jobs(task=manual.total)
    with manual.app.testing() as t:
        assert t.run(manual.total.prepare(*shares.args)) == Fraction(1, 2)
        manual.credit.enqueue("ann", 5)
        t.run(t.drain()[0], attempt=2)
    assert manual.db.execute("SELECT sum(cents) FROM credits").fetchone() == (5,)
    assert t.jobs[0].meta == {"tenant": "public"}
    assert manual.create_app().task_named("ping")() == "pong"


def test_examples_of_testing_pass(tmp_path):
    shop, *tests = examples("testing.md")
    (tmp_path / "shop.py").write_text(shop)
    (tmp_path / "test_shop.py").write_text("\n".join(tests))
    (tmp_path / "rerail.toml").write_text(f"redis_url = 'unix://{tmp_path}/nothing-listens'")
    ran = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, "4 passed" in ran.stdout) == (0, True), ran.stdout


def test_django_snippets_are_from_the_example_that_runs():
    source = "".join(path.read_text() for path in (ROOT / "examples/django_shop").rglob("*.py"))
    assert [snippet in source for snippet in examples("frameworks.md")] == [True, True]


def test_tables_of_options_are_complete():
    text = page("tasks.md")
    for heading, options in {"| Option | Default": TaskOptions, "| Option of `using`": JobOptions}.items():
        rows = text[text.index(heading) :].partition("\n\n")[0].splitlines()[2:]
        assert {name for row in rows for name in re.findall(r"`(\w+)`", row.split("|")[1])} == options.__optional_keys__


def test_stated_defaults_and_limits_are_the_codes():
    task, text = Definition(function=len, name="len"), page("tasks.md") + page("migrating.md")
    for statement in (
        f"nested {MAX_DEPTH} levels",
        f"| `timeout` | {task.timeout:g} |",
        f"| `priority` | {task.priority} | From -{MAX_PRIORITY} to {MAX_PRIORITY}.",
        f"| Time limit | {task.timeout / 60:g} min |",
        f"Retried, {task.retry.max_attempts} attempts in all",
        f"dead after {task.retry.max_crashes} crashes",
        f"From {task.retry.base_delay:g} s, doubling up to {task.retry.max_delay / 3600:g} h",
    ):
        assert statement in text
