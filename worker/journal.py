"""What a worker holds, has started and has finished, in memory that its supervisor shares and that outlives it.

The file is a header of doubles and two halves. Entries are appended to one half and count once HEAD has passed them,
so a kill at any instruction leaves a whole journal. Dropping settled jobs writes the rest to the other half.
"""

import mmap
import os
from collections.abc import Container, Iterable, Iterator, MutableSequence
from dataclasses import dataclass
from enum import IntEnum
from struct import Struct
from struct import error as StructError
from typing import cast

from rerail.memory_file import memory_file
from rerail.store.endings import lease_of
from rerail.store.records import UID_LENGTH, split_uids

HEAD, EPOCH, DEADLINE, SLOW_AT, BUSY, PULSE, ORDER, TURNS, STALLED, CROWDED = range(10)
"""The header. No running job's time limit comes before DEADLINE. From SLOW_AT on, the supervisor may take back.
While a job is being stopped, PULSE is when its neighbours were last seen able to run.
TURNS rises while the worker looks for jobs. The supervisor sets the last two, for a worker that runs several jobs:
once STALLED it starts no more, and while CROWDED there is no room for its replacement."""
NEVER = float("inf")


class Order(IntEnum):
    """What the supervisor wants of the worker. It alone writes this."""

    HOLD = 0
    WORK = 1
    RETIRE = 2
    SHUT_DOWN = 3


# An entry starts with its kind, or is an ending, which starts with a length that is greater than any kind.
_LEASE, _START, _TOLD = range(3)
_KIND = Struct("<I")
_LEASE_ENTRY = Struct("<IQdBI")
_START_ENTRY = Struct("<I24sdd")
_HEADER_BYTES = mmap.PAGESIZE
_RELEASE_ABOVE = 1 << 20


@dataclass(slots=True)
class Held:
    queue: str
    uid: bytes
    leased: float
    batch: int
    index: int
    started: float | None = None
    deadline: float = NEVER
    task: bytes = b"\0"
    told: bool = False
    """An order to stop has reached the job itself."""
    ending: bytes | None = None

    @property
    def running(self) -> bool:
        return self.started is not None and self.ending is None


