"""`app.testing()` runs jobs as a worker would, with no Redis."""

import asyncio
import threading
from contextvars import ContextVar
from dataclasses import dataclass

import pytest

from rerail import App, Defer, GiveUp, RerailError, Retry, current_job


@pytest.fixture
def app(tmp_path):
    return App(f"unix://{tmp_path}/nothing-listens")


@dataclass
class Cart:
    items: list[str]


def test_jobs_are_listed_as_a_worker_would_get_them(app):
    @app.task(queue="shop")
    def buy(cart: Cart, *, gift: bool): ...

    cart = Cart(["tea"])
    with app.testing() as t:
        sent = buy.using(delay=5, key="k", meta={"user": 1}).enqueue(cart, gift=True)
        cart.items.clear()
        with pytest.raises(TypeError, match="'cart'"):
            buy.enqueue(object(), gift=True)
    [job] = t.jobs
    assert (job.id, job.task, job.queue, job.outcome) == (sent.id, buy.name, "shop", None)
    assert (job.args, job.kwargs) == ((Cart(["tea"]),), {"gift": True})
    assert (job.meta, job.options) == ({"user": 1}, {"delay": 5, "key": "k"})


def test_every_way_to_enqueue_is_collected_and_a_prepared_job_only_once(app):
    note = app.task(lambda n: n, name="note")
    with app.testing() as t:
        prepared = note.prepare(0)
        app.enqueue_many([prepared, prepared, note.prepare(1)])
        asyncio.run(note.aenqueue(2))
        thread = threading.Thread(target=note.enqueue, args=[3])
        thread.start()
        thread.join()
        assert [job.result for job in t.drain()] == [0, 1, 2, 3]
        assert t.drain() == []


def test_drain_follows_jobs_that_jobs_enqueue_but_not_for_ever(app):
    @app.task
    def count_down(n):
        if n:
            count_down.enqueue(n - 1)

    with app.testing() as t:
        count_down.enqueue(2)
        assert [job.args for job in t.drain()] == [(2,), (1,), (0,)]
        count_down.enqueue(-1)
        with pytest.raises(RerailError, match="count_down.*keeps being enqueued"):
            t.drain()


def test_failure_comes_out_of_drain_and_is_judged_as_a_worker_would(app):
    @app.task(retry=Retry(never=[KeyError]))
    def fail(name):
        raise {"later": Defer(1), "value": ValueError(), "key": KeyError(), "stop": GiveUp()}[name]

    with app.testing() as t:
        app.enqueue_many(fail.prepare(name) for name in ("later", "value", "key", "stop"))
        for error in (ValueError, KeyError, GiveUp):
            with pytest.raises(error):
                t.drain()
        assert t.drain() == []
    assert [(job.outcome, job.permanent) for job in t.jobs] == [
        ("deferred", False),
        ("failed", False),
        ("failed", True),
        ("failed", True),
    ]


def test_current_job_tells_of_the_attempt_asked_for(app):
    @app.task(retry=Retry(max_attempts=3))
    def look():
        job = current_job()
        return job.id, job.attempt, job.is_last_attempt

    with app.testing() as t:
        job = look.prepare()
        assert [t.run(job, attempt=n) for n in (1, 3)] == [(job.id, 1, False), (job.id, 3, True)]
        assert t.run(look.using(retry=Retry(max_attempts=1)).prepare())[2]
        assert t.jobs == []
        with pytest.raises(ValueError, match="attempt"):
            t.run(job, attempt=0)
    with pytest.raises(RerailError, match="current_job"):
        current_job()


def test_job_of_an_unknown_task_is_listed_but_cannot_run(app):
    with app.testing() as t:
        app.task_named("billing.refund").enqueue(1)
        assert t.jobs[0].task == "billing.refund"
        with pytest.raises(RerailError, match="doesn't know the task 'billing.refund'"):
            t.drain()


def test_redis_is_out_of_reach_inside_and_back_outside(app):
    ping = app.task(lambda: None, name="ping")
    sender = app.sender
    with app.testing() as outer:
        with app.testing() as inner:
            job = ping.enqueue()
        for needs_redis in (job.result, app.stats):
            with pytest.raises(RerailError, match="rerail_pool"):
                needs_redis()
        assert (len(outer.jobs), len(inner.jobs)) == (0, 1)
    assert app.sender is sender
    with pytest.raises(RerailError, match="only inside"):
        inner.drain()


@pytest.fixture
def loops(app):
    """Which loop each async hook and task ran on."""
    seen = []

    async def note(what):
        seen.append((what, asyncio.get_running_loop()))

    @app.middleware
    async def around():
        await note("around")
        yield

    app.on_worker_start(lambda: note("start"))
    app.on_worker_stop(lambda: note("stop"))
    app.task(note, name="async")
    app.task(lambda what: None, name="sync")
    return seen


def enqueue_both(app):
    app.enqueue_many(app.task_named(name).prepare(name) for name in ("async", "sync"))


@pytest.mark.parametrize("in_a_coroutine", [False, True])
def test_hooks_and_tasks_share_one_loop(app, loops, in_a_coroutine):
    def check():
        with app.testing() as t:
            enqueue_both(app)
            assert loops == []
            t.drain()

    async def acheck():
        check()

    asyncio.run(acheck()) if in_a_coroutine else check()
    assert [what for what, _ in loops] == ["start", "around", "async", "around", "stop"]
    [loop] = {loop for _, loop in loops}
    assert loop.is_closed()


def test_async_block_runs_everything_on_the_tests_loop(app, loops):
    async def check():
        async with app.testing() as t:
            enqueue_both(app)
            await t.adrain()
        return asyncio.get_running_loop()

    loop = asyncio.run(check())
    assert loops == [(what, loop) for what in ("start", "around", "async", "around", "stop")]


@pytest.mark.parametrize("how", ["drain", "drain in a coroutine", "adrain"])
def test_context_variables_of_a_job_reach_neither_the_next_nor_the_test(app, how):
    user = ContextVar("user", default="nobody")

    def swap(name):
        return user.get(), user.set(name) and name

    async def aswap(name):
        return swap(name)

    @app.middleware
    async def around():
        token = user.set(user.get())
        yield
        user.reset(token)
        user.set("middleware")

    tasks = [app.task(swap), app.task(aswap), app.task(lambda name: aswap(name), name="decorated")] * 2

    async def in_a_coroutine(t):
        return await t.adrain() if how == "adrain" else t.drain(), user.get()

    with app.testing() as t:
        app.enqueue_many(task.prepare("ann") for task in tasks)
        jobs, after = (t.drain(), user.get()) if how == "drain" else asyncio.run(in_a_coroutine(t))
    assert ([job.result for job in jobs], after) == ([("nobody", "ann")] * 6, "nobody")
