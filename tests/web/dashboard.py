"""The web app on a real Redis whose workers are played by hand."""

import json
import re
from html import unescape
from html.parser import HTMLParser
from pathlib import Path

from starlette.testclient import TestClient

import rerail.web
from rerail.info import Reason
from rerail.settings import Settings
from rerail.store.endings import kind_of
from rerail.web import create_app
from tests.store.rig import FAILED

TOKEN = "a-token-for-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
OFFERS_HTTP2 = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}  # as curl --http2 does
PAGES = ("/", "/failures", "/jobs", "/pools", "/schedules", "/circuits")
SPEC = json.loads(Path(rerail.web.__file__).with_name("openapi.json").read_text())


def web_app(url, read_only=False, **settings):
    return create_app(Settings(**{"redis_url": url, "web_token": TOKEN} | settings), read_only=read_only)


def logged_in(app, prefix=""):
    client = TestClient(app)
    assert client.post(f"{prefix}/login", data={"token": TOKEN}, follow_redirects=False).status_code == 303
    return client


def fail(rig, task, count=1, error="OSError: down", dead=True):
    """The ids of jobs that have failed once, in that order."""
    worker = rig.worker()
    report = FAILED | {"error": error, "kind": kind_of(error), "traceback": f"Traceback\n{error}"}
    report |= {"dead": Reason.PERMANENT} if dead else {"delay": 3600}
    ids = []
    for number in range(count):
        task.enqueue(number)
        ids += worker.work(report)
    return ids


def text_of(response):
    main = response.text.partition("<body>")[2]
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", main)).split())


class Tags(HTMLParser):
    """A page's elements, each as its attributes with its tag."""

    def __init__(self, response):
        super().__init__()
        self.response, self.all = response, []
        self.feed(response.text)

    def handle_starttag(self, tag, attrs):
        self.all.append({"tag": tag, **dict(attrs)})

    def addresses(self, containing=""):
        found = [each[name] for each in self.all for name in ("href", "src", "action") if name in each]
        return [self.response.url.join(address) for address in found if containing in address]

    def form(self, action):
        """The address and the hidden fields of the first form that goes there."""
        start = next(at for at, each in enumerate(self.all) if each.get("action", "").endswith(f"/{action}"))
        end = next(at for at, each in enumerate(self.all) if at > start and each["tag"] == "button")
        fields = {each["name"]: each["value"] for each in self.all[start:end] if each.get("type") == "hidden"}
        return self.response.url.join(self.all[start]["action"]), fields


def submit(client, page, action, **more):
    address, fields = Tags(page).form(action)
    return client.post(address, data=fields | more)


def follow(client, page, containing):
    return client.get(Tags(page).addresses(containing)[0])


_TYPES = {"object": dict, "array": list, "string": str, "boolean": bool, "null": type(None)}
_TYPES |= {"integer": int, "number": int | float}


def resolved(node):
    if "$ref" not in node:
        return node
    _, _, kind, name = node["$ref"].split("/")
    return SPEC["components"][kind][name]


def fits(value, schema):
    """Stricter than JSON Schema: an object with `properties` may have no others."""
    schema = resolved(schema)
    if "anyOf" in schema:
        return any(fits(value, each) for each in schema["anyOf"])
    types = schema.get("type", list(_TYPES))
    if not any(isinstance(value, _TYPES[name]) for name in ([types] if isinstance(types, str) else types)):
        return False
    if "properties" in schema:
        known = schema["properties"]
        return {*schema.get("required", ())} <= value.keys() <= known.keys() and all(
            fits(item, known[name]) for name, item in value.items()
        )
    if "items" in schema:
        return all(fits(item, schema["items"]) for item in value)
    return value in schema.get("enum", [value])


def check_against_description(response):
    """Every answer that a test gets from an API route has to be one that openapi.json describes."""
    path, method = response.url.path.removeprefix("/api/v1"), response.request.method.lower()
    for pattern, operations in SPEC["paths"].items():
        if method in operations and re.fullmatch(re.sub(r"{\w+}", "[^/]+", pattern), path):
            described = resolved(operations[method]["responses"][str(response.status_code)])
            if response.read() or "content" in described:
                assert fits(response.json(), described["content"]["application/json"]["schema"]), response.text
            return
