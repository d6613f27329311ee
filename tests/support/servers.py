"""Real Redis servers in every topology, on loopback. Each is a context manager with a `url` for Rerail."""

import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import redis

from rerail.store.cluster import SLOTS, slot_of
from rerail.throwaway import ThrowawayRedis, free_port

QUICK_SYNC = ("--repl-diskless-sync", "no")
DOCS = Path(__file__).parents[2] / "docs" / "redis.md"


def eventually(condition, timeout=30):
    """Wait for a true value, through the errors of servers that are starting or failing over."""
    deadline = time.monotonic() + timeout
    while True:
        with suppress(redis.RedisError):
            if value := condition():
                return value
        assert time.monotonic() < deadline, f"still false after {timeout} s: {condition}"
        time.sleep(0.02)


class Server(ThrowawayRedis):
    """One server, and what tests do to it."""

    password = None

    def ask(self, *command):
        """One command on a new connection, with the raw reply."""
        with redis.Redis("127.0.0.1", self.port, password=self.password, socket_timeout=10) as client:
            client.response_callbacks.clear()
            return client.execute_command(*command)

    def info(self, field):
        found = re.search(rf"^{field}:(.*?)\r$", self.ask("INFO", "all").decode(), re.MULTILINE)
        return found and found[1]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        eventually(lambda: ") T " in Path(f"/proc/{self.process.pid}/stat").read_text())

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def wait_for_replicas(self, count=1):
        eventually(lambda: self.ask("INFO", "replication").count(b"state=online") == count)


class UnixServer(Server):
    def __init__(self):
        super().__init__("--unixsocket", "redis.sock")

    @property
    def url(self):
        return f"unix://{self.directory}/redis.sock"


def documented_acl_rule():
    """The rule in the docs, so that what is tested is what users are told."""
    block = re.search(r"ACL SETUSER rerail on \S+ (.*?)```", DOCS.read_text(), re.DOTALL)
    return shlex.split(block[1].replace("\\\n", " "))


class AclServer(Server):
    """Rerail's user has only the documented rule, for the given namespace."""

    password = "for-the-test-itself"

    def __init__(self, namespace="rerail"):
        rule = [word.replace("rerail", namespace) for word in documented_acl_rule()]
        super().__init__("--requirepass", self.password, "--user", "rerail", "on", ">s3cret/#?", *rule)

    @property
    def url(self):
        return f"redis://rerail:s3cret%2F%23%3F@127.0.0.1:{self.port}/0"


