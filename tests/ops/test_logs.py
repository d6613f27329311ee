"""What a running pool logs."""

import json
import os
import pty
import select
import signal
import subprocess
from contextlib import contextmanager

from tests.ops.support import TASKS, wait_gone
from tests.support.project import RERAIL
from tests.support.waiting import wait_state

TALKATIVE = f"""{TASKS}
import logging, structlog, warnings

@app.task(retry=Retry(max_attempts=2, base_delay=0.01))
def fail(secret):
    logging.getLogger("shop").info("from logging")
    structlog.get_logger().info("from structlog")
    warnings.warn("from warnings")
    raise ValueError("no \\x1b[2J luck")

@app.task
def flood():
    note("flooding")
    while True:
        logging.warning("x" * 9000)

@app.task(timeout=1, retry=Retry(max_attempts=1))
def slow():
    note("slow")
    sum(range(10**15))
"""


@contextmanager
def pool_writing_to(project, fd, **settings):
    process = subprocess.Popen([RERAIL, "run", "jobs:app"], cwd=project.folder, env=project.env(**settings), stderr=fd)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def test_failures_and_a_tasks_own_records_are_json_lines_with_the_job_and_without_its_arguments(project):
    jobs = project.write(TALKATIVE)
    pool = project.start()
    success, job = jobs.quick.enqueue("private"), jobs.fail.enqueue("private")
    pool.wait_log("job dead-lettered")
    pool.stop()
    records = [json.loads(line) for line in pool.log.splitlines()]
    about = [record for record in records if record.get("job_id") == job.id and record.get("logger") != "py.warnings"]
    assert [(record["attempt"], record["level"], record["event"]) for record in about] == [
        (1, "info", "from logging"),
        (1, "info", "from structlog"),
        (1, "warning", "attempt failed, will retry"),
        (2, "info", "from logging"),
        (2, "info", "from structlog"),
        (2, "error", "job dead-lettered"),
    ]
    assert {record["task"] for record in about} == {"jobs.fail"}
    assert "from warnings" in pool.log and "private" not in pool.log and success.id not in pool.log


def test_successes_are_logged_at_debug(project):
    job = project.write(TASKS).quick.enqueue()
    pool = project.start(log_level="debug")
    assert [(each["level"], each["job_id"]) for each in pool.wait_log("job succeeded")] == [("debug", job.id)]


def test_an_app_keeps_the_logging_that_it_sets_up_in_a_hook(project):
    jobs = project.write(f"""{TALKATIVE}
@app.on_worker_start
def set_up():
    logging.basicConfig(filename=HERE / "own.log", level="INFO", format="%(job_id)s %(message)s")
    renderer = structlog.dev.ConsoleRenderer(colors=False, exception_formatter=structlog.dev.rich_traceback)
    structlog.configure(processors=[renderer])

@app.task
def report():
    logging.info("own")
    structlog.get_logger().error("drawn", exc_info=(OSError, OSError("by rich"), None))
""")
    pool = project.start()
    job = jobs.report.enqueue()
    job.result(20)
    assert (project.folder / "own.log").read_text() == f"{job.id} own\n"
    assert f"job_id={job.id}" in pool.log and "by rich" in pool.log


def test_a_terminal_gets_console_lines_that_a_job_cannot_steer_also_after_a_reload(project):
    project.write(TALKATIVE).fail.enqueue("private")
    screen, terminal = pty.openpty()
    shown = b""
    with pool_writing_to(project, terminal, log_format=None) as pool:
        for awaited in (b"dead-lettered", b"reloaded"):
            while awaited not in shown:
                assert select.select([screen], [], [], 30)[0], shown
                shown += os.read(screen, 65536)
            pool.send_signal(signal.SIGHUP)
    os.close(screen), os.close(terminal)
    assert b'"event"' not in shown and b"\x1b[2J" not in shown
    assert b"    Traceback (most recent call last):" in shown


def test_heartbeats_time_limits_and_signals_go_on_while_the_reader_stalls(project):
    jobs = project.write(TALKATIVE)
    reader, writer = os.pipe()
    flood = jobs.flood.enqueue()
    with pool_writing_to(project, writer, workers=2, lease_timeout=2, shutdown_timeout=0) as pool:
        project.wait_notes("flooding")
        slow = jobs.slow.enqueue()
        wait_gone(project.wait_notes("slow")[0]["pid"])
        assert wait_state(slow, "dead").attempts[0].outcome == "timed_out"
        assert (flood.info().state, flood.info().attempts) == ("running", [])
        pool.send_signal(signal.SIGQUIT)
        assert pool.wait(30) == 0
    os.close(reader), os.close(writer)
