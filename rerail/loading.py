"""Importing the user's app."""

import importlib
import os
import re
import sys
import traceback
from typing import TYPE_CHECKING

from rerail.app import App
from rerail.errors import SettingsError, suggest
from rerail.settings import Settings, adopt

if TYPE_CHECKING:
    from rerail.manifest import Manifest

# Up to the line's last @, since a password may hold any character unescaped.
_CREDENTIALS = re.compile(r"(?<=://).*(?=@)|(?<=password=)\S+")


def load_app(settings: Settings) -> App:
    """Import `module:attribute` from `directory`, where the attribute is the app or a function that returns it."""
    module, _, attribute = (settings.app or "").partition(":")
    if module.endswith(".py") or "/" in module:
        meant = module.removesuffix(".py").removeprefix("./").replace("/", ".")
        raise SettingsError(f"app takes a module, not a file: write {meant}:{attribute or 'app'}")
    adopt(settings)
    directory = os.path.realpath(settings.directory)
    if sys.path[:1] != [directory]:
        sys.path.insert(0, directory)
    try:
        app = _find(module, attribute.removesuffix("()") or "app")
        for name in app.include:
            importlib.import_module(name)
    except SettingsError:
        raise
    except (Exception, SystemExit) as error:
        shown = masked_traceback(error)
        raise SettingsError(f"The app {settings.app} can't be imported from {directory}.\n{shown}") from None
    return app


def manifest_for_pool(app: App, settings: Settings) -> "Manifest":
    """Refuses an app without tasks, which only producers and operators have a use for."""
    manifest = app.manifest()
    if not manifest.tasks:
        raise SettingsError(f"The app {settings.app} has no tasks. List their modules in App(include=[...]).")
    return manifest


def masked_traceback(error: BaseException) -> str:
    """Without the frames of the import itself. The lines of an app's set-up often hold a URL with a password."""
    shown = traceback.TracebackException.from_exception(error)
    importers = (__file__, importlib.__file__, "<frozen importlib")
    shown.stack[:] = [frame for frame in shown.stack if not frame.filename.startswith(importers)]
    return _CREDENTIALS.sub("***", "".join(shown.format()).rstrip())


def _find(module: str, attribute: str) -> App:
    found: object = importlib.import_module(module)
    for name in attribute.split("."):
        if not hasattr(found, name):
            raise SettingsError(f"Module {module} has no {attribute!r}.{suggest(name, dir(found))}")
        found = getattr(found, name)
    if not isinstance(found, App) and callable(found):
        found = found()
    if not isinstance(found, App):
        raise SettingsError(f"{module}:{attribute} gives {type(found).__name__}, not a rerail.App")
    return found
