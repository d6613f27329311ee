"""Redis URLs, read strictly.

An unescaped `#`, `/` or `?` in a password turns pieces of it into a host, a port, a path or an option. So a URL
that could be read in two ways is refused, and no message quotes any part of it.
"""

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple
from urllib.parse import unquote

from rerail.errors import SettingsError

Kind = Literal["standalone", "unix", "sentinel", "cluster"]

SCHEMES: dict[str, Kind] = {
    "redis": "standalone",
    "rediss": "standalone",
    "unix": "unix",
    "redis+sentinel": "sentinel",
    "rediss+sentinel": "sentinel",
    "redis+cluster": "cluster",
    "rediss+cluster": "cluster",
}
LOGIN_OPTIONS = ("username", "password")
SENTINEL_OPTIONS = ("sentinel_username", "sentinel_password")
TLS_OPTIONS = (
    "ssl_ca_certs",
    "ssl_ca_path",
    "ssl_certfile",
    "ssl_keyfile",
    "ssl_password",
    "ssl_cert_reqs",
    "ssl_check_hostname",
)
SWITCH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
ESCAPE = "In a user name or password, write # as %23, / as %2F, ? as %3F, & as %26, @ as %40 and % as %25"

URL = re.compile(r"(?P<scheme>[^:]*)://(?:(?P<login>[^/?]*)@)?(?P<hosts>[^/?]*)(?P<path>[^?]*)(?:\?(?P<query>.*))?")
HOST = re.compile(r"(?:\[(?P<v6>[0-9a-fA-F:.]+)\]|(?P<name>(?:[\w-]{1,63}\.)*[\w-]{0,63}))(?::(?P<port>[0-9]{1,5}))?")


class Node(NamedTuple):
    host: str
    """Or the path of a unix socket, whose port is 0."""
    port: int

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else self.host


@dataclass(frozen=True)
class Login:
    username: str | None = None
    password: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class RedisAddress:
    scheme: str
    nodes: tuple[Node, ...]
    """The server, the Sentinels, or some nodes of the Cluster."""
    db: int
    service: str
    login: Login
    sentinel_login: Login
    tls: dict[str, str | bool] | None = field(repr=False, hash=False)
    """Arguments for redis-py's SSLConnection."""

    @property
    def kind(self) -> Kind:
        return SCHEMES[self.scheme]

    def __str__(self) -> str:
        """The address without its logins and options."""
        tail = {
            "standalone": f"/{self.db}",
            "unix": f"?db={self.db}" if self.db else "",
            "sentinel": f"/{self.service}/{self.db}",
            "cluster": "",
        }[self.kind]
        return f"{self.scheme}://{','.join(map(str, self.nodes))}{tail}"


def parse_url(url: str) -> RedisAddress:
    url = url.strip()
    if not url.isprintable():
        raise _bad("has a line break or another control character in it")
    parts = URL.fullmatch(url)
    if parts is None or (scheme := parts["scheme"].lower()) not in SCHEMES:
        raise _bad(f"must start with one of {', '.join(f'{scheme}://' for scheme in SCHEMES)}")
    if "#" in url or "@" in url[parts.start("hosts") :]:
        raise _bad(f"has a # or an @ out of place. {ESCAPE}")
    kind, encrypted = SCHEMES[scheme], scheme.startswith("rediss")
    known = ("db", *LOGIN_OPTIONS, *SENTINEL_OPTIONS * (kind == "sentinel"), *TLS_OPTIONS * encrypted)
    options = _options(parts["query"] or "", known)
    username, _, password = (parts["login"] or "").partition(":")
    _add(options, "username", username)
    _add(options, "password", password)
    nodes, service, db = _place(kind, parts["hosts"], parts["path"])
    _add(options, "db", db)
    return RedisAddress(
        scheme=scheme,
        nodes=nodes,
        db=_database(kind, options.get("db", "0")),
        service=service,
        login=Login(*map(options.get, LOGIN_OPTIONS)),
        sentinel_login=Login(*map(options.get, SENTINEL_OPTIONS)),
        tls=_tls(options) if encrypted else None,
    )


def redact(url: str) -> str:
    """What may be shown of a URL, even of one that is refused."""
    try:
        return str(parse_url(url))
    except SettingsError:
        return "(an invalid URL)"


def _bad(why: str) -> SettingsError:
    return SettingsError(f"The Redis URL {why}.")


def _unescape(text: str) -> str:
    try:
        return unquote(text, errors="strict")
    except UnicodeDecodeError:
        pass  # Raised outside the handler, as this error holds the text.
    raise _bad(f"has a % escape that isn't UTF-8. {ESCAPE}")


def _add(options: dict[str, str], name: str, escaped: str) -> None:
    if escaped and options.setdefault(name, _unescape(escaped)) != _unescape(escaped):
        raise _bad(f"gives {name} twice, with different values")


def _options(query: str, known: tuple[str, ...]) -> dict[str, str]:
    options: dict[str, str] = {}
    for pair in filter(None, query.split("&")):
        name, equals, value = pair.partition("=")
        if name not in known or not equals:
            raise _bad(f"has an unknown option. With its scheme, the options are {', '.join(known)}. {ESCAPE}")
        _add(options, name, value)
    return options


def _place(kind: Kind, hosts: str, path: str) -> tuple[tuple[Node, ...], str, str]:
    """The nodes, the Sentinel service and the database."""
    if kind == "unix":
        if hosts or not path.strip("/") or not _unescape(path).isprintable():
            raise _bad("must give the socket's whole path, as in unix:///run/redis/redis.sock")
        return (Node(_unescape(path), 0),), "", ""
    nodes = tuple(_node(host.strip(), 26379 if kind == "sentinel" else 6379) for host in hosts.split(","))
    if kind == "standalone" and len(nodes) > 1:
        raise _bad("has several hosts, which needs redis+sentinel:// or redis+cluster://")
    if kind != "sentinel":
        return nodes, "", path.strip("/")
    service, _, db = path.strip("/").partition("/")
    if not service or not _unescape(service).isprintable():
        raise _bad("must name the Sentinels' service, as in redis+sentinel://host:26379/mymaster/0")
    return nodes, _unescape(service), db


def _node(text: str, default_port: int) -> Node:
    match = HOST.fullmatch(text)
    if not match or not (host := match["v6"] or match["name"]):
        raise _bad(f"has a missing or malformed host or port. {ESCAPE}")
    port = int(match["port"] or default_port)
    if not 0 < port < 65536:
        raise _bad("has a port that isn't between 1 and 65535")
    return Node(host, port)


def _database(kind: Kind, text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise _bad("has a database that isn't a number, as in redis://host:6379/0")
    if kind == "cluster" and int(text):
        raise _bad("names a database, but a Cluster has only database 0")
    return int(text)


def _tls(options: dict[str, str]) -> dict[str, str | bool]:
    required = options.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
    if required not in ("required", "none"):
        raise _bad("must give ssl_cert_reqs as required or none")
    check_hostname = SWITCH.get(options.get("ssl_check_hostname", "true").lower())
    if check_hostname is None:
        raise _bad("must give ssl_check_hostname as true or false")
    if "ssl_keyfile" in options and "ssl_certfile" not in options:
        raise _bad("gives ssl_keyfile without ssl_certfile")
    given = {name: options[name] for name in TLS_OPTIONS if name in options}
    return {**given, "ssl_cert_reqs": required, "ssl_check_hostname": check_hostname and required == "required"}
