"""Whether a Redis is fit to keep jobs."""

from typing import NamedTuple

from rerail.errors import RedisUnavailable, SettingsError
from rerail.store.store import Store


class Server(NamedTuple):
    """What matters of the primaries' configuration."""

    persistent: bool
    maxmemory: int
    """The smallest, or 0 for no limit."""
    version: str


def inspect_server(store: Store) -> Server:
    """Raises SettingsError for a Redis that may evict jobs, or is too old."""
    infos = store.link.info()
    for info in infos:
        if info.get("loading") == "1":  # it reports no append-only file until it has read it
            raise RedisUnavailable(f"Redis at {store.link.where} is loading its data.")
        if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
            raise SettingsError(
                f"Redis at {store.link.where} has maxmemory-policy {policy}, so it may evict jobs, unique keys or "
                "limits when it is full. Set maxmemory-policy to noeviction."
            )
        if tuple(map(int, info["redis_version"].split(".")[:2])) < (6, 2):
            raise SettingsError(f"Redis at {store.link.where} is version {info['redis_version']}. Rerail needs 6.2.")
    limits = [limit for info in infos if (limit := int(info.get("maxmemory", 0)))]
    persistent = all(info.get("aof_enabled") == "1" for info in infos)
    return Server(persistent, min(limits, default=0), infos[0]["redis_version"])
