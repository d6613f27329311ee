"""The dashboard and the HTTP API. Needs the `web` extra."""

from rerail.web.app import create_app

__all__ = ["create_app"]
