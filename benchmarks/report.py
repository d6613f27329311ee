"""Keeps the samples in results.json, and writes docs/performance.md's tables and chart from them."""

import json
import platform
import re
import subprocess
from statistics import median
from typing import TypedDict

import psutil
from redis import Redis

from benchmarks.chart import Panel, draw
from benchmarks.contenders import EVERYONE, RERAIL, ROOT
from benchmarks.groups import GROUPS
from benchmarks.install import peer_versions
from benchmarks.table import Row

RESULTS = ROOT / "benchmarks" / "results.json"
PAGE = ROOT / "docs" / "performance.md"
CHART = ROOT / "docs" / "performance.svg"
CHARTED = ("drain", "bulk", "enqueue", "p99", "late")

Samples = dict[str, dict[str, list[float]]]
"""By figure, then by contender: one value for each round."""


class Result(TypedDict):
    machine: str
    samples: Samples
    failed: list[str]


def describe_machine(url: str) -> str:
    cpu = re.findall(r"Model name:\s*(.+)", subprocess.check_output(["lscpu"], text=True, env={"LC_ALL": "C"}))
    node = subprocess.check_output(["node", "--version"], text=True).strip("v\n")
    with Redis.from_url(url) as redis:
        server = redis.info("server")["redis_version"]
    return (
        f"{psutil.cpu_count()} cores of {cpu[0]} ({platform.machine()}), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GB of memory, {platform.system()}, "
        f"Python {platform.python_version()}, Node {node}, Redis {server}"
    )


def number(value: float) -> str:
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:g}"


def _cell(values: list[float]) -> str:
    spread = f" <sub>{number(min(values))} to {number(max(values))}</sub>" if len(set(values)) > 1 else ""
    return number(median(values)) + spread


def _markdown(head: list[str], lines: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in [head, ["---"] * len(head), *lines])


def _measured(group: str, results: dict[str, Result]) -> list[tuple[Row, dict[str, list[float]], list[str]]]:
    return [
        (row, results[each.name]["samples"].get(row.figure, {}), results[each.name]["failed"])
        for each in GROUPS[group]
        if each.name in results
        for row in each.rows
    ]


def _table(group: str, results: dict[str, Result]) -> str:
    names = [who.name for who in EVERYONE if any(who in each.contenders for each in GROUPS[group])]
    lines = []
    for row, samples, failed in _measured(group, results):
        medians = {name: median(values) for name, values in samples.items()}
        cells = ["failed" if name in failed else _cell(samples[name]) if name in samples else "" for name in names]
        verdicts = [target(row, medians) for target in row.targets if RERAIL.name in medians]
        lines.append([f"{row.title} ({row.unit})", *cells, "; ".join(verdicts)])
    return _markdown(["Work", *names, "Target"], lines) if lines else "Not measured yet."


def _machines(results: dict[str, Result]) -> str:
    names: dict[str, list[str]] = {}
    for name, result in results.items():
        names.setdefault(result["machine"], []).append(f"`{name}`")
    if len(names) == 1:
        return f"Measured on {next(iter(names))}."
    return "\n".join(f"- Measured on {machine}: {', '.join(measured)}." for machine, measured in names.items())


def _contenders() -> str:
    versions = peer_versions()
    lines = [[f"{who.name} {versions.get(who.name.lower(), '')}", who.settings, who.guarantees] for who in EVERYONE]
    return _markdown(["Contender", "Settings", "What it guarantees"], lines)


def render(page: str, results: dict[str, Result]) -> str:
    """The page, with all that stands between `<!-- NAME -->` and `<!-- end -->` written anew."""
    blocks = {group: _table(group, results) for group in GROUPS}
    blocks |= {"machine": _machines(results), "contenders": _contenders()}
    return re.sub(
        r"(?s)<!-- (\w+) -->.*?<!-- end -->", lambda old: f"<!-- {old[1]} -->\n{blocks[old[1]]}\n<!-- end -->", page
    )


def chart(results: dict[str, Result]) -> str:
    panels = [
        Panel(
            f"{row.title} ({row.unit}, {'more' if row.more_is_better else 'less'} is better)",
            [(name, median(values), number(median(values))) for name, values in samples.items()],
        )
        for row, samples, _ in _measured("headline", results)
        if row.figure in CHARTED and samples
    ]
    return draw(panels, highlight=RERAIL.name)


def record(name: str, result: Result) -> None:
    results = (json.loads(RESULTS.read_text()) if RESULTS.exists() else {}) | {name: result}
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(results[name])}" for name in sorted(results))
    RESULTS.write_text(f"{{\n{lines}\n}}\n")
    PAGE.write_text(render(PAGE.read_text(), results))
    CHART.write_text(chart(results))
