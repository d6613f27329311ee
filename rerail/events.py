"""Logs what became of attempts and circuits, for whichever process settled them."""

from collections.abc import Iterable

from rerail.logs import log
from rerail.store.leases import Event
from rerail.store.records import job_id


def log_events(queue: str, events: Iterable[Event]) -> None:
    for event in events:
        if "circuit" in event:
            _log_circuit(queue, event)
        else:
            _log_attempt(queue, event)


def _log_circuit(queue: str, event: Event) -> None:
    name, _, group = event["circuit"].partition("\t")
    write = log.warning if event["change"] == "opened" else log.info
    write(f"circuit {event['change']}", queue=queue, circuit=name, **({"group": group} if group else {}))


def _log_attempt(queue: str, event: Event) -> None:
    fields = {"job_id": job_id(queue, event["id"]), "task": event["task"], "queue": queue}
    for name in ("attempt", "outcome", "reason", "error", "traceback"):
        if name in event:
            fields[name] = event[name]
    if "retry_in" in event:
        fields["retry_in"] = round(event["retry_in"], 3)
    state = event["state"]
    if state == "dead":
        log.error("job dead-lettered", **fields)
    elif state == "retrying":
        log.warning("attempt failed, will retry", **fields)
    elif state == "cancelled":
        log.info("job cancelled", **fields)
    elif "misunderstood" in event:
        log.warning("job not understood, will wait for a deploy", **fields)
    elif state == "scheduled":
        log.debug("job deferred", **fields)
    else:
        log.info("job interrupted, handed back", **fields)
