"""Small calls for testing a link without the store."""

import asyncio
import hashlib

import pytest

from rerail.store.calls import Call, Script


def command(*words, key=b"{a}"):
    return Call(key, words)


def script(source, *args, key=b"{a}", durable=False):
    """Like the store's scripts, it declares one key that never exists."""
    sha = hashlib.sha1(source.encode()).hexdigest().encode()
    return Call(key, ("EVALSHA", sha, 1, key, *args), Script(sha, source.encode()), durable)


def add(member, key=b"{a}", durable=True):
    """Adds to the set `key` + "set". Like the store's durable scripts, it writes even when it is sent again."""
    source = "redis.call('SET', KEYS[1] .. 'sent', '') return redis.call('SADD', KEYS[1] .. 'set', ARGV[1])"
    return script(source, member, key=key, durable=durable)


def _acall(link, call):
    return asyncio.run(link.acall(call))


sync_and_async = pytest.mark.parametrize("send", [lambda link, call: link.call(call), _acall], ids=["sync", "async"])
