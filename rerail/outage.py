"""Logging a failure that lasts, without a line for each try."""

import time

from rerail.logs import log


class Outage:
    """Logs it at once, then ever more rarely, and when it is over."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._since: float | None = None
        self._remind_after = 0.0

    def failed(self, error: object) -> None:
        now = time.monotonic()
        if self._since is None:
            self._since, self._remind_after = now, 30
            log.warning("outage", what=self._what, error=str(error))
        elif (lasted := now - self._since) >= self._remind_after:
            self._remind_after = lasted + min(lasted, 600)
            log.error("outage goes on", what=self._what, error=str(error), seconds=round(lasted))

    def over(self) -> None:
        if self._since is not None:
            log.info("outage over", what=self._what, seconds=round(time.monotonic() - self._since, 1))
            self._since = None
