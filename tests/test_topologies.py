"""The same app on every kind of Redis, with only the URL changed."""

import asyncio
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from rerail import JobNotFound
from rerail.errors import RedisUnavailable
from rerail.store.link import Link
from rerail.store.scripts import FOLDER
from tests.support.calls import add
from tests.support.project import Project
from tests.support.servers import TOPOLOGIES, AclServer, ClusterSet, SentinelSet, documented_acl_rule
from tests.support.waiting import wait_for, wait_state

TOUR = """
@app.task(queue="alerts")
def mourn(job_id):
    note("mourned", job=job_id)

@app.task
def double(n):
    return 2 * n

@app.task(queue="mail", retry=Retry(base_delay=0.01), circuit=Circuit("smtp", failures=1, cooldown=0.05))
def flaky():
    if current_job().attempt == 1:
        raise OSError("not yet")

@app.task(queue="mail", rate=Rate(1000), max_running=2, on_dead=mourn)
def doomed():
    if not flagged("mended"):
        raise GiveUp("never")

@app.task(queue="video", retry=Retry(base_delay=0.01))
def crash():
    if current_job().attempt == 1:
        os.kill(os.getpid(), signal.SIGKILL)

@app.task(queue="video")
def tick():
    note("tick")

app.schedule(tick, every=1)
"""

RECORD = """
@app.task(queue={queue!r}, retry=Retry(base_delay=0.01))
def record(n):
    note("ran", n=n)
"""


def outcomes(job):
    return [attempt.outcome for attempt in wait_state(job, "succeeded").attempts]


def queue_on(cluster, server):
    return cluster.name_on(server, prefix)


def prefix(queue):
    return b"rerail:{%b}:" % queue.encode()


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_every_kind_of_job_and_operation_works(topology, tmp_path):
    with TOPOLOGIES[topology]() as servers, closing(Project(tmp_path, servers.url)) as project:
        m = project.write(TOUR)
        pool = project.start(metrics="127.0.0.1:0")
        crash, flaky, doomed = m.app.enqueue_many([m.crash.prepare(), m.flaky.prepare(), m.doomed.prepare()])
        many = m.app.enqueue_many(m.double.prepare(n) for n in range(300))
        assert [job.result(timeout=30) for job in many] == list(range(0, 600, 2))
        assert asyncio.run(m.double.using(delay=0.05, priority=1).aenqueue(4)).result(timeout=30) == 8
        assert outcomes(crash) == ["crashed", "succeeded"]
        assert outcomes(flaky) == ["failed", "succeeded"]
        assert [note["job"] for note in project.wait_notes("mourned")] == [doomed.id]
        assert [info.id for info in m.app.jobs(state="dead")] == [doomed.id]
        project.flag("mended")
        doomed.retry()
        assert outcomes(doomed) == ["failed", "succeeded"]

        m.app.pause("default")
        unique = m.double.using(key="once")
        held = unique.enqueue(1)
        assert unique.enqueue(2).id == held.id
        assert m.app.stats()["default"]["waiting"] == 1
        held.cancel()
        held.delete()
        with pytest.raises(JobNotFound):
            held.info()
        m.app.resume("default")

        project.wait_notes("tick")
        assert wait_for(lambda: pool.metric("rerail_dead_letters_total")) == 1
        for command in (["status"], ["jobs", "errors"], ["check", "jobs:app"]):
            done = project.cli(*command)
            assert done.returncode == 0, done.stderr
        assert pool.stop() == 0
        if topology == "acl":
            assert servers.ask("ACL", "LOG") == []
            assert "s3cret" not in pool.log


def test_documented_acl_rule_has_the_commands_in_use_and_no_others():
    with AclServer() as server:
        known = {command[0].decode() for command in server.ask("COMMAND")}
    sources = [path.read_text() for path in Path(FOLDER).rglob("*.lua")]
    in_scripts = {word.lower() for source in sources for word in re.findall(r"'([A-Z]+)'", source)} & known
    outside_scripts = {"blpop", "eval", "evalsha", "hgetall", "hmget", "info", "mget", "ping", "subscribe", "time"}
    granted = {word[1:] for word in documented_acl_rule() if word.startswith("+")}
    assert granted == in_scripts | outside_scripts, "bring the rule in docs/redis.md up to date"


