"""Every setting, defined once: flags, variables, TOML keys and help texts are all made from `Settings`."""

# ruff: noqa: RUF009

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, NamedTuple

from rerail import parsers, sources
from rerail.errors import SettingsError
from rerail.host import usable_cpus, working_directory
from rerail.names import check_namespace
from rerail.parsers import FOREVER, OFF, choice, duration, or_none, size, whole
from rerail.store.url import parse_url

DEFAULT = "the default"


class Setting(NamedTuple):
    parse: Callable[[object], object]
    default: str
    """As a user would write it. Empty if there is none, or if it depends on the machine."""
    help: str


def _setting(
    parse: Callable[[object], object],
    default: str,
    help: str,
    *,
    otherwise: Callable[[], object] = lambda: None,
    secret: bool = False,
) -> Any:
    return field(
        default_factory=(lambda: parse(default)) if default else otherwise,
        repr=not secret,
        metadata={"setting": Setting(parse, default, help)},
    )


def _url(value: object) -> str:
    url = parsers.text(value)
    parse_url(url)
    return url


def _namespace(value: object) -> str:
    return check_namespace(parsers.text(value))


# fmt: off
@dataclass(frozen=True, kw_only=True)
class Settings:
    app: str | None = _setting(
        parsers.text, "", "The app, as module:attribute.")
    directory: str = _setting(
        parsers.text, "", "Where the app is imported from. By default, the working directory.",
        otherwise=working_directory)
    redis_url: str = _setting(
        _url, "redis://127.0.0.1:6379/0", "Where Redis is.", secret=True)
    redis_password: str | None = _setting(
        parsers.secret, "", "The Redis password.", secret=True)
    redis_password_file: str | None = _setting(
        parsers.text, "", "A file that holds the Redis password.")
    namespace: str = _setting(
        _namespace, "rerail", "The prefix of every key, to keep apps apart in one Redis.")
    wait_for_replica: bool = _setting(
        parsers.boolean, "true", "With Sentinel or Cluster, wait until a replica has each new job.")
    workers: int = _setting(
        whole(1, 1024), "", "Worker processes. By default, the CPUs that the pool may use.", otherwise=usable_cpus)
    concurrency: int = _setting(
        whole(1, 10_000), "1", "Jobs at once in a worker.")
    queues: tuple[str, ...] = _setting(
        parsers.queue_names, "", "The queues to serve. By default, all that the app declares.", otherwise=tuple)
    queue_order: Literal["fair", "strict"] = _setting(
        choice("fair", "strict"), "fair", "fair takes from each queue in turn; strict prefers them as listed.")
    lease_timeout: float = _setting(
        duration(1), "15s", "How long a host may go without a heartbeat before its jobs are reclaimed.")
    shutdown_timeout: float = _setting(
        duration(), "25s", "How long running jobs get to finish after TERM.")
    max_memory: int | None = _setting(
        or_none(size(2**20), OFF), "off", "Replace a worker between jobs once it uses this much memory.")
    max_jobs: int | None = _setting(
        or_none(whole(1, 10**12), OFF), "off", "Replace a worker after about this many jobs.")
    metrics: tuple[str, int] | None = _setting(
        or_none(parsers.address, tuple(word for word in OFF if word != "0")), "127.0.0.1:9747",
        "Where to serve /metrics, /livez and /healthz, or off.")
    log_level: str = _setting(
        choice("debug", "info", "warning", "error", "critical", warn="warning"), "info",
        "debug, info, warning, error or critical.")
    log_format: Literal["console", "json"] | None = _setting(
        choice("console", "json"), "", "console or json. By default, console on a terminal.")
    keep_finished: float | None = _setting(
        or_none(duration(), FOREVER), "1h", "How long succeeded and cancelled jobs are kept, or forever.")
    keep_finished_memory: int | None = _setting(
        size(2**10), "", "The most that those jobs may take up in a queue. By default 128MB, less in a small Redis.")
    keep_dead: float | None = _setting(
        or_none(duration(0.001), FOREVER), "forever", "How long dead letters are kept, or forever.")
    max_payload: int = _setting(
        size(64, 2**29), "4MB", "The most that a job's encoded arguments, or its result, may take up.")
    web_token: str | None = _setting(
        parsers.token, "", "The token for the dashboard and HTTP API. By default, made up and printed at start.",
        secret=True)
    # fmt: on

    sources: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)

    def source(self, name: str) -> str:
        """Where a setting's value came from, in words that fit after "from"."""
        return self.sources.get(name, DEFAULT)

    def with_app(self, redis_url: str | None, namespace: str | None) -> "Settings":
        """These settings with what was passed to `App(...)`, which may replace a default but nothing that was set."""
        merged = self._overlaid(redis_url, namespace)
        for name, ours, apps in (
            ("redis_url", parse_url(self.redis_url), parse_url(merged.redis_url)),
            ("namespace", self.namespace, merged.namespace),
        ):
            if name in self.sources and ours != apps:
                raise SettingsError(
                    f"{name} is {ours} from {self.source(name)}, but {apps} from {merged.source(name)}"
                    f"{', with another login or other options' if str(ours) == str(apps) else ''}. "
                    "Producers and workers would miss each other: remove one of the two, or make them the same."
                )
        return merged

    def check_for_pool(self) -> None:
        """Refuse what only a pool can't run with. Producers read the same file, but not the pool's flags."""
        if self.app is None:
            raise SettingsError(
                "No app is set. Name it as module:attribute on the command line, in RERAIL_APP, or as app in the "
                "settings file."
            )
        if not os.path.isdir(self.directory):
            raise SettingsError(f"directory (from {self.source('directory')}): {self.directory} isn't a directory")
        if self.queue_order == "strict" and not self.queues:
            raise SettingsError(
                f"queue_order (from {self.source('queue_order')}) is strict, but queues isn't set. "
                "List the queues, the most urgent first."
            )

    def _overlaid(self, redis_url: str | None, namespace: str | None) -> "Settings":
        given = {"redis_url": redis_url, "namespace": namespace}
        values = {name: _parse(name, sources.Given(value, "App(...)")) for name, value in given.items() if value}
        return replace(self, **values, sources={**self.sources, **dict.fromkeys(values, "App(...)")})


