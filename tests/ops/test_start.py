"""What a pool checks before it takes a job."""

import socket

import pytest

from tests.ops.support import ANY_PORT, TASKS, status_of
from tests.support.waiting import wait_state


@pytest.mark.parametrize("policy", ["allkeys-lru", "volatile-lru"])
def test_a_redis_that_may_evict_is_refused(project, redis, policy):
    job = project.write(TASKS).quick.enqueue()
    redis.ask("CONFIG", "SET", "maxmemory", "100mb")
    redis.ask("CONFIG", "SET", "maxmemory-policy", policy)
    pool = project.start(wait=False)
    assert pool.wait() == 78
    assert policy in pool.log and "noeviction" in pool.log
    assert job.info().state == "waiting"


def test_a_pool_waits_for_a_redis_that_is_down_and_says_so(project, redis):
    jobs = project.write(TASKS)
    redis.kill()
    pool = project.start(wait=False, metrics=ANY_PORT)
    assert str(redis.port) in pool.wait_log("outage")[0]["error"]
    assert (status_of(pool, "/livez"), status_of(pool, "/healthz"), pool.metric("rerail_redis_up")) == (200, 503, 0)
    assert not pool.records("pool ready")
    redis.start()
    pool.wait_ready()
    wait_state(jobs.quick.enqueue(), "succeeded")
    assert "appendonly" in pool.log


def test_a_pool_that_waits_for_redis_can_be_stopped(project, redis):
    project.write(TASKS)
    redis.kill()
    pool = project.start(wait=False)
    pool.wait_log("outage")
    assert pool.stop() == 0


def test_a_wrong_password_stops_the_start_and_is_not_shown(project, redis):
    project.write(TASKS)
    redis.ask("CONFIG", "SET", "requirepass", "right")
    pool = project.start(wait=False, redis_password="hunter2")
    assert pool.wait() == 78
    assert "password" in pool.log and "hunter2" not in pool.log


def test_a_metrics_port_in_use_stops_the_start(project):
    project.write(TASKS)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        pool = project.start(wait=False, metrics=f"127.0.0.1:{taken.getsockname()[1]}")
        assert pool.wait() == 78
    assert "its own port" in pool.log


def test_a_broken_app_stops_the_start_with_its_traceback(project):
    (project.folder / "jobs.py").write_text("import missing_library")
    pool = project.start(wait=False)
    assert pool.wait() == 78
    assert "No module named 'missing_library'" in pool.log
