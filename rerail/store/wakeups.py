"""How idle workers and the scheduler hear that there is work. Wake-ups are hints: both also look by themselves."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from rerail.errors import RerailError
from rerail.store.calls import Call
from rerail.store.channel import Channel
from rerail.store.store import Store

LOOK_EVERY = 1
_SILENT_AFTER = LOOK_EVERY + 1.0
_REOPEN_AFTER = 0.5


@dataclass
class _Wait:
    """One BLPOP. It covers every queue, except on a Cluster, where a command can't span slots."""

    queue: str
    command: tuple[bytes | int, ...]
    channel: Channel | None = None
    sent_at: float | None = None
    excused: bool = False
    reopen_at: float = 0.0

    def close(self) -> None:
        if self.channel:
            self.channel.close()
        self.channel, self.sent_at, self.reopen_at = None, None, time.monotonic() + _REOPEN_AFTER


class WorkerWakeups:
    def __init__(self, store: Store, owner: str, queues: Sequence[str]) -> None:
        self._store, self._owner = store, owner
        self._waits = []
        for group in [[queue] for queue in queues] if store.link.clustered else [list(queues)]:
            own = store.prefix(group[0]) + b"wake:" + owner.encode()
            keys = [store.prefix(queue) + b"wake" for queue in group]
            self._waits.append(_Wait(group[0], (b"BLPOP", own, *keys, LOOK_EVERY)))
        self._by_fd: dict[int, _Wait] = {}

    def listen(self) -> list[int]:
        """Start to wait, and return the descriptors to watch."""
        now = time.monotonic()
        for wait in self._waits:
            if wait.sent_at is not None and now - wait.sent_at > _SILENT_AFTER and not self._collect(wait):
                wait.close()
            if wait.sent_at is None and now >= wait.reopen_at:
                try:
                    wait.channel = wait.channel or self._store.link.channel(self._store.prefix(wait.queue))
                    wait.channel.send(*wait.command)
                    wait.sent_at, wait.excused = now, False
                except RerailError:
                    wait.close()
        self._by_fd = {wait.channel.fileno(): wait for wait in self._waits if wait.channel}
        return list(self._by_fd)

    def heard(self, fd: int) -> str | None:
        """The queue that has work, given a descriptor that is readable."""
        wait = self._by_fd.get(fd)
        for reply in self._collect(wait) if wait else ():
            if isinstance(reply, list) and reply[0].endswith(b":wake"):
                return self._store.queue_of(reply[0])
        return None

    def excuse(self) -> None:
        """Stop waiting, so that a busy worker doesn't swallow the wake-up of an idle one."""
        if waits := [wait for wait in self._waits if wait.sent_at is not None and not wait.excused]:
            self._store.link.call_many([self._store.call("excuse", wait.queue, self._owner) for wait in waits])
            for wait in waits:
                wait.excused = True

    def _collect(self, wait: _Wait) -> list[object]:
        try:
            replies: list[object] = wait.channel.replies() if wait.channel else []
        except RerailError:
            wait.close()
            return []
        if replies:
            wait.sent_at = None
        return replies


def have_work(store: Store, queues: Sequence[str]) -> list[Call]:
    """Calls that each answer 1 if their queue may have a job to lease."""
    return [Call(prefix, (b"EXISTS", prefix + b"ready")) for prefix in map(store.prefix, queues)]


class SchedulerWakeups:
    """Names the queues in which something has become due sooner than the scheduler knew, or "" if the lock is free."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._channel: Channel | None = None
        self._pinged_at: float | None = None
        self._next_ping = 0.0
        self._tries = 0

    def listen(self, queues: Sequence[str]) -> list[int]:
        now = time.monotonic()
        if self._pinged_at is not None and now - self._pinged_at > _SILENT_AFTER:
            self._close()
        if now >= self._next_ping and self._pinged_at is None:
            self._next_ping = now + LOOK_EVERY
            self._ping(queues, now)
        return [self._channel.fileno()] if self._channel else []

    def heard(self) -> set[str]:
        try:
            replies = self._channel.replies() if self._channel else []
        except RerailError:
            self._close()
            return set()
        self._pinged_at = None
        messages = [reply[2] for reply in replies if isinstance(reply, list) and reply[0] == b"message"]
        return {self._store.queue_of(message) if b"}" in message else "" for message in messages}

    def _ping(self, queues: Sequence[str], now: float) -> None:
        self._pinged_at = now
        try:
            if self._channel:
                self._channel.send(b"PING")
            else:
                # Any node of a Cluster hears every message, so try one after another.
                self._tries += 1
                self._channel = self._store.link.channel(self._store.prefix(queues[self._tries % len(queues)]))
                self._channel.send(b"SUBSCRIBE", self._store.scheduler_channel)
        except RerailError:
            self._close()

    def _close(self) -> None:
        if self._channel:
            self._channel.close()
        self._channel = self._pinged_at = None
