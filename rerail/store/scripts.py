"""Assembles the Lua scripts: `--include NAME` pastes lua/lib/NAME.lua once, and `$NAME` is a constant from here."""

import os
import re
from functools import cache
from hashlib import sha1

from rerail.retry import Retry
from rerail.store.calls import Script

FORMAT = 1
"""The version of the data in Redis."""
BUCKETS = (0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0, 300.0, 1800.0)
"""The upper bounds of the histograms' buckets, in seconds, before the one that has none."""
MAX_START_DELAY = 1.0
"""The longest that a worker may take from asking for a job with a rate to starting it."""

FOLDER = os.path.join(os.path.dirname(__file__), "lua")
_CONSTANTS = {
    "FORMAT": FORMAT,
    "BUCKETS": [*BUCKETS, "math.huge"],
    "COUNTS_TTL": 7 * 24 * 3600,
    "DEFAULT_RETRY": Retry().timetable(),
    "MAX_START_DELAY": MAX_START_DELAY,
}


@cache
def _files() -> dict[str, str]:
    """All at once, so that a process never mixes the scripts of two releases."""
    files = {}
    for folder, _, names in os.walk(FOLDER):
        for path in (os.path.join(folder, name) for name in names if name.endswith(".lua")):
            with open(path, encoding="utf-8") as file:
                files[os.path.relpath(path, FOLDER).removesuffix(".lua")] = file.read()
    return files


@cache
def script(name: str) -> Script:
    source = re.sub(r"\$([A-Z_]+)", lambda match: _literal(_CONSTANTS[match[1]]), _expand(name, set())).encode()
    return Script(sha1(source, usedforsecurity=False).hexdigest().encode(), source)


def _expand(name: str, included: set[str]) -> str:
    if name in included:
        return ""
    included.add(name)
    return re.sub(r"(?m)^--include (\w+)$", lambda match: _expand(f"lib/{match[1]}", included), _files()[name])


def _literal(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "{" + ", ".join(map(_literal, value)) + "}"
    return str(value)
