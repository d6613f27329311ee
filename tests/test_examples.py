"""The framework examples, run for real: their own processes, a real pool, and local stand-ins for other servers."""

import gzip
import json
import os
import re
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from textwrap import dedent

import httpx
import pytest

from rerail import JobFailed, Retry
from rerail.throwaway import free_port
from tests.support.waiting import wait_for

EXAMPLES = Path(__file__).parent.parent / "examples"
SHOP, WEBHOOKS, OBSERVABILITY = (EXAMPLES / name for name in ("django_shop", "fastapi_webhooks", "observability"))


def python(directory, *arguments):
    ran = subprocess.run([sys.executable, *arguments], cwd=directory, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


@pytest.fixture
def example_pool(rerail_pool, tmp_path):
    """Only the workers import the example: Django and the tracers would change this process for good."""

    def start(directory, module, **settings):
        (tmp_path / "example_app.py").write_text(
            dedent(f"""
                import os, sys, rerail
                if os.getpid() == {os.getpid()}:
                    app = rerail.App()
                else:
                    sys.path.insert(0, {str(directory)!r})
                    from {module} import app
            """)
        )
        return rerail_pool("example_app:app", directory=tmp_path, **settings)

    yield start
    sys.modules.pop("example_app", None)


@pytest.fixture
def serve():
    """Starts a web server, whose arguments may mention {port}, and returns a client for it."""
    with ExitStack() as exits:

        def serve(directory, *arguments):
            port = free_port()
            command = [sys.executable, *(argument.format(port=port) for argument in arguments)]
            server = exits.enter_context(subprocess.Popen(command, cwd=directory))
            exits.callback(server.kill)
            client = exits.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=30, trust_env=False))

            def answers():
                assert server.poll() is None
                with suppress(httpx.ConnectError):
                    return client.get("/")

            wait_for(answers, 40)
            return client

        yield serve


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_DATA", str(tmp_path))
    python(SHOP, "manage.py", "migrate")


def test_django_order_is_confirmed_by_a_worker(shop, example_pool, serve):
    pool = example_pool(SHOP, "shop.jobs")
    site = serve(SHOP, "manage.py", "runserver", "--noreload", "{port}")
    assert site.post("/orders", data={"email": "nobody"}).status_code == 400
    placed = site.post("/orders", data={"email": "ann@example.com"}).json()
    pool.app.job(placed["job"]).result(30)
    assert "To: ann@example.com" in pool.log
    assert pool.app.task_named("orders.tasks.count_confirmed").enqueue().result(30) == 1


@pytest.mark.parametrize("concurrency", [1, 4])
def test_django_job_leaves_no_connection_open_even_if_it_fails(shop, example_pool, tmp_path, concurrency):
    (tmp_path / "probe.py").write_text(
        dedent("""
            from django.db.backends.signals import connection_created
            from shop.jobs import app

            opened = []
            connection_created.connect(lambda connection, **_: opened.append(connection), weak=False)
            app.task(lambda: [each.connection is not None for each in opened], name="open")
        """)
    )
    app = example_pool(SHOP, "probe", concurrency=concurrency).app
    with pytest.raises(JobFailed, match="DoesNotExist"):
        app.task_named("orders.tasks.confirm").using(retry=Retry(max_attempts=1)).enqueue(404).result(30)
    assert app.task_named("orders.tasks.count_confirmed").enqueue().result(30) == 0
    assert app.task_named("open").enqueue().result(30) == [False, False]


def test_django_examples_own_tests_pass_without_redis(tmp_path, monkeypatch):
    monkeypatch.setenv("RERAIL_REDIS_URL", f"unix://{tmp_path}/nothing-listens")
    assert "Found 4 test(s)" in python(SHOP, "manage.py", "test")


