"""The link to one server."""

import asyncio
import gc
import os
import select
import signal
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from rerail.errors import FormatTooNew, RedisFull, RedisRefused, RedisUnavailable
from rerail.store.calls import Pause
from rerail.store.link import Link
from tests.support.calls import add, command, script, sync_and_async
from tests.support.proxy import Proxy
from tests.support.servers import Server, TlsServer, UnixServer, eventually


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def proxy(server):
    with Proxy(server.port) as proxy:
        yield proxy


def echo(value):
    return script("return ARGV[1]", value)


def next_replies(channel):
    return eventually(lambda: select.select([channel], [], [], 1)[0] and channel.replies())


@sync_and_async
def test_script_is_loaded_again_after_a_flush(server, send):
    link = Link(server.url, patience=0)
    assert send(link, echo("a")) == b"a"
    server.ask("SCRIPT", "FLUSH")
    assert send(link, echo("b")) == b"b"


def test_pipeline_sends_a_missing_script_once_and_keeps_errors_in_place(server):
    replies = Link(server.url).call_many([echo(1), command("NONSENSE", "private"), echo(2)])
    assert (replies[0], type(replies[1]), replies[2]) == (b"1", RedisRefused, b"2")
    assert "private" not in str(replies[1])
    assert server.info("cmdstat_eval").startswith("calls=1,")


@sync_and_async
def test_large_payload_arrives_whole(server, send):
    payload = os.urandom(8_000_000)
    assert send(Link(server.url, timeout=20), command("ECHO", payload)) == payload


@sync_and_async
def test_errors_are_told_apart(server, send):
    link = Link(server.url)
    with pytest.raises(FormatTooNew):
        send(link, script("return redis.error_reply('RERAIL_FORMAT 2')"))
    with pytest.raises(RedisRefused, match="boom"):
        send(link, script("error('boom')"))
    server.ask("CONFIG", "SET", "maxmemory", 1)
    with pytest.raises(RedisFull, match="maxmemory"):
        send(link, add("a"))


@pytest.mark.parametrize("run", [Link.run, lambda link, op: asyncio.run(link.arun(op))], ids=["sync", "async"])
def test_operation_gets_replies_and_errors(server, run):
    def operation():
        one = yield echo(1)
        yield Pause(0.001)
        many = yield [echo(2), echo(3)]
        try:
            yield command("NONSENSE")
        except RedisRefused:
            return one, many, (yield [])

    assert run(Link(server.url), operation()) == (b"1", [b"2", b"3"], [])


@sync_and_async
def test_wrong_password_is_refused_and_not_shown(send):
    with Server("--requirepass", "right") as server:
        wrong = f"redis://:hunter2@127.0.0.1:{server.port}/3"
        with pytest.raises(RedisRefused, match="password") as refusal:
            send(Link(wrong, patience=600), echo(1))
        assert "hunter2" not in "".join(traceback.format_exception(refusal.value))
        with pytest.raises(RedisRefused, match="redis_password"):
            send(Link(server.url, patience=600), echo(1))
        assert b" db=3 " in send(Link(wrong, "right"), command("CLIENT", "INFO"))


@sync_and_async
def test_unreachable_redis_is_named_without_its_password(server, send):
    server.kill()
    with pytest.raises(RedisUnavailable, match=f"127.0.0.1:{server.port} can't be reached") as failure:
        send(Link(f"redis://:hunter2@127.0.0.1:{server.port}", patience=0.1), echo(1))
    assert "hunter2" not in str(failure.value)


@sync_and_async
def test_unix_socket_works(send):
    with UnixServer() as server:
        assert send(Link(server.url), echo(1)) == b"1"


@sync_and_async
def test_tls_checks_the_authority_and_the_host_name(send):
    with TlsServer() as server:
        payload = os.urandom(1_000_000)
        assert send(Link(server.url), command("ECHO", payload)) == payload
        by_address = server.url.replace("localhost:", "127.0.0.1:")
        for url in (server.url.partition("?")[0], by_address):
            with pytest.raises(RedisRefused, match="certificate"):
                send(Link(url, patience=600), echo(1))
        assert send(Link(f"{by_address}&ssl_check_hostname=false"), echo(1)) == b"1"
        with pytest.raises(RedisRefused, match="can't be read"):
            send(Link(f"{server.url}.missing", patience=600), echo(1))


def test_tls_presents_a_client_certificate():
    with TlsServer(client_certificates=True) as server:
        assert Link(f"{server.url}&ssl_certfile={server.certificate}&ssl_keyfile={server.key}").call(echo(1)) == b"1"
        with pytest.raises(RedisRefused, match="TLS"):
            Link(server.url).call(echo(1))


@sync_and_async
def test_restart_costs_an_impatient_caller_nothing(server, send):
    link = Link(server.url, patience=0)
    link.call(echo(1))
    server.start()
    assert send(link, echo(2)) == b"2"


