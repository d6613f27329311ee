"""`python -m benchmarks [NAME...]` measures, and rewrites those rows of docs/performance.md."""

import argparse
import os
import signal
import sys
import traceback
from time import monotonic

from redis import Redis

from benchmarks import report
from benchmarks.groups import GROUPS
from benchmarks.install import install_peers
from benchmarks.table import Measurement
from benchmarks.trial import Stage
from rerail.throwaway import ThrowawayRedis


def parse_options() -> argparse.Namespace:
    names = "\n".join(f"  {group}: {' '.join(each.name for each in members)}" for group, members in GROUPS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks", epilog=f"names:\n{names}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="groups or measurements (default: all)")
    parser.add_argument("--quick", action="store_true", help="a smoke run with tiny sizes; writes nothing")
    parser.add_argument("--only", metavar="CONTENDER", help="run one contender, for tuning; writes nothing")
    parser.add_argument("--rounds", type=int, help="rounds of each measurement (default: 3, or 1 for the long ones)")
    options = parser.parse_args()
    known = {*GROUPS, *(each.name for members in GROUPS.values() for each in members)}
    if unknown := set(options.names) - known:
        parser.error(f"no benchmark is called {', '.join(sorted(unknown))}. The names are:\n{names}")
    return options


def measure(measurement: Measurement, url: str, options: argparse.Namespace) -> tuple[report.Samples, list[str]]:
    """Runs the contenders in alternation. Returns their samples, and the names of those that failed."""
    samples: report.Samples = {}
    failed: list[str] = []
    chosen = [who for who in measurement.contenders if (options.only or who.name).lower() == who.name.lower()]
    for _ in range(options.rounds or (1 if options.quick else measurement.rounds)):
        for who in [who for who in chosen if who.name not in failed]:
            began = monotonic()
            try:
                with Redis.from_url(url) as redis:
                    figures = measurement.run(Stage(who, url, redis, options.quick))
            except Exception:
                traceback.print_exc()
                failed.append(who.name)
                continue
            shown = [row for row in measurement.rows if row.figure in figures]
            for row in shown:
                samples.setdefault(row.figure, {}).setdefault(who.name, []).append(round(figures[row.figure], 3))
            line = ", ".join(f"{row.figure} {report.number(figures[row.figure])} {row.unit}" for row in shown)
            print(f"{measurement.name:16} {who.name:9} {monotonic() - began:5.1f} s  {line}", flush=True)
    return samples, failed


def main() -> int:
    options = parse_options()
    # The figures are for default settings, and for code that is compiled already, as an installed package is.
    for name in [name for name in os.environ if name.startswith(("RERAIL_", "PYTHON"))]:
        del os.environ[name]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that a trial still ends its workers.
    install_peers()
    failures = []
    with ThrowawayRedis("--save", "", "--appendonly", "no") as server:
        machine = report.describe_machine(server.url)
        for group, members in GROUPS.items():
            for measurement in members:
                if options.names and not {group, measurement.name} & set(options.names):
                    continue
                samples, failed = measure(measurement, server.url, options)
                failures += [f"{measurement.name} ({name})" for name in failed]
                if not (options.quick or options.only):
                    report.record(measurement.name, {"machine": machine, "samples": samples, "failed": failed})
    if failures:
        print(f"Failed: {', '.join(failures)}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
