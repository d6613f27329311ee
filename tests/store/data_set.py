"""Writes the data set of the present format, with a job in every state: python -m tests.store.data_set

Run it when the format's number rises, and keep the older files: every later release has to go on reading them.
A data set is the commands that make it, one to a line, so that any Redis can load it.
"""

import ast
from pathlib import Path
from unittest.mock import patch

import redis

from rerail import Circuit, Rate, Retry
from rerail.store import leases, upkeep
from rerail.store.scripts import FORMAT
from tests.store.rig import FAILED, Rig, TimedStore
from tests.support.servers import Server, primary_of

FOLDER = Path(__file__).parent / "data"


def fill(rig):
    """Each job's one argument says what it is an example of."""
    mourn = rig.task("mourn")
    task, worker = rig.task(retry=Retry(jitter=0), on_dead=mourn), rig.worker()
    guarded = rig.task("guarded", circuit=Circuit("api", 1, 60), rate=Rate(10, 60), max_running=2)
    for name, using in (("succeeded", task), ("succeeded with options", task.using(priority=1, meta={"a": 1}))):
        using.enqueue(name)
        worker.end(worker.lease()[0], result=rig.app.codec.encode((name, {1, 2})))
    task.enqueue("dead")
    worker.work(FAILED | {"dead": "permanent"})
    guarded.using(group="down").enqueue("retrying")
    worker.work(FAILED | {"trips": True, "delay": 60})
    guarded.using(group="down").enqueue("waiting behind a circuit")
    task.enqueue("running")
    guarded.enqueue("running in a slot")
    worker.lease(9)
    task.using(key="k", expires=3600).enqueue("waiting with a key")
    task.enqueue("cancelled").cancel()
    task.enqueue("waiting")
    task.using(delay=60, retry=Retry(max_attempts=3)).enqueue("scheduled")
    rig.app.schedule(task, "@daily")
    rig.run(upkeep.tick(rig.store, *rig.app.manifest().schedules))


def commands(client):
    for key in sorted(client.keys("rerail:*")):
        match client.type(key):
            case b"string":
                yield "SET", key, client.get(key)
            case b"list":
                yield "RPUSH", key, *client.lrange(key, 0, -1)
            case b"set":
                yield "SADD", key, *sorted(client.smembers(key))
            case b"hash":
                yield from (("HSET", key, *pair) for pair in sorted(client.hgetall(key).items()))
            case b"zset":
                yield from (("ZADD", key, score, member) for member, score in client.zrange(key, 0, -1, False, True))
            case b"stream":
                yield from (("XADD", key, id, *fields.popitem()) for id, fields in client.xrange(key))


def load(path, topology):
    for line in path.read_text().splitlines():
        command = ast.literal_eval(line)
        primary_of(topology, command[1]).ask(*command)


if __name__ == "__main__":
    with Server() as server:
        rig = Rig(server.url, TimedStore)
        with patch.object(leases, "time", rig.store):
            fill(rig)
        lines = (f"{command!r}\n" for command in commands(redis.Redis.from_url(server.url)))
        (FOLDER / f"format-{FORMAT}.txt").write_text("".join(lines))