SETTINGS: dict[str, Setting] = {each.name: each.metadata["setting"] for each in fields(Settings) if each.metadata}
SECRETS = {each.name for each in fields(Settings) if each.metadata and not each.repr}
_adopted: Settings | None = None


def load_settings(flags: Mapping[str, object] = {}, config: str | None = None) -> Settings:
    """Flags, then the environment, then the settings file, then the defaults."""
    given = sources.from_file(config, SETTINGS) | sources.from_environment(SETTINGS) | sources.from_flags(flags)
    values = {name: _parse(name, each) for name, each in given.items()}
    for name in values.keys() & {"directory", "redis_password_file"}:
        values[name] = sources.absolute(values[name], given[name].base)
    origins = {name: each.source for name, each in given.items()}
    if "redis_password_file" in values:
        _read_password(values, origins)
    return Settings(**values, sources=origins)


def adopt(settings: Settings) -> None:
    """Make every `App` in this process use these settings, so that it sees a command's flags too."""
    global _adopted
    _adopted = settings


def settings_for_app(redis_url: str | None, namespace: str | None) -> Settings:
    return (_adopted or load_settings())._overlaid(redis_url, namespace)


def _parse(name: str, given: sources.Given) -> Any:
    try:
        return SETTINGS[name].parse(given.value)
    except (ValueError, SettingsError) as error:
        raise SettingsError(f"{name} (from {given.source}): {error}") from None


def _read_password(values: dict[str, Any], origins: dict[str, str]) -> None:
    origin = origins["redis_password_file"]
    path, what = values["redis_password_file"], f"redis_password_file (from {origin})"
    # Editors and systemd's credentials add line breaks, which are no part of the password. Spaces may be.
    lines = [line for line in sources.read(path, what).split("\n") if line.strip()]
    if not lines:
        return
    password, *more = lines
    if more or "\0" in password:
        raise SettingsError(f"{what}: {path} must hold only the password, as one line of UTF-8 text")
    if values.setdefault("redis_password", password) != password:
        raise SettingsError(
            f"redis_password (from {origins['redis_password']}) and redis_password_file (from {origin}) give "
            "different passwords. Remove one of them."
        )
    origins.setdefault("redis_password", path)
