"""Who gets in: programs that send the token, and browsers that have logged in with it."""

import hmac
import secrets
import time

from starlette.requests import Request

LOGIN_SECONDS = 14 * 86400


class Token:
    """Logins are signed, not stored, so they hold for every process that has this token, and end when it changes."""

    def __init__(self, token: str) -> None:
        self._token = token

    def matches(self, given: str) -> bool:
        return same(given.strip(), self._token)

    def is_borne_by(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self.matches(given)

    def new_login(self) -> str:
        """A cookie's value. It isn't the token, since browsers send cookies to every port of a host."""
        claim = f"{int(time.time()) + LOGIN_SECONDS}-{secrets.token_hex(8)}"
        return f"{claim}.{self._sign('login', claim)}"

    def form_key(self, request: Request) -> str | None:
        """What this login's forms carry, to show that they come from our pages. None if there is no login."""
        claim, _, signature = request.cookies.get(cookie_name(request), "").partition(".")
        if same(signature, self._sign("login", claim)) and int(claim.partition("-")[0]) > time.time():
            return self._sign("form", claim)
        return None

    def _sign(self, purpose: str, claim: str) -> str:
        return hmac.new(self._token.encode(), f"{purpose} {claim}".encode(), "sha256").hexdigest()


def same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())


def cookie_name(request: Request) -> str:
    """With the port, or two dashboards on one host would log each other out."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"rerail_login_{port}" if port.isascii() and port.isdigit() else "rerail_login"


def is_from_another_site(request: Request) -> bool:
    return request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
