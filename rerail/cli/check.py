"""`rerail check`: what a pool would run, and whether it could."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import click

from rerail.app import App
from rerail.cli.connect import import_app
from rerail.cli.options import POOL, app_argument, echo_json, json_option, pool_settings, setting_options
from rerail.cli.output import Part, heading, indented, show, table, text, warning
from rerail.cli.status import draw_schedules, unserved
from rerail.durations import format_duration, format_size
from rerail.errors import RerailError, suggest
from rerail.loading import manifest_for_pool
from rerail.manifest import TaskPolicy
from rerail.overview import ScheduleInfo
from rerail.parsers import format_address
from rerail.settings import DEFAULT, SETTINGS, Settings
from rerail.sources import misspelt_variables
from rerail.store.server import Server, inspect_server
from rerail.store.url import redact
from rerail.views import counted

_WAITS_SHOWN = 16
_FORMATS: dict[str, Any] = {
    **dict.fromkeys(("lease_timeout", "shutdown_timeout", "keep_finished", "keep_dead"), format_duration),
    **dict.fromkeys(("max_memory", "keep_finished_memory", "max_payload"), format_size),
    **dict.fromkeys(("redis_password", "web_token"), lambda secret: "(hidden)"),
    "redis_url": redact,
    "metrics": format_address,
    "queues": lambda names: ", ".join(names) or None,
    "wait_for_replica": lambda on: str(on).lower(),
}


@dataclass
class Report:
    settings: dict[str, dict[str, str | None]]
    queues: list[str]
    tasks: list[dict[str, Any]]
    schedules: list[ScheduleInfo] = field(default_factory=list)
    redis: Server | None = None
    warnings: list[str] = field(default_factory=list)
    error: str | None = None


@click.command()
@app_argument
@json_option
@setting_options(POOL)
def check(as_json: bool) -> None:
    """Check settings, APP and Redis; print what would run."""
    app = import_app(pool_settings())
    settings, manifest = app.settings, manifest_for_pool(app, app.settings)
    report = Report(
        settings={name: {"value": _shown(settings, name), "source": settings.source(name)} for name in SETTINGS},
        queues=list(settings.queues or manifest.queues),
        tasks=[vars(task) | {"on_dead": task.on_dead and task.on_dead["task"]} for task in manifest.tasks],
        warnings=[*misspelt_variables(SETTINGS), *_doubts(app)],
    )
    try:
        report.redis = inspect_server(app.store)
        report.schedules = app.admin.schedules(manifest.schedules)
        if not report.redis.persistent:
            report.warnings.append("Redis has appendonly off, so a crash of Redis loses jobs. Turn it on.")
        report.warnings += unserved(app.admin.queues(), app.admin.pools())
    except RerailError as error:
        report.error = str(error)
        raise
    finally:
        echo_json(report) if as_json else show(*_draw(report, manifest.tasks))


def _shown(settings: Settings, name: str) -> str | None:
    if (value := getattr(settings, name)) is None:
        return {"keep_finished": "forever", "keep_dead": "forever"}.get(name, "off" if SETTINGS[name].default else None)
    shown: str | None = _FORMATS.get(name, str)(value)
    return shown


def _doubts(app: App) -> Iterator[str]:
    if (password := app.settings.redis_password) and password != password.strip():
        yield f"The password from {app.settings.source('redis_password')} starts or ends with a space, which counts."
    declared = app.manifest().queues
    for queue in app.settings.queues:
        if queue not in declared:
            yield f"The pool would serve queue {queue}, which no task declares.{suggest(queue, declared)}"


def _draw(report: Report, tasks: list[TaskPolicy]) -> Iterator[Part]:
    yield text("Settings", "bold")
    rows = [
        (name, each["value"], text(each["source"], "dim" if each["source"] == DEFAULT else ""))
        for name, each in report.settings.items()
        if each["value"]
    ]
    yield table(("setting", "value", "from"), rows)
    yield heading("Tasks")
    for task in tasks:
        yield text(task.name, "cyan")
        yield from indented("  ", ", ".join(_traits(task, report.queues)))
        yield from indented("  ", timetable(task.retry))
    if report.schedules:
        yield from (heading("Schedules"), draw_schedules(report.schedules))
    if report.warnings:
        yield ""
        yield from map(warning, report.warnings)
    if report.redis and not report.error:
        workers = counted(int(report.settings["workers"]["value"] or 0), "worker")
        serving = ", ".join(report.queues) or "no queue"
        yield ""
        yield text(f"Redis {report.redis.version} answers. A pool would run {workers} on {serving}.", "green")


def _traits(task: TaskPolicy, served: list[str]) -> Iterator[str]:
    yield f"queue {task.queue}{'' if task.queue in served else ' (not served by this pool)'}"
    yield f"time limit {format_duration(task.timeout)}" if task.timeout else "no time limit"
    if task.priority:
        yield f"priority {task.priority}"
    if circuit := task.circuit:
        opens = counted(circuit["failures"], "failure")
        yield f"circuit {circuit['name']} (opens after {opens}, probes every {format_duration(circuit['cooldown'])})"
    if task.rate:
        yield f"at most {task.rate['count']:,} in {format_duration(task.rate['per'])}"
    if task.max_running:
        yield f"at most {task.max_running:,} at once"
    if task.on_dead:
        yield f"{task.on_dead['task']} when dead"
    if task.aliases:
        yield f"formerly {' or '.join(task.aliases)}"


def timetable(retry: dict[str, Any]) -> str:
    """Worked out from the waits that Redis is given, so that it can't differ from what happens."""
    retries = retry["max_attempts"] - 1
    if not retries:
        return "1 attempt, no retries"
    *rising, last = retry["waits"][:retries]
    repeats = retries - len(rising)
    waits = [*map(format_duration, rising[:_WAITS_SHOWN]), *["..."] * (len(rising) > _WAITS_SHOWN)]
    waits.append(format_duration(last) + (f" ({repeats:,} times)" if repeats > 1 else ""))
    longest = sum(rising) + last * repeats
    span = format_duration(longest)
    if retry["jitter"]:
        span = f"{format_duration(longest * (1 - retry['jitter']))} to {span}"
    return f"{retries + 1:,} attempts over {span}; waits{' of up to' if retry['jitter'] else ''} {', '.join(waits)}"
