"""A worker process, from the fork to its exit."""

import atexit
import signal
import sys
import threading
import traceback
from types import FrameType

import psutil

from rerail import logs
from rerail.app import App
from rerail.errors import SettingsError
from rerail.loading import load_app, masked_traceback
from rerail.logs import log
from rerail.settings import Settings
from rerail.store.leases import Owner
from rerail.store.store import Store
from rerail.worker import alarms, offspring
from rerail.worker.feed import Feed
from rerail.worker.journal import BUSY, ORDER, Journal, Order
from rerail.worker.line import Line
from rerail.worker.loops import InlineLoop, ThreadLoop, call_hook
from rerail.worker.reports import MAX_TRACEBACK, shortened
from rerail.worker.run import Run
from rerail.worker.serial import SerialWorker
from rerail.worker.several import SeveralWorker
from rerail.worker.shift import Assignment, Shift


def work(settings: Settings, assignment: Assignment) -> int:
    journal, line = Journal(assignment.journal_fd), Line(assignment.line_fd)
    serial = settings.concurrency == 1
    loop = InlineLoop() if serial else ThreadLoop()
    try:
        app = load_app(settings)
        start(app, loop)
    except SettingsError as error:
        line.send("failed", shortened(str(error), MAX_TRACEBACK))
        return 1
    logs.adopt_app_logging()

    store = Store.connect(settings, timeout=0.75, patience=0)
    owner = Owner(assignment.pool, assignment.owner)
    feed = Feed(store, owner, assignment.queues, strict=settings.queue_order == "strict", serial=serial)
    shift = Shift(settings, assignment, journal, line, feed)
    Run.shutting_down = staticmethod(lambda: journal.words[ORDER] == Order.SHUT_DOWN)
    signal.signal(signal.SIGTERM, lambda *_: shift.leave("signal", even_if_crowded=True))
    signal.signal(signal.SIGUSR1, _log_stacks)
    alarms.ignore_strays()
    if serial:
        serve = SerialWorker(app, shift, loop, assignment.ticket_fds).serve
    else:
        serve = SeveralWorker(app, shift, loop, settings.concurrency).serve
    line.send("ready")
    shift.await_first_order()
    serve()

    feed.stop_waiting()
    feed.next(0)  # what this can't settle, the supervisor will, from the journal
    journal.keep(feed.ended_uids())
    journal.set(BUSY, 0)
    stop(app, loop)
    return 0


def start(app: App, loop: InlineLoop) -> None:
    for hook in app.hooks.on_worker_start:
        try:
            call_hook(hook, loop)
        except BaseException as error:
            raise SettingsError(f"An on_worker_start hook failed.\n{masked_traceback(error)}") from error


def stop(app: App, loop: InlineLoop) -> None:
    """Runs the hooks and exit handlers, and ends what the app has started."""
    for hook in reversed(app.hooks.on_worker_stop):
        try:
            call_hook(hook, loop)
        except BaseException:
            log.exception("an on_worker_stop hook failed")
    atexit._run_exitfuncs()
    offspring.kill_all(psutil.Process().children(recursive=True))


def _log_stacks(_: int, frame: FrameType | None) -> None:
    frames = sys._current_frames() | {threading.get_ident(): frame}
    for thread in threading.enumerate():
        if top := frames.get(thread.ident or 0):
            log.info("worker stack", thread=thread.name, traceback="".join(traceback.format_stack(top, 30)))
