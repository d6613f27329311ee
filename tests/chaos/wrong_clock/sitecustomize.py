"""With this folder on PYTHONPATH, Python's clocks are hours ahead. `time.clock_gettime` still tells the truth."""

import time

AHEAD = 5 * 3600


def _ahead(clock, by):
    return lambda: clock() + by


time.time, time.time_ns = _ahead(time.time, AHEAD), _ahead(time.time_ns, AHEAD * 10**9)
time.monotonic, time.monotonic_ns = _ahead(time.monotonic, AHEAD), _ahead(time.monotonic_ns, AHEAD * 10**9)