def test_documented_acl_additions_are_enough_for_sentinel_and_cluster():
    def grant(servers, *rule):
        for server in servers:
            server.ask("ACL", "SETUSER", "rerail", "on", ">secret", *rule)

    write = add("a", prefix("default"))
    with SentinelSet() as servers:
        grant(servers.servers, *documented_acl_rule(), "+wait", "+select")
        grant(servers.sentinels, "-@all", "+sentinel|get-master-addr-by-name", "+sentinel|replicas")
        url = servers.url.replace("/jobs/0", "/jobs/1?sentinel_username=rerail&sentinel_password=secret")
        assert Link(f"{url}&username=rerail", "secret").call(write) == 1
    with ClusterSet() as cluster:
        grant(cluster.primaries, *documented_acl_rule(), "+wait", "+cluster|slots")
        assert Link(f"{cluster.url}?username=rerail", "secret").call(write) == 1


def test_pool_with_a_wrong_password_does_not_start_or_show_it(tmp_path):
    with AclServer() as server, closing(Project(tmp_path, server.url.replace("s3cret", "hunter2"))) as project:
        project.write(RECORD.format(queue="default"))
        pool = project.start(wait=False)
        assert pool.wait() == 78
        assert "password" in pool.log
        assert "hunter2" not in pool.log


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_queues_on_healthy_primaries_keep_running_while_another_is_down(fault, tmp_path):
    with ClusterSet() as cluster, closing(Project(tmp_path, cluster.url)) as project:
        sick = cluster.owner(prefix("@"))  # It also holds the leader lock.
        queues = {server: queue_on(cluster, server) for server in cluster.primaries}
        m = project.write(RECORD.format(queue="default"))
        healthy = [m.record.using(queue=queue) for server, queue in queues.items() if server is not sick]
        pool = project.start(queues=",".join(queues.values()))
        assert [outcomes(task.enqueue(0)) for task in healthy] == [["succeeded"]] * 2

        getattr(sick, fault)()
        with ThreadPoolExecutor(1) as thread:
            refused = thread.submit(m.record.using(queue=queues[sick]).enqueue, 1)
            while not refused.done():
                jobs = [task.using(delay=delay).enqueue(2) for task in healthy for delay in (0, 0.05)]
                assert list(map(outcomes, jobs)) == [["succeeded"]] * 4
        assert isinstance(refused.exception(), RedisUnavailable)

        sick.start() if fault == "kill" else sick.thaw()
        assert outcomes(m.record.using(queue=queues[sick]).enqueue(3)) == ["succeeded"]
        assert pool.stop() == 0


def test_moving_a_slot_under_load_loses_and_repeats_nothing(tmp_path):
    with ClusterSet() as cluster, closing(Project(tmp_path, cluster.url)) as project:
        m = project.write(RECORD.format(queue="default"))
        project.start(workers=2)
        stop, sent = threading.Event(), []

        def produce():
            while not stop.wait(0.002):
                n = len(sent)
                sent.append(m.record.using(delay=0.02 * (n % 2)).enqueue(n))

        with ThreadPoolExecutor(1) as thread:
            producing = thread.submit(produce)
            try:
                for target in [*cluster.primaries, cluster.primaries[0]]:
                    project.wait_notes("ran", len(sent) + 50)
                    if target is not (source := cluster.owner(prefix("default"))):
                        source.ask("CONFIG", "RESETSTAT")
                        with cluster.moving(prefix("default"), target):
                            wait_for(lambda source=source: source.info("errorstat_ASK"))
            finally:
                stop.set()
            producing.result()
        assert {tuple(outcomes(job)) for job in sent} == {("succeeded",)}
        assert sorted(note["n"] for note in project.notes("ran")) == list(range(len(sent)))
