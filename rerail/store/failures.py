"""What a failure means to the caller: wait and send again (`RedisUnavailable`), or give up (any other error)."""

import ssl

from rerail.errors import FormatTooNew, RedisFull, RedisRefused, RedisUnavailable, RerailError
from rerail.store.connection import without_arguments
from rerail.store.url import Node

PASSING = (
    "ASK ",
    "BUSY ",
    "CLUSTERDOWN ",
    "LOADING ",
    "MASTERDOWN ",
    "MISCONF ",
    "MOVED ",
    "NOREPLICAS ",
    "NOSCRIPT ",
    "READONLY ",
    "TRYAGAIN ",
    "UNBLOCKED ",
    "ERR max number of clients",
    "ERR WAIT cannot be used with replica",
)
# Before Redis 7, an error inside a script comes as "ERR Error running script ...: -READONLY ...".
PASSING_IN_SCRIPT = tuple(f"-{code}" for code in PASSING)


def explain(node: Node, failure: Exception) -> RerailError:
    """`failure` is an error reply, trouble on the wire, or already explained."""
    if isinstance(failure, RerailError):
        return failure
    if isinstance(failure, OSError):
        return _on_the_wire(node, failure)
    text = without_arguments(str(failure)).rstrip(". ")
    if "RERAIL_FORMAT" in text:
        return FormatTooNew(f"The data in Redis at {node} was written by a later release. Upgrade Rerail. ({text})")
    if "OOM command not allowed" in text:
        return RedisFull(f"Redis at {node} is full. Raise its maxmemory, delete jobs, or let the queues drain.")
    if text.startswith(PASSING) or any(code in text for code in PASSING_IN_SCRIPT):
        return RedisUnavailable(f"Redis at {node} can't serve this now: {text}.")
    advice = " Give the password in the URL, redis_password or redis_password_file." * text.startswith("NOAUTH")
    return RedisRefused(f"Redis at {node} refused a command: {text}.{advice}")


def _on_the_wire(node: Node, error: OSError) -> RerailError:
    if isinstance(error, TimeoutError):
        return RedisUnavailable(f"Redis at {node} didn't answer in time.")
    if isinstance(error, ssl.SSLCertVerificationError):
        return RedisRefused(
            f"The certificate of Redis at {node} was refused: {error.verify_message.rstrip('.')}. "
            "Use a host name that it lists, and give its authority in the URL as ?ssl_ca_certs=FILE."
        )
    if type(error) is ssl.SSLError and "EOF" not in str(error):
        return RedisRefused(f"TLS with Redis at {node} failed: {error}. Check the URL's scheme and ssl_ options.")
    return RedisUnavailable(f"Redis at {node} can't be reached: {error.strerror or error}.")
