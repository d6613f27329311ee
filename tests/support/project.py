"""A user's project in a temporary folder, and real pools that run it."""

import importlib.util
import json
import os
import signal
import subprocess
import sys
import textwrap
import urllib.request
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families

from rerail.settings import Settings
from tests.support.waiting import wait_for

RERAIL = str(Path(sys.executable).with_name("rerail"))

PRELUDE = '''
import asyncio, json, os, signal, sys, time
from pathlib import Path
from rerail import *

HERE = Path({folder!r})

def note(what, **fields):
    """Append a line to the ledger."""
    line = json.dumps({{"what": what, "pid": os.getpid(), "at": time.time(), **fields}}) + "\\n"
    with open(HERE / "ledger", "ab", buffering=0) as ledger:
        ledger.write(line.encode())

def flagged(name):
    return (HERE / f"flag-{{name}}").exists()

def hold(name):
    """Block until the test raises the flag."""
    while not flagged(name):
        time.sleep(0.005)

async def ahold(name):
    while not flagged(name):
        await asyncio.sleep(0.005)
'''


def json_lines(path):
    text = path.read_text(errors="replace") if path.exists() else ""
    return [json.loads(line) for line in text.splitlines(keepends=True) if line[0] == "{" and line[-1] == "\n"]


class Project:
    def __init__(self, folder, url):
        self.folder, self.url = Path(folder), url
        self.pools = []

    def write(self, source, app="App()", module="jobs"):
        """Write `module`.py, with PRELUDE and `app = ...` in front, and import it here to enqueue with."""
        path = self.folder / f"{module}.py"
        path.write_text(f"{PRELUDE.format(folder=str(self.folder))}\napp = {app}\n{textwrap.dedent(source)}")
        spec = importlib.util.spec_from_file_location(module, path)
        sys.modules[module] = loaded = importlib.util.module_from_spec(spec)
        exec(compile(path.read_text(), str(path), "exec"), vars(loaded))
        loaded.app.settings = replace(Settings(), redis_url=self.url)
        return loaded

    def env(self, **settings):
        own = {name: value for name, value in os.environ.items() if not name.startswith("RERAIL_")}
        given = {"redis_url": self.url, "metrics": "off", "workers": 1, "log_format": "json"} | settings
        variables = {f"RERAIL_{name.upper()}": str(value) for name, value in given.items() if value is not None}
        return own | variables | {"PWD": str(self.folder), "PYTHONDONTWRITEBYTECODE": "1"}

    def start(self, *args, app="jobs:app", wait=True, **settings):
        """Start `rerail run`. Settings go in the environment; metrics="127.0.0.1:0" makes `Pool.metric` work."""
        pool = Pool(self, [RERAIL, "run", app, *args], self.env(**settings))
        return pool.wait_ready() if wait else pool

    def cli(self, *args, input=None, **settings):
        env = self.env(**settings)
        return subprocess.run([RERAIL, *args], cwd=self.folder, env=env, input=input, capture_output=True, text=True)

    def flag(self, name):
        (self.folder / f"flag-{name}").touch()

    def notes(self, what=None):
        return [note for note in json_lines(self.folder / "ledger") if what in (None, note["what"])]

    def wait_notes(self, what, count=1, timeout=20):
        return wait_for(lambda: len(notes := self.notes(what)) >= count and notes, timeout, f"{count} x {what!r}")

    def close(self):
        for pool in self.pools:
            pool.kill()
            print(f"--- log of pool {pool.pid} ---\n{pool.log[-6000:]}")


class Pool:
    def __init__(self, project, command, env):
        self._log_path = project.folder / f"pool-{len(project.pools)}.log"
        with self._log_path.open("ab") as log:
            self.process = subprocess.Popen(
                command, cwd=project.folder, env=env, stdout=log, stderr=log, start_new_session=True
            )
        self.pid = self.process.pid
        project.pools.append(self)

    @property
    def log(self):
        return self._log_path.read_text(errors="replace")

    def records(self, event=None):
        return [record for record in json_lines(self._log_path) if event in (None, record["event"])]

    def wait_log(self, event, count=1, timeout=20):
        def logged():
            exited = self.process.poll() is not None
            records = self.records(event)
            assert len(records) >= count or not exited, f"the pool exited without logging {event!r}"
            return len(records) >= count and records

        return wait_for(logged, timeout, f"{count} x {event!r} in the log")

    def wait_ready(self):
        self.wait_log("pool ready", timeout=40)
        return self

    def children(self, role=""):
        """The live child processes whose title starts with the role: worker, scheduler or exporter."""
        found = []
        for child in psutil.Process(self.pid).children():
            with suppress(psutil.Error):
                if " ".join(child.cmdline()).startswith(f"rerail: {role}"):
                    found.append(child)
        return found

    def get(self, path):
        address = self.wait_log("serving metrics")[-1]["address"]
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}{path}") as reply:
            return reply.read().decode()

    def metric(self, name, **labels):
        """The sum of the samples with this name and these labels."""
        samples = [
            sample for family in text_string_to_metric_families(self.get("/metrics")) for sample in family.samples
        ]
        return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())

    def signal(self, number):
        self.process.send_signal(number)

    def wait(self, timeout=30):
        return self.process.wait(timeout)

    def stop(self):
        self.signal(signal.SIGTERM)
        return self.wait()

    def family(self):
        supervisor = psutil.Process(self.pid)
        return [supervisor, *supervisor.children(recursive=True)]

    def signal_all(self, number):
        """Every process of the pool: SIGSTOP freezes the host, SIGCONT thaws it."""
        for process in self.family():
            with suppress(psutil.Error):
                process.send_signal(number)

    def kill(self):
        """As when the host dies."""
        if self.process.poll() is None:
            self.signal_all(signal.SIGKILL)
            self.process.wait()
