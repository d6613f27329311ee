"""The hosts, and what is done to them. Every process that gets a signal was started here."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import psutil
from redis import RedisError

from tests.support.project import RERAIL, Pool
from tests.support.proxy import Proxy

LEASE_TIMEOUT = 2
SETTINGS = {
    "workers": 2,
    "lease_timeout": LEASE_TIMEOUT,
    "shutdown_timeout": 1,
    "keep_finished": "forever",
    "keep_finished_memory": "4GB",
}
WRONG_CLOCK = {"PYTHONPATH": f"{Path(__file__).parent / 'wrong_clock'}:{os.environ.get('PYTHONPATH', '')}".rstrip(":")}


class Host:
    """A pool behind a proxy of its own, and the service manager that starts it again."""

    def __init__(self, project, redis, environment=None, **settings):
        self.proxy = Proxy(redis.port)
        self._project = project
        self._env = project.env(redis_url=self.proxy.url, **SETTINGS, **settings) | (environment or {})
        self.pool = None
        self.told_to_exit = True
        self.surprises = []
        self.processes = set()
        self.tend()

    def tend(self):
        if self.pool and self.pool.process.poll() is None:
            return
        if not self.told_to_exit:
            self.surprises.append(f"pool {self.pool.pid} exited by itself, with {self.pool.process.returncode}")
        self.pool, self.told_to_exit = Pool(self._project, [RERAIL, "run", "jobs:app"], self._env), False

    def find(self, role):
        """Nothing while the pool is starting or leaving."""
        with suppress(psutil.Error):
            if not self.told_to_exit and self.pool.children("worker"):
                family = self.pool.family()
                self.processes.update(family)
                return {"host": family, "supervisor": family[:1]}.get(role) or self.pool.children(role)
        return []


class Faults:
    def __init__(self, random, redis, hosts, producer_proxy):
        self._random, self._redis, self._hosts = random, redis, hosts
        self._proxies = [producer_proxy, *(host.proxy for host in hosts)]
        self._repairs = []
        self._redis_is_ill = False
        self.kinds = {
            "worker killed": (10, lambda: self._signal("worker", signal.SIGKILL)),
            "worker terminated": (2, lambda: self._signal("worker", signal.SIGTERM)),
            "worker frozen": (5, lambda: self._freeze("worker")),
            "scheduler killed": (4, lambda: self._signal("scheduler", signal.SIGKILL)),
            "scheduler frozen": (4, lambda: self._freeze("scheduler")),
            "supervisor killed": (1, lambda: self._end_pool(signal.SIGKILL)),
            "supervisor frozen": (2, lambda: self._freeze("supervisor")),
            "host frozen": (2, lambda: self._freeze("host")),
            "pool stopped": (1, lambda: self._end_pool(random.choice([signal.SIGTERM, signal.SIGQUIT]))),
            "pool reloaded": (2, lambda: self._signal("supervisor", signal.SIGHUP)),
            "host partitioned": (2, self._partition),
            "connections cut": (4, lambda: random.choice(self._proxies).cut()),
            "connections silenced": (1, lambda: random.choice(self._proxies).silence()),
            "replies lost": (7, lambda: random.choice(self._proxies).drop_reply(b"EVALSHA", times=3)),
            "Redis killed": (1, lambda: self._hurt_redis(redis.kill, lambda: redis.start(wait=False), 0.3)),
            "Redis frozen": (1, lambda: self._hurt_redis(redis.freeze, redis.thaw, self._while())),
            "scripts flushed": (1, self._flush_scripts),
        }

    def deal(self, count):
        """From shuffled decks, so that even a short run has every kind."""
        deck = [name for name, (copies, _) in self.kinds.items() for _ in range(copies)]
        return [name for _ in range(0, count, len(deck)) for name in self._random.sample(deck, len(deck))][:count]

    def inflict(self, name):
        """False if there is nothing to do it to just now."""
        return self.kinds[name][1]() is not False

    def repair(self):
        """Undo what has lasted long enough. Returns whether nothing is left to undo."""
        for due in [each for each in self._repairs if each[0] <= time.monotonic()]:
            self._repairs.remove(due)
            due[1]()
        for host in self._hosts:
            host.tend()
        return not self._repairs

    def _while(self):
        """As often longer than the lease as shorter."""
        return self._random.uniform(0.1, 2 * LEASE_TIMEOUT)

    def _later(self, seconds, repair):
        self._repairs.append((time.monotonic() + seconds, repair))

    def _victims(self, role):
        found = self._random.choice(self._hosts).find(role)
        return found if role == "host" or not found else [self._random.choice(found)]

    def _signal(self, role, number):
        return _send(self._victims(role), number)

    def _freeze(self, role):
        victims = self._victims(role)
        self._later(self._while(), lambda: _send(victims, signal.SIGCONT))
        return _send(victims, signal.SIGSTOP)

    def _end_pool(self, number):
        host = self._random.choice(self._hosts)
        sent = _send(host.find("supervisor"), number)
        host.told_to_exit |= sent
        return sent

    def _partition(self):
        proxy = self._random.choice(self._hosts).proxy
        proxy.partition()
        self._later(self._while(), proxy.heal)

    def _hurt_redis(self, hurt, heal, seconds):
        if self._redis_is_ill:
            return False

        def recover():
            heal()
            self._redis_is_ill = False

        hurt()
        self._redis_is_ill = True
        self._later(seconds, recover)

    def _flush_scripts(self):
        with suppress(RedisError):
            return not self._redis_is_ill and self._redis.ask("SCRIPT", "FLUSH")
        return False


def _send(processes, number):
    sent = False
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
            sent = True
    return sent
