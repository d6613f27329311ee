"""`rerail status`: the whole fleet on one screen."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import click

from rerail.admin import Admin
from rerail.cli.connect import connect
from rerail.cli.options import OPERATOR, echo_json, json_option, setting_options
from rerail.cli.output import (
    Cell,
    Part,
    coloured,
    console,
    heading,
    joined,
    number,
    show,
    table,
    text,
    warning,
)
from rerail.durations import format_duration
from rerail.errors import RedisUnavailable
from rerail.info import State
from rerail.overview import UNFINISHED, CircuitInfo, PoolInfo, QueueInfo, ScheduleInfo, served_queues
from rerail.views import counted, relative

_COLUMNS = (*UNFINISHED, State.DEAD, State.SUCCEEDED, State.CANCELLED)
_CIRCUITS_SHOWN = 20


@dataclass(frozen=True)
class Status:
    redis: str
    namespace: str
    queues: list[QueueInfo]
    pools: list[PoolInfo]
    leader: str | None
    circuits: list[CircuitInfo]
    schedules: list[ScheduleInfo]
    warnings: list[str]


@click.command()
@click.option("--watch", is_flag=True, help="Update every second, until Ctrl-C.")
@json_option
@setting_options(OPERATOR)
def status(watch: bool, as_json: bool) -> None:
    """Show queues, pools, the leader, open circuits and schedules."""
    admin = connect()
    if not watch:
        return echo_json(read_status(admin)) if as_json else show(draw_status(read_status(admin)))
    try:
        _watch(admin, as_json)
    except KeyboardInterrupt:
        return None


def _watch(admin: Admin, as_json: bool) -> None:
    if as_json or not console().is_terminal:
        for each in _readings(admin):
            if isinstance(each, RedisUnavailable):
                click.echo(f"Error: {each}", err=True)
            elif as_json:
                echo_json(each, indent=None)
            else:
                show(draw_status(each), "")
        return
    from rich.live import Live

    with Live(console=console(), auto_refresh=False) as live:
        for each in _readings(admin):
            live.update(warning(str(each)) if isinstance(each, RedisUnavailable) else draw_status(each), refresh=True)


def _readings(admin: Admin) -> Iterator[Status | RedisUnavailable]:
    while True:
        try:
            yield read_status(admin)
        except RedisUnavailable as error:
            yield error
        time.sleep(1)


def read_status(admin: Admin) -> Status:
    queues, pools = admin.queues(), admin.pools()
    leader = next((pool.id for pool in pools if pool.leader), None)
    warnings = unserved(queues, pools)
    if pools and not leader:
        warnings.append("No pool leads, so delayed jobs, retries and schedules wait. This should pass within seconds.")
    where, namespace = admin.store.link.where, admin.store.namespace
    return Status(where, namespace, queues, pools, leader, admin.circuits(), admin.schedules(), warnings)


def unserved(queues: list[QueueInfo], pools: list[PoolInfo]) -> list[str]:
    served = served_queues(pools)
    return [
        f"Queue {queue.name} has {counted(queue.unfinished, 'unfinished job')}, and no running pool serves it."
        for queue in queues
        if queue.name not in served and queue.unfinished
    ]


def draw_status(status: Status) -> Part:
    parts: list[Part] = [text(f"{status.redis}, namespace {status.namespace}", "dim"), ""]
    parts.append(draw_queues(status.queues) if status.queues else "No queue has been used yet.")
    if holds := [hold for queue in status.queues for hold in _holds(queue)]:
        parts += ["", *(coloured("paused", hold) for hold in holds)]
    parts += [heading("Pools"), _draw_pools(status.pools)] if status.pools else ["\nNo pool is running."]
    if status.circuits:
        parts += [heading("Open circuits"), _draw_circuits(status.circuits[:_CIRCUITS_SHOWN])]
        total = sum(sum(queue.open_circuits.values()) for queue in status.queues)
        parts += [f"and {total - _CIRCUITS_SHOWN:,} more"] if total > _CIRCUITS_SHOWN else []
    if status.schedules:
        parts += [heading("Schedules"), draw_schedules(status.schedules)]
    if status.warnings:
        parts += ["", *map(warning, status.warnings)]
    return joined(parts)


def draw_queues(queues: list[QueueInfo]) -> Part:
    def row(queue: QueueInfo) -> list[Cell]:
        oldest = None if queue.oldest_waiting is None else format_duration(round(queue.oldest_waiting))
        return [queue.name, *(number(queue.counts[state], state) for state in _COLUMNS), oldest]

    unused = [state for state in reversed(UNFINISHED) if not any(queue.counts[state] for queue in queues)]
    return table(("queue", *_COLUMNS, "oldest"), map(row, queues), spare=(State.CANCELLED, State.SUCCEEDED, *unused))


def _holds(queue: QueueInfo) -> Iterator[str]:
    if queue.paused:
        yield f"Queue {queue.name} is paused."
    for task in queue.paused_tasks:
        yield f"Task {task} is paused in queue {queue.name}."
    if queue.parked:
        yield f"Queue {queue.name} has {counted(queue.parked, 'job')} parked behind a circuit, a limit or a pause."


def _draw_pools(pools: list[PoolInfo]) -> Part:
    def row(pool: PoolInfo) -> list[Cell]:
        states = Counter(worker.state for worker in pool.workers)
        workers = ", ".join(f"{count} {state}" for state, count in sorted(states.items()))
        state = coloured(pool.state).append(", leader" if pool.leader else "")
        return [pool.host, str(pool.pid), pool.app, state, workers, relative(pool.started_at), ", ".join(pool.queues)]

    headers = ("host", "pid", "app", "state", "workers", "started", "queues")
    return table(headers, map(row, pools), cut=("queues",), spare=("started", "app"))


def _draw_circuits(circuits: list[CircuitInfo]) -> Part:
    def row(circuit: CircuitInfo) -> list[Cell]:
        probe = "under way" if circuit.probing else relative(circuit.next_probe_at)
        return [text(circuit.name, "red"), circuit.queue, circuit.group, relative(circuit.open_since), probe]

    return table(("circuit", "queue", "group", "opened", "next probe"), map(row, circuits))


def draw_schedules(schedules: list[ScheduleInfo]) -> Part:
    def row(each: ScheduleInfo) -> list[Cell]:
        last = relative(each.last_run_at) if each.last_run_at else "never"
        task = None if each.task == each.name else each.task
        return [each.name, task, each.queue, each.timing, last, relative(each.next_run_at)]

    return table(
        ("schedule", "task", "queue", "when", "last run", "next run"), map(row, schedules), spare=("task", "queue")
    )
