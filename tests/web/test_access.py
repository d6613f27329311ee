import asyncio
import re
import time

import pytest
from fastapi import FastAPI
from starlette.testclient import TestClient

from rerail.errors import SettingsError
from rerail.store.link import Link
from rerail.web import access
from tests.web.dashboard import BEARER, PAGES, TOKEN, Tags, fail, follow, logged_in, submit, text_of, web_app


def calls(site, *methods):
    """Every route but the login's and the files'."""
    return [
        (method, re.sub(r"{\w+}", "default", route.path_format))
        for route in site.routes
        if not route.path.startswith(("/login", "/static/"))
        for method in route.methods
        if method in methods or not methods
    ]


def test_app_without_a_token_is_refused(url):
    with pytest.raises(SettingsError, match="RERAIL_WEB_TOKEN"):
        web_app(url, web_token=None)


@pytest.mark.parametrize(
    "header", [b"", b"Bearer", b"Bearer wrong", b"Bearer \xe9", TOKEN.encode(), f"Basic {TOKEN}".encode()]
)
def test_every_route_needs_the_token(site, header):
    stranger = TestClient(site, follow_redirects=False, headers={"Authorization": header})
    for method, path in calls(site):
        response = stranger.request(method, path, params={"token": TOKEN})
        if path.startswith("/api/"):
            assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
        else:
            assert (response.status_code, response.url.join(response.headers["location"]).path) == (303, "/login")


def test_login_leads_back_to_the_page_that_was_asked_for(site):
    client = TestClient(site)
    refused = submit(client, client.get("/jobs?state=dead"), "login", token="wrong")
    assert (refused.status_code, list(client.cookies)) == (401, [])
    assert submit(client, refused, "login", token=TOKEN).url == "http://testserver/jobs?state=dead"


@pytest.mark.parametrize("back", ["//other.example", "https://other.example", "/\\other.example", "\r\nX-Set: 1"])
def test_login_never_leads_to_another_site(site, back):
    response = TestClient(site).post("/login", data={"token": TOKEN, "back": back}, follow_redirects=False)
    assert re.fullmatch(r"\./[^\s\\]+", response.headers["location"])


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_cookie_is_not_the_token_and_is_hidden_from_scripts(site, scheme):
    response = TestClient(site, f"{scheme}://testserver").post("/login", data={"token": TOKEN}, follow_redirects=False)
    cookie = response.headers["set-cookie"]
    assert ("HttpOnly" in cookie, "Secure" in cookie, TOKEN in cookie) == (True, scheme == "https", False)


def test_login_ends_with_logout_a_new_token_time_or_tampering(site, url, person, monkeypatch):
    [(name, value)] = person.cookies.items()

    def page_for(app, cookie):
        return TestClient(app, cookies={name: cookie}).get("/pools").url.path

    assert page_for(site, value) == "/pools"
    assert page_for(web_app(url, web_token="another"), value) == "/login"
    assert {page_for(site, cookie) for cookie in (f"9{value}", "", ".", TOKEN)} == {"/login"}
    submit(person, person.get("/"), "logout")
    assert person.get("/pools").url.path == "/login"
    later = time.time() + access.LOGIN_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert page_for(site, value) == "/login"


def test_login_does_not_open_the_api(site, person):
    assert {person.request(*call).status_code for call in calls(site) if call[1].startswith("/api/")} == {401}


def test_form_needs_the_key_of_this_login(site, rig, person):
    rig.task()
    address, fields = Tags(person.get("/")).form("pause")
    for _, path in (call for call in calls(site, "POST") if not call[1].startswith("/api/")):
        assert person.post(path, data=fields | {"form_key": ""}).status_code == 403
    assert logged_in(site).post(address, data=fields).status_code == 403
    assert not rig.describe().paused


@pytest.mark.parametrize("origin", ["cross-site", "same-site"])
def test_form_from_another_origin_is_refused_even_with_the_key(rig, person, origin):
    rig.task()
    address, fields = Tags(person.get("/")).form("pause")
    assert person.post(address, data=fields, headers={"Sec-Fetch-Site": origin}).status_code == 403
    assert not rig.describe().paused


