import argparse
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests import chaos
from tests.chaos.run import run

parser = argparse.ArgumentParser("python -m tests.chaos", description=chaos.__doc__)
parser.add_argument("--faults", type=int, default=1000)
parser.add_argument("--jobs", type=int, default=100_000)
parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="picks the jobs and the faults' order")
options = parser.parse_args()
if min(options.faults, options.jobs) < 1:
    parser.error("--faults and --jobs must be at least 1")

folder, began = Path(tempfile.mkdtemp(prefix="rerail-chaos-")), time.monotonic()
print(
    f"Seed {options.seed}. Logs, ledger and Redis's data are in {folder}, and stay there if the run fails.", flush=True
)
result = run(folder, options.faults, options.jobs, options.seed, lambda line: print(line, flush=True))

for title, counts in (("faults", result.faults), ("jobs", result.states), ("attempts", result.outcomes)):
    print(f"\n{counts.total():>9,} {title}", *(f"{n:>9,}   {name}" for name, n in counts.most_common()), sep="\n")
print(f"\n{result.accepted:,} jobs accepted; the others are follow-ups and ticks.")
print(f"{result.runs:,} runs in the ledger. {result.completed_twice:,} jobs ran to their end more than once.")
print(*result.problems[:20], sep="\n")
print(f"{len(result.problems):,} broken promises, in {time.monotonic() - began:.0f} s.")
if result.problems:
    sys.exit(1)
shutil.rmtree(folder)
