"""The link under Sentinel and Cluster."""

import asyncio
import itertools
from contextlib import contextmanager

import pytest

from rerail.errors import RedisRefused, RedisUnavailable
from rerail.store.cluster import slot_of
from rerail.store.link import Link
from tests.support.calls import add, command, sync_and_async
from tests.support.servers import ClusterSet, SentinelSet, eventually

PORT = command("CONFIG", "GET", "port")


@pytest.fixture(scope="module")
def cluster():
    with ClusterSet(node_timeout=60) as cluster:
        cluster.keys = [cluster.name_on(server, lambda name: b"{%b}" % name.encode()) for server in cluster.primaries]
        cluster.keys = [b"{%b}" % name.encode() for name in cluster.keys]
        yield cluster


@contextmanager
def frozen(server):
    server.freeze()
    try:
        yield
    finally:
        server.thaw()


def works(link, call):
    return not isinstance(link.call_many([call])[0], Exception)


@sync_and_async
def test_write_is_confirmed_only_when_a_replica_has_it(send):
    with SentinelSet(down_after=60) as servers:
        link, replica = Link(servers.url, timeout=0.5, patience=0), servers.replica
        assert send(Link(servers.url), add("a")) == 1
        assert replica.ask("SMEMBERS", "{a}set") == [b"a"]
        with frozen(replica):
            for _first_and_repeated in range(2):
                with pytest.raises(RedisUnavailable, match="No replica.*may or may not exist"):
                    send(link, add("b"))
                link.close()
            assert send(link, add("c", durable=False)) == 1
            assert send(Link(servers.url, wait_for_replica=False), add("d")) == 1
        assert send(Link(servers.url), add("b")) == 0
        assert sorted(replica.ask("KEYS", "*")) == [b"{a}sent", b"{a}set"]
        assert replica.ask("SISMEMBER", "{a}set", "b")


def test_replica_is_waited_for_while_it_is_attached_and_not_once_it_is_gone():
    with SentinelSet(down_after=0.3) as servers:
        link, replica = Link(servers.url, timeout=0.5, patience=0), servers.replica
        replica.freeze()
        eventually(lambda: b"s_down" in repr(servers.sentinels[0].ask("SENTINEL", "REPLICAS", "jobs")).encode())
        with pytest.raises(RedisUnavailable, match="No replica"):
            link.call(add("a"))
        replica.kill()
        assert eventually(lambda: works(link, add("a")))


def test_one_sick_replica_of_two_only_delays_a_write():
    with SentinelSet(replicas=2, down_after=60) as servers:
        servers.servers[1].freeze()
        assert Link(servers.url, patience=20).call(add("a")) == 0
        assert servers.servers[2].ask("SMEMBERS", "{a}set") == [b"a"]


def test_concurrent_async_writes_share_their_waits():
    with SentinelSet(down_after=60) as servers:
        link = Link(servers.url, timeout=30)

        async def main():
            await asyncio.gather(*(link.acall(add(n)) for n in range(2000)))

        asyncio.run(main())
        assert servers.replica.ask("SCARD", "{a}set") == 2000
        assert int(servers.primary.info("cmdstat_wait").split(",")[0].removeprefix("calls=")) < 50


@pytest.mark.parametrize("replicas", [1, 2])
def test_manual_failover_loses_no_confirmed_write(replicas):
    with SentinelSet(replicas=replicas, down_after=60) as servers:
        link, old = Link(servers.url, patience=30), servers.primary
        reader = Link(servers.url)
        channel = reader.channel(b"{a}")
        link.call(add(0))
        servers.fail_over()
        for number in itertools.count(1):
            link.call(add(number))
            if int(link.call(PORT)[1]) != old.port:
                break
        assert servers.primary.ask("SCARD", "{a}set") == number + 1
        eventually(lambda: int(reader.call(PORT)[1]) != old.port)
        assert old.info("role") == "master"
        with pytest.raises(RedisUnavailable, match="no longer the primary"):
            channel.send("PING")


