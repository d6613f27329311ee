"""Async hooks and middleware, where they meet threads, stops and context variables."""

import pytest

from tests.engine.common import ONCE
from tests.support.waiting import wait_state

either_worker = pytest.mark.parametrize("concurrency", [1, 4])


def ending(job):
    [attempt] = wait_state(job, "succeeded", "dead").attempts
    return attempt.outcome, attempt.error


@either_worker
def test_async_middleware_around_a_def_task_is_one_asyncio_task_that_a_stop_cancels(project, concurrency):
    m = project.write(
        """
        import anyio, contextvars
        user = contextvars.ContextVar("user")

        async def hang_if(here):
            try:
                await asyncio.Future() if here else None  # one that polls may be running when the stop comes
            except asyncio.CancelledError:
                note("cancelled")
                raise

        @app.middleware
        async def around(job):
            token, task = user.set("ann"), asyncio.current_task()
            await hang_if(job.args == ("enter",))
            try:
                with anyio.CancelScope():
                    yield
            except KeyError:
                pass
            finally:
                user.reset(token)
                note("left", same=task is asyncio.current_task())
            await hang_if(job.args == ("exit",))

        @app.task
        def work(how):
            assert user.get() == "ann"
            if how == "task":
                hold("never")
            if error := {"swallowed": KeyError, "raises": StopIteration, "exits": SystemExit}.get(how):
                raise error
        """,
        ONCE,
    )
    pool = project.start(concurrency=concurrency)
    assert [ending(m.work.enqueue(how)) for how in ("fine", "swallowed", "raises", "exits")] == [
        ("succeeded", None),
        ("succeeded", None),
        ("failed", "StopIteration"),
        ("crashed", "SystemExit"),
    ]
    stopped = {ending(m.work.using(timeout=0.3).enqueue(how)) for how in ("enter", "task", "exit")}
    assert stopped == {("timed_out", "TimeLimitExceeded: it passed its time limit")}
    assert [note["same"] for note in project.notes("left")] == [True] * 6
    assert (len(project.notes("cancelled")), len(pool.records("worker started"))) == (2, 1)


def test_middleware_that_is_no_context_manager_is_named(project):
    m = project.write(
        """
        @app.middleware
        def forgot_to_yield(): ...

        @app.task
        def plain(): ...

        @app.task
        async def coroutine(): ...
        """,
        ONCE,
    )
    project.start()
    for task in m.plain, m.coroutine:
        assert ending(task.enqueue())[1].startswith("TypeError: Middleware forgot_to_yield ")


@either_worker
def test_hooks_may_be_cancelled_and_tasks_see_the_variables_of_an_async_start_hook(project, concurrency):
    m = project.write("""
        import contextvars
        client = contextvars.ContextVar("client")

        @app.on_worker_start
        async def connect():
            if not flagged("mended"):
                raise asyncio.CancelledError
            client.set("connected")

        app.on_worker_stop(lambda: note("stopped"))

        @app.on_worker_stop
        async def disconnect():
            raise asyncio.CancelledError

        @app.task
        def plain():
            return client.get(None)

        @app.task
        async def coroutine():
            return plain()
    """)
    pool = project.start(concurrency=concurrency, wait=False)
    assert "An on_worker_start hook failed" in pool.wait_log("worker couldn't start")[0]["traceback"]
    project.flag("mended")
    assert [task.enqueue().result(20) for task in (m.plain, m.coroutine)] == ["connected"] * 2
    assert (pool.stop(), len(pool.records("an on_worker_stop hook failed")), len(project.notes())) == (0, 1, 1)
