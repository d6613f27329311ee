"""A task's handle takes its options in any order, and crosses to another process as a function does."""

import pickle
import subprocess
import sys
from textwrap import dedent

import pytest

from rerail import App, GiveUp


@pytest.fixture
def app(tmp_path):
    return App(f"unix://{tmp_path}/nothing-listens")


@pytest.mark.parametrize("option", [{"key_ttl": 5}, {"key_until": "started"}])
def test_key_may_come_after_its_options_but_must_come(app, option):
    keyless = app.task(len).using(**option)
    with app.testing() as t:
        keyless.using(key="k").enqueue("a")
    assert t.jobs[0].options == {"key": "k", **option}
    for use in (
        lambda: keyless.prepare("a"),
        lambda: app.schedule(keyless, every=1, args=["a"]),
        lambda: app.task(abs, on_dead=keyless),
    ):
        with pytest.raises(ValueError, match=f"{min(option)} needs a key"):
            use()


def test_task_is_pickled_by_reference_with_its_options(tmp_path, redis):
    (tmp_path / "squares.py").write_text(
        dedent(f"""
            from concurrent.futures import ProcessPoolExecutor
            from multiprocessing import get_context
            from rerail import App, Retry

            app = App({redis.url!r})

            @app.task(name="renamed")
            def square(n):
                return n * n

            def send(task):
                return task.enqueue(2).id

            if __name__ == "__main__":
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    job = app.job(pool.submit(send, square.using(queue="other", priority=3, retry=Retry(2))).result())
                    print(list(pool.map(square, [2, 3])), job.info().queue, job.info().priority)
        """)
    )
    assert subprocess.check_output([sys.executable, "squares.py"], cwd=tmp_path, text=True) == "[4, 9] other 3\n"


def test_task_that_no_module_holds_is_not_pickled(app):
    for task in (app.task_named("far.away"), app.task(len), app.task(abs).using(delay=1)):
        with pytest.raises(TypeError, match=f"Task '{task.name}' can't be pickled"):
            pickle.dumps(task)


def test_give_up_takes_its_reason_by_keyword():
    assert str(pickle.loads(pickle.dumps(GiveUp(why="gone")))) == str(GiveUp("gone")) == "gone"
