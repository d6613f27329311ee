"""The way from a command's flags to Redis."""

import sys
from contextlib import redirect_stdout

from rerail.admin import Admin
from rerail.app import App
from rerail.cli.options import current_settings, given_flags
from rerail.loading import load_app
from rerail.settings import Settings


def import_app(settings: Settings) -> App:
    """The user's app, whose `settings` are the ones that a pool would run it with."""
    with redirect_stdout(sys.stderr):  # what it prints mustn't end up in JSON output
        app = load_app(settings)
    manifest = app.manifest()
    app.settings = settings.with_app(manifest.redis_url, manifest.namespace)
    return app


def operator_settings() -> Settings:
    """Only `--app` imports the app: operators' commands have to be quick, and to work while its code is broken."""
    settings = current_settings()
    return import_app(settings).settings if "app" in given_flags() else settings


def connect() -> Admin:
    return Admin.connect(operator_settings())
