"""Rerail's own errors."""

from collections.abc import Iterable


class RerailError(Exception):
    """The base of every error that is Rerail's own."""


class SettingsError(RerailError):
    """The settings, the app or the Redis server are unfit to run with. Commands exit 78."""


class RedisUnavailable(RerailError):
    """Redis didn't answer in time. A write may or may not have happened, and is safe to send again."""


class RedisRefused(RerailError):
    """Redis answered with an error that trying again won't cure, such as a wrong password."""


class RedisFull(RedisRefused):
    """Redis is at its `maxmemory`."""


class FormatTooNew(SettingsError):
    """The data in Redis was written by a later release."""


class JobNotFound(RerailError):
    """No job has this id: it never existed, was deleted, or finished and was trimmed."""


class JobFailed(RerailError):
    """The job ended without a result: it is dead or cancelled."""


class JobConflict(RerailError):
    """The job's state doesn't allow the change."""


class ResultUnavailable(RerailError):
    """The job succeeded, but its result couldn't be kept."""


class PayloadTooLarge(RerailError, ValueError):
    """The encoded arguments exceed `max_payload`."""


class Unreadable(RerailError):
    """Stored bytes are corrupt."""


class UnknownType(RerailError):
    """Stored bytes are sound, but hold a class that this process doesn't know, or knows in another shape."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error about a misspelt name, or nothing if no known name is near."""
    from difflib import get_close_matches

    return "".join(f" Did you mean {match!r}?" for match in get_close_matches(name, list(known), n=1))