def test_get_changes_nothing(site, rig, person):
    [id] = fail(rig, rig.task())
    _, fields = Tags(person.get("/")).form("pause")
    for path in {path for _, path in calls(site)}:
        query = fields | {"action": "delete", "id": id}
        person.get(path.replace("jobs/default", f"jobs/{id}"), params=query, headers=BEARER)
    assert (rig.counts(), rig.describe().paused) == ({"dead": 1}, False)


def test_large_login_form_is_a_413(site):
    assert TestClient(site).post("/login", data={"token": "x" * 100_000}).status_code == 413


def test_read_only_refuses_every_change_and_shows_no_buttons(url, rig):
    [id] = fail(rig, rig.task())
    site = web_app(url, read_only=True)
    person = logged_in(site)
    _, fields = Tags(person.get("/")).form("logout")
    for method, path in calls(site, "POST", "DELETE"):
        if path != "/logout":
            assert person.request(method, path, data=fields, headers=BEARER).status_code == 403
    for page in (*PAGES, "/jobs?state=dead", f"/jobs/{id}"):
        tags = Tags(person.get(page))
        assert [each["action"].strip("./") for each in tags.all if each.get("method") == "post"] == ["logout"]
        assert not tags.addresses("confirm")
    assert submit(person, person.get("/"), "logout").url.path == "/login"


@pytest.mark.parametrize("path", [*PAGES, "/login", "/nothing", "/api/v1/queues", "/static/live.js"])
def test_every_answer_has_the_strict_policy_and_no_cors(person, path):
    headers = person.get(path, headers={"Origin": "https://other.example"}).headers
    assert headers["content-security-policy"].startswith("default-src 'none'")
    assert "unsafe" not in headers["content-security-policy"]
    assert (headers["x-content-type-options"], headers.get("access-control-allow-origin")) == ("nosniff", None)
    assert headers["cache-control"] == ("no-cache" if "static" in path else "no-store")


def test_unexpected_error_has_the_policy_and_tells_nothing(site, monkeypatch):
    monkeypatch.setattr(site.state.site.admin, "pools", lambda: {}["a secret"])
    response = TestClient(site, headers=BEARER, raise_server_exceptions=False).get("/pools")
    assert (response.status_code, "a secret" in response.text) == (500, False)
    assert response.headers["content-security-policy"].startswith("default-src 'none'")


@pytest.mark.parametrize("path", ["/static/%2e%2e/app.py", "/static/%00", "/static/" + "a" * 300, "/app.py"], ids=len)
def test_only_the_static_files_are_served(site, path):
    assert TestClient(site).get(path).status_code == 404


def test_everything_stays_under_the_prefix_when_mounted(site, rig):
    [id] = fail(rig, rig.task())
    host = FastAPI()
    host.mount("/ops/rerail", site)
    client = TestClient(host)
    assert submit(client, client.get(f"/ops/rerail/jobs/{id}"), "login", token=TOKEN).url.path.endswith(id)
    assert [cookie.path for cookie in client.cookies.jar] == ["/ops/rerail"]
    for page in (*PAGES, f"/jobs/{id}", "/no/such/page"):
        for address in Tags(client.get(f"/ops/rerail{page}")).addresses():
            assert str(address).startswith("http://testserver/ops/rerail/")
    done = submit(client, follow(client, client.get("/ops/rerail/failures"), "action=retry"), "change")
    assert (done.url.path, "Retried 1 job." in text_of(done)) == ("/ops/rerail/failures", True)
    assert client.get("/ops/rerail/static/base.css").status_code == 200
    assert set(client.get("/ops/rerail/api/v1/jobs/none", headers=BEARER).json()) == {"error", "field"}


def test_redis_is_never_waited_for_on_the_event_loop(site, rig, person, monkeypatch):
    [id] = fail(rig, rig.task())
    on_loop, run = [], Link.run

    def watched(link, op):
        on_loop.append(asyncio._get_running_loop() is not None)
        return run(link, op)

    monkeypatch.setattr(Link, "run", watched)
    client = TestClient(web_app(rig.app.settings.redis_url), headers=BEARER)
    for method, path in [("POST", "/api/v1/jobs"), *calls(site)]:  # the second enqueue takes a shorter way
        client.request(method, path.replace("jobs/default", f"jobs/{id}"), json={"task": "work"})
    assert set(on_loop) == {False}
