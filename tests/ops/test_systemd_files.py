"""The unit files, and what the supervisor says to systemd."""

import os
import shutil
import socket
import subprocess
import uuid
from pathlib import Path

import pytest

from rerail.supervisor.systemd import Notifier

UNITS = Path(__file__).parents[2] / "systemd"
needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd isn't installed")


@pytest.fixture
def manager(monkeypatch):
    name = f"rerail-test-{uuid.uuid4()}"
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
    monkeypatch.setenv("WATCHDOG_USEC", str(3600 * 10**6))
    monkeypatch.setenv("WATCHDOG_PID", str(os.getpid()))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as listener:
        listener.bind(f"\0{name}")
        yield listener


def heard(manager):
    lines = []
    try:
        while True:
            lines += manager.recv(4096).decode().split("\n")
    except BlockingIOError:
        return lines


@needs_systemd
def test_systemd_has_no_complaint_about_the_units(tmp_path):
    for unit in UNITS.iterdir():
        (tmp_path / unit.name).write_text(unit.read_text().replace("/srv/rerail/current/.venv/bin/rerail", "/bin/true"))
    done = subprocess.run(["systemd-analyze", "verify", *tmp_path.iterdir()], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@needs_systemd
def test_the_service_is_hardened():
    command = ["systemd-analyze", "security", "--offline=true", "--threshold=20", UNITS / "rerail@.service"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_a_status_is_sent_once_and_stays_one_assignment(manager):
    notifier = Notifier()
    for _ in range(3):
        notifier.status("broken\nREADY=1")
        notifier.turn()
    assert heard(manager) == ["STATUS=broken READY=1", "WATCHDOG=1"]


def test_readiness_reaches_a_manager_that_was_too_busy_to_hear_it(manager):
    notifier = Notifier()
    for n in range(2000):
        notifier.status(str(n))
    notifier.ready()
    assert "READY=1" not in heard(manager)
    notifier.turn()
    assert "READY=1" in heard(manager)


def test_the_stop_time_out_covers_the_drain(manager):
    Notifier().stopping(600)
    assert heard(manager) == ["STOPPING=1", "EXTEND_TIMEOUT_USEC=610000000"]
