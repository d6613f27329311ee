"""One module for each table in docs/performance.md. Each has its `MEASUREMENTS`."""

from importlib import import_module

from benchmarks.table import Measurement

GROUPS: dict[str, tuple[Measurement, ...]] = {
    name: import_module(f"{__name__}.{name}").MEASUREMENTS
    for name in ("headline", "wide", "network", "concurrency", "failures", "operations", "scaling")
}
