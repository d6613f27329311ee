"""The log as a reader of stderr sees it. Each case runs in a process of its own, since logging is global."""

import json
import os
import socket
import subprocess
import sys
from textwrap import dedent

import pytest

from rerail.log_format import MAX_LINE

PRELUDE = """
import logging, os, signal, sys, threading, time, types
import structlog
from rerail import logs
from rerail.context import running
from rerail.logs import log
from rerail.settings import Settings

def start(patient=True, log_format="json", **settings):
    logs.configure(Settings(log_format=log_format, **settings), patient=patient)

def begin_job():
    running.set(types.SimpleNamespace(id="j1", task="shop.send", queue="q", attempt=3))

def fork(function, *args):
    if not (pid := os.fork()):
        function(*args)
        os._exit(0)
    return pid

def wait_until_stderr_is_full():
    import select
    while select.select([], [2], [], 0)[1]:
        time.sleep(0.005)
"""
JOB = {"job_id": "j1", "task": "shop.send", "attempt": 3}


def command(code):
    return [sys.executable, "-c", PRELUDE + dedent(code)]


def run(code):
    done = subprocess.run(command(code), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return done


def parsed(text):
    return [json.loads(line) for line in text.splitlines()]


def read_late(code, kind="pipe"):
    """What the code logged, with nobody reading until it prints a line."""
    ours, theirs = os.pipe() if kind == "pipe" else [end.detach() for end in socket.socketpair()]
    with subprocess.Popen(command(code), stdout=subprocess.PIPE, stderr=theirs) as process, open(ours) as reader:
        os.close(theirs)
        try:
            process.stdout.readline()
            text = reader.read()
            assert process.wait() == 0, text[-2000:]
        finally:
            process.kill()
    return text


def test_long_records_of_many_processes_and_threads_stay_whole():
    done = run("""
        def write(letter):
            for n in range(60):
                log.warning("big", text=letter * (20_000 if n % 2 else 10))
        def process(letter, patient):
            start(patient)
            thread = threading.Thread(target=write, args=[letter.upper()] if patient else [""])
            thread.start()
            write(letter)
            thread.join()
            logs.flush(60)
        for pid in [fork(process, letter, letter != "a") for letter in "abcd"]:
            os.waitpid(pid, 0)
    """)
    records = parsed(done.stderr)
    assert len(records) == 4 * 2 * 60
    assert all(len(set(record["text"])) <= 1 for record in records)


def test_a_signal_handler_that_raises_leaves_the_record_whole_and_the_lock_free():
    text = read_late("""
        start()
        def limit(*_):
            raise TimeoutError
        def interrupt():
            wait_until_stderr_is_full()
            os.kill(os.getppid(), signal.SIGALRM)
            print(flush=True)
        signal.signal(signal.SIGALRM, limit)
        fork(interrupt)
        try:
            while True:
                log.warning("big", text="x" * 30_000)
        except TimeoutError:
            os.waitpid(fork(log.warning, "after"), 0)
    """)
    assert parsed(text)[-1]["event"] == "after"


def test_a_writer_killed_in_mid_line_spoils_no_other_record():
    text = read_late("""
        start()
        pid = fork(lambda: [log.warning("big", text="x" * 30_000) for _ in range(9)])
        wait_until_stderr_is_full()
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        print(flush=True)
        log.warning("after")
    """)
    assert json.loads(text.splitlines()[-1])["event"] == "after"


def test_a_frozen_writer_does_not_silence_the_others():
    text = read_late("""
        start()
        pid = fork(lambda: [log.warning("big", text="x" * 30_000) for _ in range(9)])
        wait_until_stderr_is_full()
        os.kill(pid, signal.SIGSTOP)
        os.waitpid(pid, os.WUNTRACED)
        print(flush=True)
        log.warning("after")
        os.kill(pid, signal.SIGKILL)
    """)
    assert json.loads(text.splitlines()[-1])["event"] == "after"


@pytest.mark.parametrize("kind", ["pipe", "socket"])
def test_a_stalled_reader_never_blocks_an_impatient_process_and_the_loss_is_counted(kind):
    code = """
        start(patient=False)
        for n in range(500):
            log.warning("big", n=n, text="x" * 9000)
        assert threading.active_count() == 1 and not logs.flush()
        print(flush=True)
        assert logs.flush(60)
    """
    *kept, loss = parsed(read_late(code, kind))
    assert [record["n"] for record in kept] == list(range(len(kept)))
    assert loss["count"] == 500 - len(kept) > 0


@pytest.mark.parametrize("patient", [True, False])
def test_a_closed_reader_is_no_error(patient):
    done = run(f"""
        reader, writer = os.pipe()
        os.dup2(writer, 2)
        start({patient})
        os.close(reader)
        log.error("unheard")
        print(logs.flush())
    """)
    assert done.stdout == "True\n"


@pytest.mark.parametrize("log_format", ["json", "console"])
def test_any_value_gives_a_bounded_record_that_is_harmless_on_a_terminal(log_format):
    done = run(rf"""
        start(log_format="{log_format}")
        class Odd:
            def __str__(self):
                raise RuntimeError
        loop = []
        loop.append(loop)
        for value in [Odd(), loop, float("nan"), 10**5000, {{(1,): 2}}, "\ud800", "\x1b[2J\r\x9b\nx", "\u2603" * 10**6]:
            log.warning(value, value=value)
        log.warning("many", **{{f"k{{n}}": "v" * 1000 for n in range(1000)}})
    """)
    lines = done.stderr.split("\n")[:-1]
    assert len(lines) == 9
    assert all(line.isprintable() and len(line.encode()) <= MAX_LINE for line in lines)
    if log_format == "json":
        assert parsed(done.stderr)[2]["value"] == "nan"


def test_the_console_draws_a_traceback_below_its_record():
    done = run("""
        start(log_format="console")
        try:
            1 / 0
        except ZeroDivisionError:
            log.exception("it failed", why="two words")
    """)
    first, *below = done.stderr.splitlines()
    assert "error   it failed" in first and 'why="two words"' in first
    assert below[-1] == "    ZeroDivisionError: division by zero"


def test_what_a_task_logs_carries_its_job():
    done = run("""
        start()
        early = structlog.get_logger().bind(part="early")
        logs.adopt_app_logging()
        begin_job()
        early.info("one")
        structlog.get_logger().debug("hidden")
        logging.info("t%s", "wo")
        logging.debug("hidden")
        logging.getLogger("shop").warning("three", extra={"task": "mine", "order": 7})
    """)
    one, two, three = parsed(done.stderr)
    assert one.items() >= {**JOB, "event": "one", "part": "early", "level": "info"}.items()
    assert two.items() >= {**JOB, "event": "two"}.items()
    assert three.items() >= {**JOB, "task": "mine", "order": 7, "logger": "shop"}.items()


def test_the_apps_own_logging_is_respected_and_leaves_rerails_log_alone():
    done = run("""
        start()
        logging.basicConfig(stream=sys.stdout, format="%(job_id)s %(message)s", level="DEBUG")
        structlog.configure_once(processors=[structlog.processors.JSONRenderer()])
        logs.adopt_app_logging()
        logging.debug("idle")
        begin_job()
        logging.debug("busy")
        structlog.get_logger().debug("theirs")
        log.info("ours")
    """)
    idle, busy, theirs = done.stdout.splitlines()
    assert (idle, busy, json.loads(theirs)) == ("None idle", "j1 busy", {**JOB, "event": "theirs"})
    assert [record["event"] for record in parsed(done.stderr)] == ["ours"]


def test_a_logger_with_a_handler_of_its_own_is_not_written_twice():
    done = run("""
        start()
        logging.getLogger("shop").addHandler(logging.StreamHandler(sys.stdout))
        logs.adopt_app_logging()
        logging.getLogger("shop.cart").warning("once")
    """)
    assert (done.stdout, done.stderr) == ("once\n", "")


def test_an_outage_takes_two_lines_however_many_tries_fail():
    done = run("""
        from rerail.outage import Outage
        start()
        outage = Outage("Redis")
        outage.over()
        for _ in range(1000):
            outage.failed(OSError("refused"))
        outage.over()
    """)
    assert [record["event"] for record in parsed(done.stderr)] == ["outage", "outage over"]
