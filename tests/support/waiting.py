import time


def wait_for(condition, timeout=20, what=None):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or condition}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def wait_state(job, *states, timeout=20):
    """The job's info, once it is in one of the states."""
    deadline = time.monotonic() + timeout
    while (info := job.info()).state not in states:
        assert time.monotonic() < deadline, f"the job never became {' or '.join(states)}: {info}"
        time.sleep(0.01)
    return info
