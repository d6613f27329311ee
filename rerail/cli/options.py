"""The flags that commands share, and the settings that they add up to."""

import json
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import click

from rerail.errors import suggest
from rerail.settings import SECRETS, SETTINGS, Settings, load_settings
from rerail.sources import flag
from rerail.views import plain

F = TypeVar("F", bound=Callable[..., Any])

CONNECTION = ("redis_url", "redis_password", "redis_password_file", "namespace")
OPERATOR = (*CONNECTION, "app", "directory")
POOL = tuple(name for name in SETTINGS if name != "web_token")
_OTHER_SPELLINGS = {"workers": ("-w",), "queues": ("-q", "--queue")}

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")


def echo_json(value: object, indent: int | None = 2) -> None:
    click.echo(json.dumps(plain(value), indent=indent))


class Commands(click.Group):
    """A group that answers a misspelt command with the nearest one."""

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in (known := self.list_commands(ctx)) and not ctx.resilient_parsing:
            ctx.fail(f"There is no command {args[0]!r}.{suggest(args[0], known)}")
        return super().resolve_command(ctx, args)


class Parsed(click.ParamType):
    """A flag read by one of `rerail.parsers`."""

    def __init__(self, name: str, parse: Callable[[Any], object]) -> None:
        self.name = name
        self.parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> object:
        try:
            return self.parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


def given_flags() -> dict[str, Any]:
    """The settings on the command line, from before or after the subcommand's name, with the file under "config"."""
    flags: dict[str, Any] = click.get_current_context().meta.setdefault("rerail.flags", {})
    return flags


def _remember(ctx: click.Context, param: click.Parameter, value: object) -> None:
    if value:
        given_flags()[str(param.name).removesuffix("_argument")] = value
        if param.name in SECRETS:
            from setproctitle import setproctitle

            setproctitle(ctx.command_path)  # or `ps` would show it for as long as the command runs


app_argument = click.argument("app_argument", metavar="[APP]", required=False, expose_value=False, callback=_remember)


def setting_options(names: Iterable[str]) -> Callable[[F], F]:
    """A flag for each named setting. Values stay text here, so that a bad one fails as it would in the file."""

    def option(*spellings: str, **details: Any) -> Callable[[F], F]:
        return click.option(*spellings, expose_value=False, callback=_remember, **details)

    def decorate(command: F) -> F:
        for name in reversed(list(names)):
            setting = SETTINGS[name]
            text = f"{setting.help}  [default: {setting.default}]" if setting.default else setting.help
            spellings = (*_OTHER_SPELLINGS.get(name, ()), flag(name), name)
            command = option(*spellings, multiple=name == "queues", metavar="VALUE", help=text)(command)
        return option("-c", "--config", metavar="FILE", help="The settings file.  [default: ./rerail.toml]")(command)

    return decorate


def current_settings() -> Settings:
    flags = dict(given_flags())
    config = flags.pop("config", None)
    return load_settings(flags, config)


def pool_settings() -> Settings:
    settings = current_settings()
    settings.check_for_pool()
    return settings
