import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from rerail import Circuit
from rerail.options import CHECKS
from rerail.web.api import PREFIX
from tests.store.rig import FAILED
from tests.support.servers import Server
from tests.web.dashboard import BEARER, OFFERS_HTTP2, SPEC, check_against_description, fail, web_app

MISSING = "default." + "0" * 24


def test_description_and_manual_list_exactly_the_routes(site):
    routes = {
        (method, route.path_format.removeprefix(PREFIX))
        for route in site.routes
        if route.path.startswith(PREFIX)
        for method in route.methods - {"HEAD"}
    }
    manual = (Path(__file__).parents[2] / "docs" / "web.md").read_text()
    assert {(method.upper(), path) for path, methods in SPEC["paths"].items() for method in methods} == routes
    assert set(re.findall(r"^\| `([A-Z]+) (/\S+)` \|", manual, re.MULTILINE)) == routes


def test_description_is_served_and_has_every_option_of_using(api):
    described = api.get("/openapi.json").json()["components"]["schemas"]["NewJob"]["properties"]
    assert set(described) == {"task", "args", "kwargs", *CHECKS}


def test_posted_job_has_its_arguments_and_options(api, rig):
    body = {"task": "work", "args": [1, "é", None, 2**70], "kwargs": {"a": {"b": [1.5]}}, "delay": "5m", "priority": 3}
    response = api.post("/jobs", json=body | {"queue": "mail", "retry": {"max_attempts": 2}, "meta": {"trace": "x"}})
    assert response.status_code == 201
    job = rig.admin.job(response.json()["id"])
    assert (job.args, job.kwargs, job.meta) == ((1, "é", None, 2**70), {"a": {"b": [1.5]}}, {"trace": "x"})
    assert (job.queue, job.state, job.priority) == ("mail", "scheduled", 3)
    assert (job.next_run_at - job.enqueued_at).total_seconds() == pytest.approx(300, abs=0.01)
    assert api.get(response.url.join(response.headers["location"])).json()["id"] == job.id


def test_posted_job_goes_to_the_queue_that_its_pool_published(api, rig):
    rig.queue = "mail"
    rig.task("send")
    assert api.post("/jobs", json={"task": "send"}).json()["id"].startswith("mail.")
    assert "Did you mean 'send'" in api.post("/jobs", json={"task": "sent"}).json()["error"]
    rig.task("sent")
    assert api.post("/jobs", json={"task": "sent"}).status_code == 201


def test_posting_again_with_a_key_makes_one_job(api, rig):
    ids = {api.post("/jobs", json={"task": "work", "key": "order-7"}).json()["id"] for _ in range(2)}
    assert len(ids) == 1
    assert rig.counts() == {"waiting": 1}


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"\xff", b'{"task": "a", "args": [NaN]}', b'{"task": "a", "args": [1e999]}', b"[" * 50_000],
    ids=lambda body: repr(body[:30]),
)
def test_body_that_is_not_json_is_a_400(api, rig, body):
    assert api.post("/jobs", content=body).status_code == 400
    assert rig.admin.queue_names() == []


@pytest.mark.parametrize(
    ("rest", "field"),
    [
        ('"task": null', "task"),
        ('"task": 7', "task"),
        ('"task": "a\\ud800"', "task"),
        ('"task": "a", "args": {}', "args"),
        ('"task": "a", "args": ' + "[" * 300 + "]" * 300, "args"),
        ('"task": "a", "args": [1], "kwargs": {"a": ' + "[" * 300 + "]" * 300 + "}", "kwargs"),
        ('"task": "a", "args": [1], "meta": {"a": ' + "[" * 300 + "]" * 300 + "}", "meta"),
        ('"task": "a", "kwargs": []', "kwargs"),
        ('"task": "a", "dealy": 1', "dealy"),
        ('"task": "a", "\\ud800": 1', "\ud800"),
        ('"task": "a", "delay": -1', "delay"),
        ('"task": "a", "delay": true', "delay"),
        ('"task": "a", "at": "2030-01-01T00:00:00"', "at"),
        ('"task": "a", "queue": "{a}"', "queue"),
        ('"task": "a", "priority": 1e9', "priority"),
        ('"task": "a", "retry": {"max_attempts": 0}', "retry"),
        ('"task": "a", "key": ["a"]', "key"),
        ('"task": "a", "key_ttl": 5', "key_ttl"),
    ],
    ids=lambda value: ascii(value[:40]),
)
def test_wrong_field_of_a_job_is_a_422_that_names_it(api, rig, rest, field):
    response = api.post("/jobs", content=f"{{{rest}}}")
    assert (response.status_code, response.json()["field"]) == (422, field)
    assert rig.admin.queue_names() == []


