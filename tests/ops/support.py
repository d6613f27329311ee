"""An app to operate, and ways to look at and deploy its pool."""

import http.client
import shutil
import subprocess
import sysconfig
import venv
from contextlib import suppress

import psutil
import pytest

from tests.support.waiting import wait_for

TASKS = """
import subprocess

@app.task
def quick(name="quick"):
    note(name)

@app.task
def held(name):
    note(name)
    try:
        hold(name)
    finally:
        note("left " + name, stopping=current_job().stopping)

@app.task
def stubborn():
    note("stubborn")
    while True:
        try:
            time.sleep(1)
        except BaseException:
            pass
"""
ANY_PORT = "127.0.0.1:0"
IN_NAMESPACES = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
needs_namespaces = pytest.mark.skipif(
    not shutil.which("unshare") or subprocess.run([*IN_NAMESPACES, "true"], capture_output=True).returncode != 0,
    reason="private mount and PID namespaces take root",
)


def is_gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def wait_gone(*pids):
    return wait_for(lambda: all(map(is_gone, pids)), what=f"the end of {pids}")


def worker_pids(pool):
    return {worker.pid for worker in pool.children("worker")}


def wait_workers(pool, count):
    return wait_for(lambda: len(pids := worker_pids(pool)) == count and pids, what=f"{count} workers")


def status_of(pool, path):
    connection = http.client.HTTPConnection(pool.wait_log("serving metrics")[-1]["address"], timeout=20)
    try:
        connection.request("GET", path)
        return connection.getresponse().status
    finally:
        connection.close()


def reload(project, pool):
    return project.cli("reload", "--pid", str(pool.pid))


def make_release(project, name, source=None):
    """A release with its own virtual environment, where `library.VERSION` is its name. Its app is jobs.py's."""
    folder = project.folder / "releases" / name
    venv.create(folder / ".venv", symlinks=True)
    packages = next(folder.glob(".venv/lib/*/site-packages"))
    (packages / "rerail.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")
    (packages / "library.py").write_text(f"VERSION = {name!r}\n")
    script = folder / ".venv/bin/rerail"
    script.write_text(f"#!{script.with_name('python')}\nfrom rerail.__main__ import main\nmain()\n")
    script.chmod(0o755)
    (folder / "jobs.py").write_text(source or f"{(project.folder / 'jobs.py').read_text()}\nRELEASE = {name!r}\n")
    return folder


def switch(project, release):
    (project.folder / "next").symlink_to(release)
    return (project.folder / "next").replace(project.folder / "current")


VERSIONS = f"""{TASKS}
@app.task
def versions():
    import library
    return [RELEASE, library.VERSION, Path(sys.executable).parents[2].name]
"""
