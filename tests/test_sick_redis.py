"""A pool rides out whatever happens to its one Redis."""

import time
from contextlib import closing

import pytest

from rerail.errors import RedisFull
from tests.support.project import Project
from tests.support.proxy import Proxy
from tests.support.servers import Server, eventually
from tests.support.waiting import wait_for, wait_state

LEASE = 3
APP = """
@app.task
def quick(padding=b""):
    note("quick")

@app.task
def slow(name):
    note("started", name=name)
    hold(name)
    note("finished", name=name)
    return name
"""


def outcomes(job):
    return [attempt.outcome for attempt in wait_state(job, "succeeded").attempts]


def ride_out(project, fall_ill, recover):
    """One job ends during the illness and one outlasts it, and it lasts longer than a lease."""
    m = project.write(APP)
    pool = project.start(workers=3, lease_timeout=LEASE)
    workers = set(pool.children("worker"))
    during, after = m.slow.enqueue("during"), m.slow.enqueue("after")
    project.wait_notes("started", 2)

    fall_ill()
    lease_ends = time.monotonic() + LEASE
    project.flag("during")
    project.wait_notes("finished")
    pool.wait_log("outage")
    wait_for(lambda: time.monotonic() > lease_ends + 0.5)
    recover()

    assert outcomes(m.quick.enqueue()) == outcomes(during) == ["succeeded"]
    assert outcomes(m.quick.using(delay=LEASE + 0.5).enqueue()) == ["succeeded"]  # By now a reclaim would have come.
    project.flag("after")
    assert outcomes(after) == ["succeeded"]
    assert len(project.notes("started")) == 2
    assert set(pool.children("worker")) == workers
    wait_for(lambda: len(pool.records("outage over")) == len(pool.records("outage")))
    assert pool.stop() == 0
    assert len(pool.log.splitlines()) < 50


def test_pool_rides_out_a_freeze(project, redis):
    ride_out(project, redis.freeze, redis.thaw)


def test_pool_rides_out_connections_that_go_silent_for_good(tmp_path, redis):
    with Proxy(redis.port) as proxy, closing(Project(tmp_path, proxy.url)) as project:
        ride_out(project, proxy.partition, proxy.heal)


def test_pool_rides_out_a_restart_and_a_slow_load(tmp_path):
    # Loading takes 4 s, in which Redis answers its clients after every thousand commands.
    slowly = ("--appendonly", "yes", "--appendfsync", "always", "--key-load-delay", 200)
    with Server(*slowly) as redis, closing(Project(tmp_path, redis.url)) as project:

        def restart():
            redis.ask("EVAL", "for _ = 1, 20000 do redis.call('INCR', KEYS[1]) end", 1, "ballast")
            redis.kill()
            project.pools[0].wait_log("outage")
            redis.start(wait=False)
            eventually(lambda: redis.info("errorstat_LOADING"))

        ride_out(project, restart, lambda: eventually(lambda: redis.info("loading") == "0"))


def test_flushing_the_scripts_goes_unnoticed(project, redis):
    m = project.write(APP)
    pool = project.start()
    for delay in (0, 0.01) * 5:
        redis.ask("SCRIPT", "FLUSH")
        job = m.quick.using(delay=delay).enqueue()
        redis.ask("SCRIPT", "FLUSH")
        assert outcomes(job) == ["succeeded"]
    assert not [record for record in pool.records("outage") if "NOSCRIPT" in record["error"]]


def test_pool_carries_on_after_a_restart_that_lost_everything(project, redis):
    m = project.write(APP)
    pool = project.start()
    assert outcomes(m.quick.enqueue()) == ["succeeded"]
    redis.start()
    assert outcomes(m.quick.using(delay=0.05).enqueue()) == ["succeeded"]
    assert pool.stop() == 0


def test_full_redis_refuses_new_jobs_and_still_drains_lists_and_deletes(project, redis):
    m = project.write(APP)
    pool = project.start(lease_timeout=LEASE)
    running = m.slow.enqueue("go")
    project.wait_notes("started")
    waiting, unwanted = m.quick.enqueue(), m.quick.enqueue()
    delayed = m.quick.using(delay=LEASE + 1).enqueue()

    redis.ask("CONFIG", "SET", "maxmemory", 1)
    with pytest.raises(RedisFull, match="maxmemory"):
        m.quick.enqueue()
    assert {info.id for info in m.app.jobs(state="waiting")} == {waiting.id, unwanted.id}
    unwanted.delete()
    wait_state(delayed, "waiting")
    project.flag("go")
    assert outcomes(running) == outcomes(waiting) == outcomes(delayed) == ["succeeded"]
    assert len(project.notes("quick")) == 2

    redis.ask("CONFIG", "SET", "maxmemory", 0)
    assert outcomes(m.quick.enqueue()) == ["succeeded"]
    assert pool.stop() == 0


def test_pool_refuses_a_redis_that_may_evict_jobs(project, redis):
    project.write(APP)
    redis.ask("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
    pool = project.start(wait=False)
    assert pool.wait() == 78
    assert "noeviction" in pool.log
