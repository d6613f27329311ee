"""Pausing queues and closing circuits, with names that came in a request."""

from functools import partial

from rerail.admin import Admin
from rerail.names import check_name, check_queue
from rerail.requests import field


def set_paused(admin: Admin, queue: str, task: str | None, paused: bool) -> None:
    """A queue can be paused before its first job, but resuming one that doesn't exist is a mistake."""
    field("queue", check_queue, queue)
    if task is not None:
        field("task", partial(check_name, "task"), task)
    if paused:
        admin.pause(queue, task)
    else:
        admin.require_queue(queue)
        admin.resume(queue, task)


def reset_circuit(admin: Admin, name: str, queue: str | None, group: str | None) -> int:
    field("name", partial(check_name, "name"), name)
    if queue is not None:
        field("queue", check_queue, queue)
    if group not in (None, ""):
        field("group", partial(check_name, "group"), group)
    admin.require_circuit(name, queue)
    return admin.reset_circuit(name, queue, group)
