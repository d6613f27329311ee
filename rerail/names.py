"""The rules for names that end up in Redis keys, job ids, labels and logs."""

import re

QUEUE_PATTERN = r"[A-Za-z0-9_][A-Za-z0-9_.:-]{0,63}"
_KEY_PART = re.compile(QUEUE_PATTERN)
MAX_NAME_BYTES = 255


def check_queue(name: str) -> str:
    return _check_key_part("queue", name)


def check_namespace(name: str) -> str:
    return _check_key_part("namespace", name)


def _check_key_part(what: str, name: str) -> str:
    if not (isinstance(name, str) and _KEY_PART.fullmatch(name)):
        raise ValueError(
            f"{what} must be 1 to 64 letters, digits and '_', with '.', ':' or '-' allowed after the first, "
            f"not {name!r:.80}"
        )
    return name


def check_name(what: str, name: str) -> str:
    """For tasks, circuits, schedules and groups. Control characters are kept free to separate such names in Redis."""
    if not (isinstance(name, str) and name.isprintable() and 0 < len(name.encode()) <= MAX_NAME_BYTES):
        raise ValueError(f"{what} must be printable text of 1 to {MAX_NAME_BYTES} bytes, not {name!r:.80}")
    return name