@sync_and_async
@pytest.mark.parametrize("silently", [False, True])
def test_call_whose_reply_is_lost_is_sent_again(proxy, send, silently):
    proxy.drop_reply(silently=silently)
    assert send(Link(proxy.url, timeout=0.5, patience=30), add("a")) == 0
    assert proxy.dropped == 1


@sync_and_async
def test_silent_connections_cost_one_call_between_them(server, proxy, send):
    link = Link(proxy.url, timeout=1, patience=0)
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(link.call, [command("BLPOP", "nothing", "0.1")] * 3))
    proxy.silence()
    with pytest.raises(RedisUnavailable, match="didn't answer in time.*may or may not exist"):
        send(link, add("a"))
    assert send(link, add("a")) == 1


@sync_and_async
def test_patient_call_waits_for_a_replica_to_become_the_primary(server, send):
    with Server() as other, ThreadPoolExecutor(1) as thread:
        server.ask("REPLICAOF", "127.0.0.1", other.port)
        with pytest.raises(RedisUnavailable, match="READONLY"):
            send(Link(server.url, patience=0), add("a"))
        server.ask("CONFIG", "RESETSTAT")
        reply = thread.submit(send, Link(server.url, patience=30), add("a"))
        eventually(lambda: server.info("cmdstat_evalsha"))
        server.ask("REPLICAOF", "NO", "ONE")
        assert reply.result() == 1


def test_threads_get_their_own_replies(server):
    link = Link(server.url)
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(lambda n: int(link.call(echo(n))), range(2000))) == list(range(2000))


def test_forked_child_leaves_its_parent_the_connection(server):
    link, who = Link(server.url), command("CLIENT", "ID")
    mine = link.call(who)
    if (child := os.fork()) == 0:
        try:
            os._exit(mine in (link.call(who), asyncio.run(link.acall(who))))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert link.call(who) == mine


def test_reply_to_an_interrupted_call_reaches_nobody(server):
    def interrupt(*_):
        raise KeyboardInterrupt

    def signal_when_blocked():
        eventually(lambda: server.info("blocked_clients") == "1")
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    link = Link(server.url, timeout=30)
    link.call(echo(1))
    previous = signal.signal(signal.SIGUSR1, interrupt)
    try:
        with ThreadPoolExecutor(1) as thread, pytest.raises(KeyboardInterrupt):
            thread.submit(signal_when_blocked)
            link.call(command("BLPOP", "list", 0))
    finally:
        signal.signal(signal.SIGUSR1, previous)
    server.ask("RPUSH", "list", "late")
    assert link.call(echo(2)) == b"2"


def test_ten_thousand_async_calls_share_one_connection(proxy):
    link = Link(proxy.url, timeout=30)

    async def main():
        return await asyncio.gather(*(link.acall(echo(n)) for n in range(10_000)))

    assert list(map(int, asyncio.run(main()))) == list(range(10_000))
    assert proxy.accepted == 1


def test_cancelled_calls_disturb_no_others(server):
    link = Link(server.url, timeout=30)

    async def main():
        await link.acall(echo(0))
        calls = [asyncio.create_task(link.acall(echo(n))) for n in range(100)]
        await asyncio.sleep(0)
        for call in calls[::2]:
            call.cancel()
        return await asyncio.gather(*calls[1::2])

    assert list(map(int, asyncio.run(main()))) == list(range(1, 100, 2))


def test_loop_turns_while_redis_is_frozen_in_mid_login(server):
    link = Link(f"redis://127.0.0.1:{server.port}/1", timeout=600)

    async def main():
        server.freeze()
        call = asyncio.create_task(link.acall(echo(1)))
        await asyncio.sleep(0.05)
        server.thaw()
        return await call

    assert asyncio.run(main()) == b"1"


def test_closed_loops_leave_no_sockets(server):
    link = Link(server.url)
    gc.collect()
    before = psutil.Process().num_fds()
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda n: int(asyncio.run(link.acall(echo(n)))), range(40))) == list(range(40))
    assert eventually(lambda: psutil.Process().num_fds() <= before)


def test_idle_async_connection_goes_back_to_the_pool(server):
    link, who = Link(server.url, timeout=0.3), command("CLIENT", "ID")

    async def main():
        mine = await link.acall(who)
        await asyncio.sleep(0.4)
        return mine

    assert asyncio.run(main()) == link.call(who)


def test_channel_delivers_what_has_arrived_and_reports_its_end(server):
    channel = Link(server.url).channel(b"{a}")
    assert channel.replies() == []
    channel.send("SUBSCRIBE", "news")
    assert next_replies(channel) == [[b"subscribe", b"news", 1]]
    server.ask("PUBLISH", "news", "hello")
    assert next_replies(channel) == [[b"message", b"news", b"hello"]]
    server.kill()
    with pytest.raises(RedisUnavailable):
        next_replies(channel)


def test_info_is_parsed(server):
    assert [info["tcp_port"] for info in Link(server.url).info()] == [str(server.port)]