def test_async_django_test_shares_its_transaction_with_every_kind_of_hook(tmp_path, monkeypatch):
    (tmp_path / "hooked.py").write_text(
        dedent("""
            from django.test import TestCase
            from orders.models import Order
            from orders.tasks import app, confirm, count_confirmed

            seen = []
            app.on_worker_start(lambda: seen.append(Order.objects.count()))

            @app.middleware
            async def around():
                yield
                seen.append(await Order.objects.acount())

            class Hooked(TestCase):
                async def test_hooks(self):
                    order = await Order.objects.acreate()
                    async with app.testing() as t:
                        await t.arun(confirm.prepare(order.id))
                        await t.arun(count_confirmed.prepare())
                    self.assertEqual(seen, [1, 1, await Order.objects.acount()])
        """)
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("RERAIL_REDIS_URL", f"unix://{tmp_path}/nothing-listens")
    assert "Found 1 test(s)" in python(SHOP, "manage.py", "test", "hooked")


def test_webhook_endpoint_that_is_down_holds_up_only_its_own_events(example_pool, serve, monkeypatch):
    receiver = serve(WEBHOOKS, "-m", "uvicorn", "receiver:api", "--port={port}")
    monkeypatch.setenv("RECEIVER_URL", str(receiver.base_url).rstrip("/"))
    app = example_pool(WEBHOOKS, "webhooks", concurrency=10).app
    api = serve(WEBHOOKS, "-m", "uvicorn", "webhooks:api", "--port={port}")

    def publish(endpoint):
        return app.job(api.post(f"/endpoints/{endpoint}/events", json={"type": "paid"}).json()["delivery"])

    for _ in range(3):
        publish("down")
    wait_for(app.admin.circuits)
    parked, busy, healthy, gone = map(publish, ["down", "busy", "healthy", "gone"])
    assert (healthy.result(30), busy.result(30)) == (204, 204)
    refused, delivered = busy.info().attempts
    assert refused.error == "RetryAfter: 2s"
    assert (delivered.started_at - refused.started_at).total_seconds() > 1.9
    with pytest.raises(JobFailed, match="HTTP 410"):
        gone.result(30)
    assert api.get(f"/deliveries/{parked.id}").json() == {"state": "waiting", "attempts": []}
    assert api.get("/deliveries/none").status_code == 404


def test_opentelemetry_trace_goes_on_in_the_worker(example_pool):
    pool = example_pool(OBSERVABILITY, "with_opentelemetry")
    upload = json.loads(python(OBSERVABILITY, "with_opentelemetry.py"))

    def spans():
        found = [json.loads(line) for line in pool.log.splitlines(keepends=True) if re.fullmatch(r'{"name".*\n', line)]
        return len(found) == 2 and found

    download, attempt = wait_for(spans)
    assert (attempt["name"], attempt["parent_id"]) == ("with_opentelemetry.resize", upload["context"]["span_id"])
    assert download["parent_id"] == attempt["context"]["span_id"]
    assert download["context"]["trace_id"] == upload["context"]["trace_id"]


@pytest.fixture
def sentry_events(monkeypatch):
    events = []

    class Sentry(BaseHTTPRequestHandler):
        def do_POST(self):
            envelope = gzip.decompress(self.rfile.read(int(self.headers["Content-Length"])))
            events.extend(item for item in map(json.loads, envelope.splitlines()) if "exception" in item)
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Sentry) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        monkeypatch.setenv("SENTRY_DSN", f"http://key@127.0.0.1:{server.server_port}/1")
        yield events
        server.shutdown()


def test_sentry_hears_of_each_failure_and_of_the_last_as_an_error(sentry_events, example_pool):
    example_pool(OBSERVABILITY, "with_sentry")
    job_id = python(OBSERVABILITY, "with_sentry.py").strip()
    wait_for(lambda: len(sentry_events) == 2)
    assert [(event["level"], event["tags"]["job_id"]) for event in sentry_events] == [
        ("warning", job_id),
        ("error", job_id),
    ]
    assert not any("vars" in frame for frame in sentry_events[0]["exception"]["values"][0]["stacktrace"]["frames"])
