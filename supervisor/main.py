"""How a supervisor comes to be: started afresh, resumed after a reload's exec, or as a reload's probe."""

import os
import sys
from signal import Signals

from setproctitle import setproctitle

from rerail import logs
from rerail.host import working_directory
from rerail.logs import log
from rerail.memory_file import memory_file
from rerail.processes import sleep
from rerail.settings import SETTINGS, Settings
from rerail.sources import misspelt_variables

from . import children, control, helpers, signals
from .loop import Supervisor
from .release import PROBE_VARIABLE, Probe, Release, examine, own_command, pin_imports
from .reload import read_handover
from .state import Pool
from .systemd import Notifier

_STOPS = {Signals.SIGTERM, Signals.SIGINT, Signals.SIGQUIT}


def run(settings: Settings, burst: bool = False) -> int:
    """Returns the exit status. Raises SettingsError if the pool can't start."""
    directory = working_directory()
    command = own_command(directory)
    pin_imports()
    if PROBE_VARIABLE in os.environ:
        setproctitle("rerail: probe")
        signals.catch()
        signals.settle_in_child()
        examine(settings, int(os.environ.pop(PROBE_VARIABLE)), rehearse=True)
        sys.stdout.flush()
        os._exit(0)  # without waiting for threads that the app has started

    inbox, notifier = signals.Inbox(), Notifier()
    _introduce(settings)
    for line in misspelt_variables(SETTINGS):
        log.warning(line)
    pool = Pool(settings.workers, burst, command, directory, logs.share_lock(), memory_file("status"), control.listen())
    try:
        release, early = _learn_release(settings, inbox, notifier)
        if release is None:
            return 0
        pool.metrics_fd = helpers.listen(settings.metrics)
        supervisor = Supervisor(pool, release, inbox, notifier)
        for number in early:
            supervisor.handle(number)
        return supervisor.run()
    finally:
        _take_leave()


def resume() -> int:
    pin_imports()
    pool, release, unread, wanted, clients = read_handover()
    logs.share_lock(pool.lock_fd)
    _introduce(release.settings)
    supervisor = Supervisor(pool, release, signals.Inbox(unread), Notifier())
    supervisor.reloader.inherit(wanted, clients)
    for role in pool.helpers:
        supervisor.helpers.dismiss(role)
    try:
        return supervisor.run()
    finally:
        _take_leave()


def _introduce(settings: Settings) -> None:
    logs.configure(settings, patient=False)
    setproctitle(f"rerail: supervisor [{settings.app}]")


def _take_leave() -> None:
    signals.hold()  # Python restores the default handlers as it exits, and a late TERM would change the status
    logs.flush(1)


def _learn_release(
    settings: Settings, inbox: signals.Inbox, notifier: Notifier
) -> tuple[Release | None, list[Signals]]:
    """Wait for a child to import the app. Returns no release if told to stop, and the other signals that came."""
    probe, early = Probe(settings), list[Signals]()
    while True:
        ended = dict(children.reap())
        early += inbox.take()
        if _STOPS.intersection(early):
            if probe.pid not in ended:
                children.kill(probe.pid)
                os.waitpid(probe.pid, 0)
            return None, early
        if probe.pid in ended:
            return probe.result(ended[probe.pid]), early
        notifier.turn()
        logs.flush()
        sleep([inbox.fd], 0.1)