@pytest.mark.parametrize(
    ("method", "address", "body", "field"),
    [
        ("GET", "/jobs?state=daed", None, "state"),
        ("GET", "/jobs?stat=dead", None, "stat"),
        ("GET", "/jobs?state=dead&state=waiting", None, "state"),
        ("GET", "/jobs?limit=0", None, "limit"),
        ("GET", "/jobs?cursor=abc", None, "cursor"),
        ("GET", "/jobs?failure=abc", None, "failure"),
        ("GET", "/jobs?since=yesterday", None, "since"),
        ("GET", "/jobs/a?full=1", None, "full"),
        ("POST", "/jobs?queue=mail", {"task": "a"}, "queue"),
        ("POST", "/jobs/retry", None, "state"),
        ("POST", "/jobs/retry", [], None),
        ("POST", "/jobs/retry", {"state": "succeeded"}, "state"),
        ("POST", "/jobs/retry", {"state": "dead", "tsak": "a"}, "tsak"),
        ("POST", "/jobs/retry", {"state": "dead", "task": ""}, "task"),
        ("POST", "/jobs/retry?state=dead&error=", None, "error"),
        ("POST", "/jobs/retry", {"state": "dead", "spread": "soon"}, "spread"),
        ("POST", "/queues/a b/pause", None, "queue"),
        ("POST", "/queues/a/pause", {"task": ""}, "task"),
        ("POST", "/circuits/a/reset", {"group": 7}, "group"),
    ],
)
def test_wrong_parameter_is_a_422_that_names_it(api, method, address, body, field):
    response = api.request(method, address, json=body)
    assert (response.status_code, response.json()["field"]) == (422, field)


@pytest.mark.parametrize("size", [10_001, 200_000])
def test_arguments_past_max_payload_are_a_413(api, size):
    assert api.post("/jobs", json={"task": "a", "args": ["x" * size]}).status_code == 413


@pytest.mark.parametrize("field", ["kwargs", "meta"])
def test_413_names_the_largest_field(api, field):
    response = api.post("/jobs", json={"task": "a", "args": [1], field: {"a": "x" * 10_001}})
    assert (response.status_code, response.json()["field"]) == (413, field)


def test_arguments_that_json_inflates_are_accepted_within_max_payload(api):
    assert api.post("/jobs", json={"task": "a", "args": ["é" * 4900]}).status_code == 201


def test_job_is_shown_with_its_attempts_and_result(api, rig):
    job, worker = rig.task().enqueue(Decimal("1.5"), b"\xff", at=float("nan")), rig.worker()
    worker.work(FAILED | {"delay": 3600})
    assert api.get(f"/jobs/{job.id}").json()["next_run_at"]
    assert api.post(f"/jobs/{job.id}/retry").status_code == 200
    worker.end(*worker.lease(), result=rig.app.codec.encode({"sent": True}))
    shown = api.get(f"/jobs/{job.id}").json()
    assert (shown["args"], shown["kwargs"], shown["result"]) == (["1.5", "b'\\xff'"], {"at": "nan"}, {"sent": True})
    assert [(each["outcome"], each["error"]) for each in shown["attempts"]] == [
        ("failed", "OSError: down"),
        ("succeeded", None),
    ]


def test_cursor_leads_through_every_matching_job_once(api, rig):
    wanted, other = rig.task("wanted"), rig.task("other")
    ids = fail(rig, wanted, 5) + [wanted.enqueue().id for _ in range(7)]
    other.enqueue()
    found, page = [], {"cursor": ""}
    while page["cursor"] is not None:
        page = api.get("/jobs", params={"task": "wanted", "limit": 5, "cursor": page["cursor"]}).json()
        assert len(page["jobs"]) <= 5
        found += [job["id"] for job in page["jobs"]]
    assert sorted(found) == sorted(ids)


def test_job_is_cancelled_retried_and_deleted(api, rig):
    job = rig.task().enqueue()
    assert (api.post(f"/jobs/{job.id}/cancel").status_code, rig.counts()) == (200, {"cancelled": 1})
    assert (api.post(f"/jobs/{job.id}/retry").status_code, rig.counts()) == (200, {"waiting": 1})
    assert (api.delete(f"/jobs/{job.id}").status_code, rig.counts()) == (204, {})


def test_change_that_the_state_forbids_is_a_409(api, rig):
    job = rig.task().enqueue()
    rig.worker().lease()
    assert [api.delete(f"/jobs/{job.id}").status_code, api.post(f"/jobs/{job.id}/retry").status_code] == [409, 409]
    assert rig.counts() == {"running": 1}


