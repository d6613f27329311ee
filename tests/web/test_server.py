"""`rerail web` as a process, with a real pool where one is needed."""

import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.support.waiting import wait_for
from tests.web.dashboard import BEARER, OFFERS_HTTP2, TOKEN, check_against_description

MANUAL = (Path(__file__).parents[2] / "docs" / "web.md").read_text()


def client_of(web, headers=BEARER):
    return httpx.Client(base_url=web.url, headers=headers, trust_env=False, timeout=30)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_made_up_token_is_printed_once_never_logged_and_a_stop_is_clean(start_web, stop):
    web = start_web(web_token=None, log_level="debug")
    token = web.printed_token
    with client_of(web, {"Authorization": f"Bearer {token}"}) as client:
        assert client.get("/api/v1/queues").status_code == 200
        assert client.get("/api/v1/queues", headers=BEARER, params={"token": token}).status_code == 401
        assert client.post("/login", data={"token": token}).status_code == 303
    web.send_signal(stop)
    assert (web.stdout.read(), token in web.stderr.read(), web.wait()) == ("", False, 0)
    assert len(token) >= 32


def test_stop_right_after_the_address_is_printed_is_clean(start_web):
    web = start_web()
    web.terminate()
    assert (web.stderr.read(), web.wait()) == ("", 0)


def test_configured_token_is_not_printed_and_read_only_is_heeded(start_web):
    web = start_web("--read-only")
    assert TOKEN not in web.printed_token
    assert client_of(web).post("/api/v1/jobs", json={"task": "a"}).status_code == 403


def test_on_loopback_only_local_names_are_answered(start_web):
    client = client_of(start_web())
    names = {"localhost:1": 200, "127.0.0.1": 200, "[::1]:1": 200, "other.example": 421, "localhost.example:1": 421}
    assert {name: client.get("/", headers={"Host": name}).status_code for name in names} == names


def test_taken_port_is_reported_plainly(start_web, project):
    second = project.cli("web", "--listen", start_web().url.removeprefix("http://"))
    assert (second.returncode, second.stdout) == (1, "")
    assert re.fullmatch(r"Error: Can't listen on 127\S+ Address already in use\. .*--listen\.\n", second.stderr)


@pytest.mark.parametrize(
    "start",
    [b"Content-Length: 9000000000\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\n20000\r\n" + b"[" * 0x20000],
    ids=["declared", "chunked"],
)
def test_large_body_is_refused_before_it_has_been_sent(start_web, start):
    url = httpx.URL(start_web(max_payload="1KB").url)
    with socket.create_connection((url.host, url.port), timeout=30) as connection:
        head = f"POST /api/v1/jobs HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
        connection.sendall(head.encode() + start)
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


def test_headers_without_end_are_refused(start_web):
    url = httpx.URL(start_web().url)
    with socket.create_connection((url.host, url.port), timeout=30) as connection:
        connection.sendall(b"GET /login HTTP/1.1\r\nHost: localhost\r\nCookie: ".ljust(16 * 1024 + 1, b"a"))
        assert connection.recv(4096).startswith(b"HTTP/1.1 400")


def test_body_is_read_from_a_client_that_offers_http2(start_web):
    client = client_of(start_web(), BEARER | OFFERS_HTTP2)
    for task in ("first", "on the same connection"):
        assert client.post("/api/v1/queues/mail/pause", json={"task": task}).json()["task"] == task


def test_job_posted_as_in_the_manual_is_run_by_a_pool_that_the_api_describes(start_web, project):
    project.write("""
        @app.task(name="shop.send", queue="mail")
        def send(to, *, subject):
            hold("go")
            return f"{subject} to {to}"

        app.schedule(send, "0 9 29 2 *", args=["b"], kwargs={"subject": "Leap"})
    """)
    web = start_web()
    project.start()
    command = re.search(r"```sh\n(curl .*?)```", MANUAL, re.DOTALL)[1].replace("http://127.0.0.1:9748", web.url)
    env = {"PATH": os.environ["PATH"], "RERAIL_WEB_TOKEN": TOKEN}
    printed = subprocess.run(["sh", "-c", command.replace("5m", "5ms")], env=env, capture_output=True, check=True)
    id = httpx.Response(201, content=printed.stdout).json()["id"]
    client = client_of(web)
    client.event_hooks = {"response": [check_against_description]}

    def running():
        pools = client.get("/api/v1/pools").json()["pools"]
        return [job["id"] for pool in pools if pool["leader"] for worker in pool["workers"] for job in worker["jobs"]]

    assert wait_for(running) == [id]
    assert [each["task"] for each in client.get("/api/v1/schedules").json()["schedules"]] == ["shop.send"]
    project.flag("go")
    assert wait_for(lambda: client.get(f"/api/v1/jobs/{id}").json()["result"]) == "Hi to a@example.com"