def create(capacity: int) -> int:
    """The descriptor of an empty journal. Only the pages in use take memory."""
    fd = memory_file("rerail-journal")
    os.ftruncate(fd, _HEADER_BYTES + 2 * (capacity // mmap.PAGESIZE + 1) * mmap.PAGESIZE)
    os.pwrite(fd, Struct("3d").pack(_HEADER_BYTES, 0, NEVER), 0)
    return fd


class JournalReader:
    def __init__(self, fd: int) -> None:
        self.fd = fd
        self._header = mmap.mmap(fd, _HEADER_BYTES)
        self._view = memoryview(self._header).cast("d")
        self.words = cast(MutableSequence[float], self._view)
        self._second_half = (os.fstat(fd).st_size + _HEADER_BYTES) // 2

    def set(self, word: int, value: float) -> None:
        self.words[word] = value

    def read(self) -> list[Held]:
        """In the order of leasing. It may include jobs that are settled already."""
        while True:
            epoch, head = self.words[EPOCH], int(self.words[HEAD])
            start = self._start_of(head)
            data = os.pread(self.fd, head - start, start)
            if self.words[EPOCH] == epoch:
                return list(parse(data).values())

    def close(self) -> None:
        self._view.release()
        self._header.close()
        os.close(self.fd)

    def _start_of(self, head: int) -> int:
        return self._second_half if head >= self._second_half else _HEADER_BYTES


class Journal(JournalReader):
    """The worker's side. One thread at a time."""

    def __init__(self, fd: int) -> None:
        super().__init__(fd)
        self._file = mmap.mmap(fd, 0)
        self._file.seek(_HEADER_BYTES)

    @property
    def size(self) -> int:
        head = self._file.tell()
        return head - self._start_of(head)

    def append(self, entry: bytes) -> None:
        file = self._file
        file.write(entry)
        self.words[HEAD] = file.tell()

    def note_lease(self, queue: str, batch: int, leased: float, uids: Iterable[bytes]) -> None:
        self.append(_lease_entry(queue, batch, leased, b"".join(uids)))

    def note_start(self, uid: bytes, started: float, deadline: float, task: bytes) -> None:
        file, words = self._file, self.words
        file.write(_START_ENTRY.pack(_START, uid, started, deadline) + task)
        words[HEAD] = file.tell()
        if deadline < words[DEADLINE]:
            words[DEADLINE] = deadline

    def note_told(self, uid: bytes) -> None:
        self.append(_KIND.pack(_TOLD) + uid)

    def keep(self, uids: Container[bytes]) -> None:
        """Forget every other job."""
        kept = [job for job in self.read() if job.uid in uids] if uids else []
        file, words, used = self._file, self.words, self.size
        old = self._start_of(file.tell())
        words[EPOCH] += 1
        file.seek(_HEADER_BYTES if old == self._second_half else self._second_half)
        self.append(b"".join(entry for job in kept for entry in _entries(job)))
        words[DEADLINE] = min([job.deadline for job in kept if job.running], default=NEVER)
        if used > _RELEASE_ABOVE:
            words[EPOCH] += 1
            file.madvise(mmap.MADV_REMOVE, old, used)


def _lease_entry(queue: str, batch: int, leased: float, uids: bytes) -> bytes:
    return _LEASE_ENTRY.pack(_LEASE, batch, leased, len(queue), len(uids)) + queue.encode() + uids


def _entries(job: Held) -> Iterator[bytes]:
    yield _lease_entry(job.queue, job.batch, job.leased, job.uid)
    if job.started is not None:
        yield _START_ENTRY.pack(_START, job.uid, job.started, job.deadline) + job.task
    if job.told:
        yield _KIND.pack(_TOLD) + job.uid
    if job.ending:
        yield job.ending


def parse(data: bytes) -> dict[bytes, Held]:
    """Stops at anything that makes no sense, since C code in a crashing job may have written anywhere."""
    jobs: dict[bytes, Held] = {}
    at = 0
    try:
        while at < len(data):
            at = _parse_entry(data, at, jobs)
    except (KeyError, IndexError, ValueError, StructError):
        pass
    return jobs


def _parse_entry(data: bytes, at: int, jobs: dict[bytes, Held]) -> int:
    kind: int = _KIND.unpack_from(data, at)[0]
    if kind == _LEASE:
        _, batch, leased, queue_length, uids_length = _LEASE_ENTRY.unpack_from(data, at)
        at += _LEASE_ENTRY.size
        queue = _exactly(data, at, queue_length).decode()
        for index, uid in enumerate(split_uids(_exactly(data, at + queue_length, uids_length))):
            jobs.pop(uid, None)
            jobs[uid] = Held(queue, uid, leased, batch, index)
        return int(at + queue_length + uids_length)
    if kind == _START:
        _, uid, started, deadline = _START_ENTRY.unpack_from(data, at)
        at += _START_ENTRY.size
        job = jobs[uid]
        job.task, job.started, job.deadline = _exactly(data, at, 1 + data[at]), started, deadline
        return at + len(job.task)
    if kind == _TOLD:
        if told := jobs.get(data[at + _KIND.size : at + _KIND.size + UID_LENGTH]):
            told.told = True
        return at + _KIND.size + UID_LENGTH
    ending = _exactly(data, at, _KIND.size + kind)
    uid, leased = lease_of(ending)
    if uid in jobs and jobs[uid].leased == leased:
        jobs[uid].ending = ending
    return at + len(ending)


def _exactly(data: bytes, at: int, length: int) -> bytes:
    if at + length > len(data):
        raise ValueError
    return data[at : at + length]
