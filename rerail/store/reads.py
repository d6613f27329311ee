"""Reading jobs by id."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from rerail.codec import Codec
from rerail.errors import JobNotFound, ResultUnavailable, UnknownType, Unreadable
from rerail.info import Attempt, JobInfo, Outcome, Reason, State
from rerail.store import bodies
from rerail.store.calls import Op
from rerail.store.endings import MISSING_RESULT
from rerail.store.records import job_id, split_id, split_record
from rerail.store.store import Store, moment, unpack

Depth = Literal["result", "brief", "all"]
"""A brief read has only the latest attempt, no result, and no large arguments."""

_AT_ONCE = 200


@dataclass
class Stored:
    queue: str
    job: dict[str, Any]
    record: bytes | None
    history: list[bytes]
    encoded_result: bytes | None

    @property
    def id(self) -> str:
        return job_id(self.queue, self.job["id"])

    @property
    def state(self) -> State:
        return State(self.job["state"])

    def result(self, codec: Codec, lenient: bool = False) -> Any:
        if not self.encoded_result:
            return None
        if self.encoded_result.startswith(MISSING_RESULT):
            why = self.encoded_result[1:].decode(errors="replace")
            raise ResultUnavailable(f"Job {self.id} succeeded, but its result wasn't kept. {why}")
        return codec.decode(self.encoded_result, lenient=lenient)

    def epitaph(self) -> str:
        reason, error = self.job.get("reason"), self.job.get("error")
        return f"Job {self.id} is {self.state}{f' ({reason})' if reason else ''}{f': {error}' if error else ''}"

    def info(self, codec: Codec) -> JobInfo:
        job, state = self.job, self.state
        enqueued, _, payload = split_record(self.record or b"")
        args: Sequence[Any] = ()
        kwargs: dict[str, Any] = {}
        extra = result = problem = None
        try:
            if "detached" in job and not payload:
                problem = f"The arguments take {job['size']:,} bytes, so lists leave them out."
            else:
                args, kwargs, extra = codec.decode_call(payload, lenient=True)
            result = self.result(codec, lenient=True)
        except (Unreadable, UnknownType, ResultUnavailable) as error:
            problem = str(error)
        return JobInfo(
            id=self.id,
            task=job["task"],
            queue=self.queue,
            state=state,
            args=tuple(args),
            kwargs=kwargs,
            enqueued_at=moment(enqueued or job["changed"]),
            changed_at=moment(job["changed"]),
            next_run_at=moment(job["due"]) if state in (State.SCHEDULED, State.RETRYING) else None,
            reason=Reason(job["reason"]) if "reason" in job else None,
            result=result,
            attempts=self._attempts(),
            meta=(extra or {}).get("meta") or {},
            priority=job.get("priority", 0),
            group=job.get("group"),
            key=job.get("key"),
            expires_at=moment(job["expires"]) if "expires" in job else None,
            worker=job.get("owner"),
            cancelling="cancel" in job,
            problem=problem,
        )

    def _attempts(self) -> list[Attempt]:
        job = self.job
        if "worker" in job:  # a plain job's one attempt is part of its state
            return [_attempt(1, "succeeded", job["started"], job["changed"], job["worker"], "", "", 0)]
        return [_attempt(*unpack(row)) for row in self.history]


def _attempt(
    number: int, outcome: str, started: float, finished: float, worker: str, error: str, traceback: str, due: float
) -> Attempt:
    retry_at = moment(due) if due else None
    return Attempt(
        number, Outcome(outcome), moment(started), moment(finished), worker, error or None, traceback or None, retry_at
    )


def many(store: Store, queue: str, uids: Sequence[str], depth: Depth) -> Op[list[Stored]]:
    """Leaves out the jobs that don't exist."""
    found, done = [], 0
    while done < len(uids):
        reply = yield from store.if_open(store.call("read", queue, "".join(uids[done : done + _AT_ONCE]), depth))
        if not reply:
            break
        done += len(reply)
        found += [Stored(queue, unpack(job[0]), *job[1:]) for job in reply if job]
    if depth == "all" and (detached := [stored for stored in found if "detached" in stored.job]):
        whole = yield from bodies.attach(store, queue, [(each.job["id"].encode(), each.record) for each in detached])
        for stored, record in zip(detached, whole, strict=True):
            stored.record = record
    return found


def one(store: Store, id: str, depth: Depth) -> Op[Stored]:
    queue, uid = split_id(id)
    for stored in (yield from many(store, queue, [uid], depth)):
        return stored
    raise not_found(id)


def not_found(id: str) -> JobNotFound:
    return JobNotFound(f"There is no job {id}. It may have been deleted, or have finished and been trimmed.")
