"""Where settings come from: flags, the environment and a TOML file. In each, an empty value counts as not set."""

import os
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from rerail.errors import SettingsError, suggest
from rerail.host import working_directory

DEFAULT_FILE = "rerail.toml"
# Kubernetes adds such variables for every service, so one called rerail-redis gives RERAIL_REDIS_PORT.
_INJECTED = re.compile(r".*_(PORT|SERVICE)(_.*)?")


class Given(NamedTuple):
    value: object
    source: str
    base: str = ""
    """The directory that a relative path starts from, if not the working directory."""


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def variable(name: str) -> str:
    return f"RERAIL_{name.upper()}"


def from_flags(flags: Mapping[str, object]) -> dict[str, Given]:
    return _without_empty({name: Given(value, flag(name)) for name, value in flags.items()})


def from_environment(names: Collection[str]) -> dict[str, Given]:
    return _without_empty({name: Given(os.environ.get(variable(name)), variable(name)) for name in names})


def from_file(config: str | None, names: Collection[str]) -> dict[str, Given]:
    named = config or os.environ.get("RERAIL_CONFIG", "").strip()
    if not (named or os.path.exists(DEFAULT_FILE)):
        return {}
    import tomllib

    path = absolute(named or DEFAULT_FILE)
    what = "The settings file" + (f" (from {'--config' if config else 'RERAIL_CONFIG'})" if named else "")
    try:
        table = tomllib.loads(read(path, what))
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f'{path} isn\'t valid TOML: {error}. Write lines such as lease_timeout = "15s".') from None
    for key, value in table.items():
        if isinstance(value, dict):
            raise SettingsError(f"{path} has a [{key}] section. Put every setting at the top level, with no sections.")
        if key not in names:
            raise SettingsError(f"{key!r} (from {path}) isn't a setting.{suggest(key.lower(), names)}")
    return _without_empty({key: Given(value, path, os.path.dirname(path)) for key, value in table.items()})


def misspelt_variables(names: Collection[str]) -> list[str]:
    """A warning for each variable that nearly names a setting. Not an error: others may use the prefix too."""
    from difflib import get_close_matches

    known = [*names, "config"]
    return [
        f"{found} isn't a setting and is ignored. Did you mean {variable(match)}?"
        for found in sorted(os.environ.keys() - set(map(variable, known)))
        if found.upper().startswith("RERAIL_") and not _INJECTED.fullmatch(found)
        for match in get_close_matches(found.lower().removeprefix("rerail_"), known, n=1, cutoff=0.7)
    ]


def absolute(path: str, base: str = "") -> str:
    """Links are left as they are: a deploy may point them elsewhere before the next reload."""
    return os.path.normpath(os.path.join(base or working_directory(), os.path.expanduser(path)))


def read(path: str, what: str) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read()
    except OSError as error:
        raise SettingsError(f"{what} can't be read: {path}: {error.strerror}") from None
    except ValueError:
        raise SettingsError(f"{what} can't be read: {path} isn't UTF-8 text") from None


def _without_empty(given: dict[str, Given]) -> dict[str, Given]:
    return {name: each for name, each in given.items() if each.value not in (None, (), []) and str(each.value).strip()}
