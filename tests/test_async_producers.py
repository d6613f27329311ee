"""The `a` twins never block the loop, survive being cancelled, and work from any number of loops."""

import asyncio
import gc
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from textwrap import dedent

import psutil
import pytest

from rerail import App, JobFailed, JobNotFound


@pytest.fixture
def echo(redis):
    app = App(redis.url)
    yield app.task(lambda value: value, name="echo")
    app.store.link.close()


def test_twins_do_what_the_sync_calls_do(echo):
    async def check():
        job = await echo.using(delay=60).aenqueue((1, 2))
        assert await job.ainfo() == job.info()
        with pytest.raises(TimeoutError):
            await job.aresult(timeout=0.01)
        await job.acancel()
        with pytest.raises(JobFailed):
            await job.aresult()
        await job.aretry()
        assert (job.info().state, job.info().args) == ("waiting", ((1, 2),))
        await job.adelete()
        with pytest.raises(JobNotFound):
            await job.ainfo()
        jobs = await echo.app.aenqueue_many(echo.prepare(n) for n in range(1500))
        assert jobs[1200].info().args == (1200,)

    asyncio.run(check())


@pytest.mark.parametrize("connected", [False, True])
def test_loop_keeps_turning_while_redis_is_silent(redis, echo, connected):
    async def check():
        if connected:
            await echo.aenqueue("first")
        redis.process.send_signal(signal.SIGSTOP)
        sending = asyncio.create_task(echo.aenqueue("second"))
        for _ in range(20):
            await asyncio.sleep(0.001)
        assert not sending.done()
        redis.process.send_signal(signal.SIGCONT)
        assert (await (await sending).ainfo()).args == ("second",)

    asyncio.run(check())


@pytest.mark.parametrize("call", ["echo.aenqueue(1)", "app.aenqueue_many([echo.prepare(1)])", "app.job(id).acancel()"])
def test_first_call_loads_the_store_away_from_the_loop(redis, echo, call):
    script = f"""
        import asyncio, sys, rerail
        app, id = rerail.App({redis.url!r}), {echo.enqueue(0).id!r}
        echo = app.task(len, name="echo")
        app.settings  # read when the first job is encoded, which is before the first await

        def report(event, details):
            if event in ("import", "open") and asyncio._get_running_loop():
                print(details[0])

        async def main():
            await asyncio.to_thread(sys.addaudithook, report)
            await {call}

        asyncio.run(main())
    """
    assert subprocess.check_output([sys.executable, "-c", dedent(script)], text=True) == ""


def test_call_cancelled_at_any_point_leaves_no_reply_for_the_next(echo):
    async def check():
        known = [await echo.aenqueue(n) for n in range(2)]
        for turns in list(range(12)) * 5:
            prepared = echo.prepare("cancelled")
            calls = [asyncio.create_task(call) for call in (known[0].ainfo(), prepared.aenqueue())]
            neighbour = asyncio.create_task(known[1].ainfo())
            for _ in range(turns):
                await asyncio.sleep(0)
            for call in calls:
                call.cancel()
            await asyncio.wait(calls)
            assert (await neighbour).args == (await known[1].ainfo()).args == (1,)
            assert (await prepared.aenqueue()).id == prepared.id

    asyncio.run(check())
    assert echo.app.stats()["default"]["waiting"] == 2 + 60


def test_loops_in_several_threads_share_one_app(echo):
    async def produce(thread):
        jobs = await asyncio.gather(*(echo.aenqueue((thread, n)) for n in range(100)))
        return [info.args[0] for info in await asyncio.gather(*(job.ainfo() for job in jobs))]

    with ThreadPoolExecutor(4) as threads:
        seen = list(threads.map(lambda thread: asyncio.run(produce(thread)), range(8)))
    assert seen == [[(thread, n) for n in range(100)] for thread in range(8)]


def test_short_lived_loops_leave_no_pile_of_sockets(echo):
    def open_files():
        gc.collect()
        return psutil.Process().num_fds()

    asyncio.run(echo.aenqueue(0))
    before = open_files()
    for n in range(50):
        asyncio.run(echo.aenqueue(n))
    assert open_files() <= before + 2
    assert echo.app.stats()["default"]["waiting"] == 51
