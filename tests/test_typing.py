"""Type checkers know a task's parameters and its result."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
USAGE = ROOT / "tests/typed/usage.py"


def test_mypy_rejects_wrong_arguments_and_knows_the_result():
    # The source is found in the working directory, since mypy doesn't follow an editable install.
    options = ["--strict", "--follow-imports=silent", "--cache-dir", ROOT / ".mypy_cache/usage"]
    mypy = subprocess.run([sys.executable, "-m", "mypy", *options, USAGE], cwd=ROOT, capture_output=True, text=True)
    rejected = {int(line) for line in re.findall(r"usage\.py:(\d+): error", mypy.stdout)}
    wrong = {number for number, line in enumerate(USAGE.read_text().splitlines(), 1) if line.endswith("# wrong")}
    assert rejected == wrong, mypy.stdout + mypy.stderr