@pytest.mark.parametrize("id", [MISSING, "nonsense"])
def test_unknown_job_is_a_404(api, id):
    calls = [("GET", ""), ("DELETE", ""), ("POST", "/retry"), ("POST", "/cancel")]
    assert {api.request(method, f"/jobs/{id}{rest}").status_code for method, rest in calls} == {404}


def test_unknown_address_and_method_are_answered_in_json(api):
    answers = [api.get("/nothing"), api.get("/jobs/"), api.put("/jobs")]
    assert [(each.status_code, set(each.json())) for each in answers] == [
        (status, {"error", "field"}) for status in (404, 404, 405)
    ]
    assert answers[2].headers["allow"] == "GET, HEAD, POST"


def test_retry_by_filter_means_the_dead_jobs_that_match(api, rig):
    task = rig.task()
    ids = fail(rig, task, 3, "OSError: down")
    fail(rig, task, 1, "OSError: down", dead=False)
    fail(rig, task, 2, "KeyError: 'id'")
    assert api.post("/jobs/retry", json={"error": "oserror"}).json() == {"matched": 3, "changed": 3, "refused": {}}
    assert rig.worker().lease_ids() == ids
    assert api.post("/jobs/retry?state=dead&limit=1").json()["changed"] == 1


def test_failure_group_is_retried_spread_out(api, rig):
    ids = fail(rig, rig.task(), 4)
    [group] = api.get("/failures").json()["failures"]
    assert api.post("/jobs/retry", json={"failure": group["id"], "spread": "1h"}).json()["changed"] == 4
    assert rig.counts() == {"waiting": 1, "scheduled": 3}
    assert rig.admin.job(ids[-1]).next_run_at > datetime.now(UTC) + timedelta(minutes=40)


def test_queue_and_task_are_paused_and_resumed(api, rig):
    rig.task().enqueue()
    worker = rig.worker()
    for body in ({}, {"task": "work"}):
        api.post("/queues/default/pause", json=body)
        [queue] = api.get("/queues").json()["queues"]
        assert (queue["paused"], queue["paused_tasks"], worker.lease()) == (not body, list(body.values()), [])
        api.post("/queues/default/resume", json=body)
    assert len(worker.lease()) == 1


@pytest.mark.parametrize("announced", [{"Content-Length": "16"}, {"Transfer-Encoding": "chunked"}])
def test_body_that_the_hosting_server_dropped_is_not_taken_as_empty(api, rig, announced):
    assert api.post("/queues/default/pause", headers=OFFERS_HTTP2 | announced).status_code == 400
    assert not rig.describe().paused
    assert api.post("/queues/default/pause", headers=OFFERS_HTTP2).json()["paused"]


def test_resuming_a_misspelt_queue_is_a_404_and_makes_no_queue(api, rig):
    rig.task()
    response = api.post("/queues/defualt/resume")
    assert (response.status_code, rig.admin.queue_names()) == (404, ["default"])
    assert "'default'" in response.json()["error"]


def test_open_circuit_is_listed_and_reset(api, rig):
    rig.task(circuit=Circuit("smtp/eu", failures=1, cooldown=600)).enqueue()
    rig.worker().work(FAILED | {"trips": True})
    assert [each["name"] for each in api.get("/circuits").json()["circuits"]] == ["smtp/eu"]
    misspelt = api.post("/circuits/smtp-eu/reset")
    assert (misspelt.status_code, "Did you mean 'smtp/eu'" in misspelt.json()["error"]) == (404, True)
    assert api.post("/circuits/smtp%2Feu/reset").json() == {"closed": 1}
    assert api.get("/circuits").json() == {"circuits": []}


def test_answers_are_503_while_redis_is_away_and_recover_unaided():
    with Server() as server:
        api = TestClient(web_app(server.url), headers=BEARER)
        server.kill()
        away = api.post("/api/v1/jobs", json={"task": "a"})
        check_against_description(away)
        assert (away.status_code, away.headers["retry-after"]) == (503, "1")
        server.start()
        assert api.post("/api/v1/jobs", json={"task": "a"}).status_code == 201


def test_full_redis_refuses_jobs_but_still_shows_and_deletes_them():
    with Server() as server:
        api = TestClient(web_app(server.url), headers=BEARER)
        id = api.post("/api/v1/jobs", json={"task": "a"}).json()["id"]
        server.ask("CONFIG", "SET", "maxmemory", 1)
        assert api.post("/api/v1/jobs", json={"task": "a"}).status_code == 503
        assert [api.get(page).status_code for page in ("/", "/failures", "/jobs", f"/jobs/{id}")] == [200] * 4
        assert api.delete(f"/api/v1/jobs/{id}").status_code == 204