@pytest.mark.parametrize(("own", "option"), [("shared", ""), ("other", "?sentinel_password=other"), (None, "")])
def test_sentinels_take_their_own_password_or_that_of_redis(own, option):
    with SentinelSet(replicas=0, password="shared", sentinel_password=own) as servers:
        assert Link(servers.url + option, "shared").call(add("a")) == 1


@sync_and_async
def test_primary_is_found_past_sick_sentinels_and_kept_without_any(send):
    with SentinelSet(replicas=0) as servers:
        with pytest.raises(RedisRefused, match="no service named 'typo'"):
            send(Link(servers.url.replace("/jobs/", "/typo/")), add("a"))
        servers.sentinels[0].kill()
        servers.sentinels[1].freeze()
        link = Link(servers.url)
        assert send(link, add("a")) == 1
        for sentinel in servers.sentinels:
            sentinel.kill()
        assert link.info() and send(link, add("b")) == 1
        with pytest.raises(RedisUnavailable, match="No Sentinel"):
            send(Link(servers.url, patience=0), add("c"))


@pytest.mark.parametrize("key", [b"plain", b"a{tag}b", b"{}{x}", b"{{a}}", b"a{b", b"}a{b}", b""])
def test_slot_is_the_one_that_redis_computes(cluster, key):
    assert slot_of(key) == cluster.primaries[0].ask("CLUSTER", "KEYSLOT", key)


def test_calls_go_to_the_primary_of_their_key(cluster):
    link = Link(f"redis+cluster://127.0.0.1:{cluster.primaries[1].port}")
    calls = [command(*PORT.command, key=key) for key in cluster.keys]
    ports = [server.port for server in cluster.primaries]
    assert [int(reply[1]) for reply in link.call_many(calls)] == ports
    assert [int(reply[1]) for reply in asyncio.run(link.acall_many(calls))] == ports
    assert sorted(int(info["tcp_port"]) for info in link.info()) == sorted(ports)


def test_plain_url_for_a_cluster_gets_advice(cluster):
    with pytest.raises(RedisRefused, match=r"redis\+cluster://"):
        Link(cluster.primaries[0].url).call(add("a", cluster.keys[1]))


@pytest.mark.parametrize("connected", [False, True])
def test_frozen_primary_fails_only_its_own_calls_and_is_then_left_alone(cluster, connected):
    link = Link(cluster.url, timeout=0.5, patience=0)
    calls = [command("INCR", key + b"%d" % connected, key=key) for key in cluster.keys]
    if connected:
        link.call_many([add("a", key) for key in cluster.keys])
    with frozen(cluster.primaries[0]):
        for turn in (1, 2, 3):
            sick, *healthy = link.call_many(calls)
            assert isinstance(sick, RedisUnavailable)
            assert healthy == [turn, turn]
    assert eventually(lambda: works(link, add("a", cluster.keys[0])), timeout=4)
    assert int(cluster.primaries[0].ask("GET", calls[0].command[1]) or 0) == int(connected)


@sync_and_async
def test_script_is_refused_whole_while_its_slot_moves_and_then_follows_it(cluster, send, request):
    key = b"{%b}" % request.node.name.encode()
    link = Link(cluster.url, patience=0)
    send(link, add("before", key))
    target = next(server for server in cluster.primaries if server is not cluster.owner(key))
    with cluster.moving(key, target), pytest.raises(RedisUnavailable, match="ASK"):
        send(link, add("during", key))
    assert send(link, add("after", key)) == 1
    assert sorted(target.ask("SMEMBERS", key + b"set")) == [b"after", b"before"]


def test_cluster_is_found_again_after_a_full_outage():
    with ClusterSet() as cluster:
        link = Link(cluster.url, patience=0)
        link.call(add("a"))
        for server in cluster.primaries:
            server.kill()
        assert not works(link, add("a"))
        for server in cluster.primaries:
            server.start()
        assert eventually(lambda: works(link, add("a")))