def make_certificate(directory, name="localhost"):
    """A self-signed certificate for one host name, which is its own authority."""
    certificate, key = directory / f"{name}.crt", directory / f"{name}.key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2".split()
    names = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}"]
    subprocess.run([*command, *names, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key


class TlsServer(Server):
    """TLS on `tls_port` with a certificate for localhost. `port` stays plain, for the test's own use."""

    def __init__(self, *, client_certificates=False):
        directory = Path(tempfile.mkdtemp(prefix="rerail-tls-"))
        self.certificate, self.key = make_certificate(directory)
        self.tls_port = free_port()
        super().__init__(
            *("--tls-port", self.tls_port, "--tls-cert-file", self.certificate, "--tls-key-file", self.key),
            *("--tls-ca-cert-file", self.certificate, "--tls-auth-clients", "yes" if client_certificates else "no"),
        )

    @property
    def url(self):
        return f"rediss://localhost:{self.tls_port}/0?ssl_ca_certs={self.certificate}"

    def stop(self):
        super().stop()
        shutil.rmtree(self.certificate.parent, ignore_errors=True)


class _Group:
    def __enter__(self):
        with ExitStack() as self._stack:
            self._start()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._stack.close()

    def _add(self, server):
        return self._stack.enter_context(server)

    def _addresses(self, servers):
        return ",".join(f"127.0.0.1:{server.port}" for server in servers)


class SentinelSet(_Group):
    """A primary, its replicas and three Sentinels, which call a server down after `down_after` seconds."""

    service = "jobs"

    def __init__(self, *, replicas=1, down_after=1.0, password=None, sentinel_password=None):
        self._replicas, self._down_after = replicas, down_after
        self._password, self._sentinel_password = password, sentinel_password

    @property
    def url(self):
        return f"redis+sentinel://{self._addresses(self.sentinels)}/{self.service}/0"

    @property
    def primary(self):
        """As the last Sentinel sees it."""
        port = int(self.sentinels[-1].ask("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self.service)[1])
        return next(server for server in self.servers if server.port == port)

    @property
    def replica(self):
        primary = self.primary
        return next(server for server in self.servers if server is not primary)

    def fail_over(self):
        """Start a manual failover. The old primary lives on, and takes writes for some seconds more."""
        eventually(lambda: self.sentinels[-1].ask("SENTINEL", "FAILOVER", self.service))

    def _start(self):
        login = ("--requirepass", self._password, "--masterauth", self._password) if self._password else ()
        first = self._add(Server(*QUICK_SYNC, *login))
        follow = ("--replicaof", "127.0.0.1", first.port)
        self.servers = [first, *(self._add(Server(*QUICK_SYNC, *login, *follow)) for _ in range(self._replicas))]
        for server in self.servers:
            server.password = self._password
        first.wait_for_replicas(self._replicas)
        # Told of each other, as finding out takes them seconds.
        ports = [free_port() for _ in range(3)]
        self.sentinels = [self._add_sentinel(port, ports) for port in ports]
        for sentinel in self.sentinels:
            eventually(lambda sentinel=sentinel: self._sees_replicas(sentinel))

    def _add_sentinel(self, port, ports):
        lines = [
            f"sentinel myid {port:040}",
            f"sentinel monitor {self.service} 127.0.0.1 {self.servers[0].port} 2",
            f"sentinel down-after-milliseconds {self.service} {int(self._down_after * 1000)}",
            f"sentinel failover-timeout {self.service} 3000",
            *(f"sentinel known-replica {self.service} 127.0.0.1 {server.port}" for server in self.servers[1:]),
            *(f"sentinel known-sentinel {self.service} 127.0.0.1 {p} {p:040}" for p in ports if p != port),
            *([f"sentinel auth-pass {self.service} {self._password}"] if self._password else []),
            *([f"requirepass {self._sentinel_password}"] if self._sentinel_password else []),
        ]
        config = Path(self._stack.enter_context(tempfile.TemporaryDirectory())) / "sentinel.conf"
        config.write_text("\n".join(lines) + "\n")
        sentinel = self._add(Server(config, "--sentinel", port=port))
        sentinel.password = self._sentinel_password
        return sentinel

    def _sees_replicas(self, sentinel):
        replicas = sentinel.ask("SENTINEL", "REPLICAS", self.service)
        return all(replica[replica.index(b"master-link-status") + 1] == b"ok" for replica in replicas)


class ClusterSet(_Group):
    """Three primaries, which keep serving while another is down. With `replicas`, each has one."""

    def __init__(self, *, replicas=False, node_timeout=2.0):
        self._with_replicas, self._node_timeout = replicas, node_timeout

    @property
    def url(self):
        return f"redis+cluster://{self._addresses(self.primaries)}"

    def owner(self, key, asking=None):
        """The primary of a key's slot."""
        ranges = (asking or self.primaries[0]).ask("CLUSTER", "SLOTS")
        port = next(primary[1] for first, last, primary, *_ in ranges if first <= slot_of(key) <= last)
        return next(server for server in self.primaries + self.replicas if server.port == port)

    def replica_of(self, primary):
        return self.replicas[self.primaries.index(primary)]

    def name_on(self, server, key_of=str.encode):
        """A name, say of a queue, whose key `key_of(name)` is on that primary."""
        return next(name for name in (f"q{n}" for n in range(1000)) if self.owner(key_of(name)) is server)

    @contextmanager
    def moving(self, key, target):
        """Move a key's slot. Inside the block, some of its keys have moved and the slot hasn't."""
        slot, source = slot_of(key), self.owner(key)
        target.ask("CLUSTER", "SETSLOT", slot, "IMPORTING", source.ask("CLUSTER", "MYID"))
        source.ask("CLUSTER", "SETSLOT", slot, "MIGRATING", target.ask("CLUSTER", "MYID"))

        def move(count):
            keys = source.ask("CLUSTER", "GETKEYSINSLOT", slot, count)
            return keys and source.ask("MIGRATE", "127.0.0.1", target.port, "", 0, 10_000, "KEYS", *keys)

        move(1)
        yield
        while move(100):
            pass
        for server in dict.fromkeys([target, source, *self.primaries]):
            server.ask("CLUSTER", "SETSLOT", slot, "NODE", target.ask("CLUSTER", "MYID"))

    def _start(self):
        options = (
            *("--cluster-enabled", "yes", "--cluster-node-timeout", int(self._node_timeout * 1000)),
            *("--cluster-require-full-coverage", "no", "--cluster-replica-validity-factor", 0),
            *("--repl-ping-replica-period", 1, *QUICK_SYNC),
        )
        servers = [self._add(Server(*options)) for _ in range(6 if self._with_replicas else 3)]
        self.primaries, self.replicas = servers[:3], servers[3:]
        for index, server in enumerate(self.primaries):
            server.ask("CLUSTER", "ADDSLOTS", *range(SLOTS * index // 3, SLOTS * (index + 1) // 3))
        for index, server in enumerate(servers):
            server.ask("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
        for index, server in enumerate(servers):
            for other in servers[:index]:
                server.ask("CLUSTER", "MEET", "127.0.0.1", other.port)
        for primary, replica in zip(self.primaries, self.replicas, strict=False):
            eventually(lambda p=primary, r=replica: r.ask("CLUSTER", "REPLICATE", p.ask("CLUSTER", "MYID")))
        for primary in self.primaries:
            primary.wait_for_replicas(int(self._with_replicas))
        for server in servers:
            eventually(lambda server=server: self._is_complete(server))

    def _is_complete(self, server):
        listed = [len(servers) for _, _, *servers in server.ask("CLUSTER", "SLOTS")]
        return listed == [1 + self._with_replicas] * 3 and b"cluster_state:ok" in server.ask("CLUSTER", "INFO")


def primary_of(topology, key):
    if isinstance(topology, ClusterSet):
        return topology.owner(key)
    return topology.primary if isinstance(topology, SentinelSet) else topology


def flush(topology):
    for server in topology.primaries if isinstance(topology, ClusterSet) else [primary_of(topology, b"")]:
        server.ask("FLUSHALL")


TOPOLOGIES = {
    "standalone": Server,
    "unix": UnixServer,
    "tls": TlsServer,
    "acl": AclServer,
    "sentinel": SentinelSet,
    "cluster": ClusterSet,
}
