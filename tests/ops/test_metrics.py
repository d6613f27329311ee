"""The exporter, and the files in config/ against a real Prometheus."""

import json
import re
import shutil
import signal
import socket
import subprocess
import urllib.parse
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from rerail.supervisor.exporter import STUCK_AFTER, not_healthy, not_live
from rerail.supervisor.status import RESTART_REASONS, WORKER_STATES, PoolStatus, WorkerStatus
from rerail.throwaway import free_port
from tests.ops.support import ANY_PORT, TASKS, status_of
from tests.support.waiting import wait_for, wait_state

ROOT = Path(__file__).parents[2]
CONFIG = ROOT / "config"
needs_prometheus = pytest.mark.skipif(not shutil.which("promtool"), reason="Prometheus isn't installed")

MIXED = f"""{TASKS}
@app.task(retry=Retry(max_attempts=2, base_delay=0.01))
def fail():
    raise ValueError

@app.task(retry=Retry(max_attempts=1))
def crash():
    os._exit(1)

@app.task(queue="email", circuit=Circuit("smtp"))
def send():
    pass
"""


def families(pool):
    return list(text_string_to_metric_families(pool.get("/metrics")))


def series(pool):
    return {(sample.name, *sorted(sample.labels.items())) for each in families(pool) for sample in each.samples}


def leading(pool):
    wait_for(lambda: pool.metric("rerail_scheduler_leader"))
    return pool


def test_the_docs_list_every_metric_with_its_type_and_labels(project):
    project.write(MIXED)
    exported = {
        family.name + "_total" * (family.type == "counter"): (family.type, set(family.samples[0].labels) - {"le"})
        for family in families(leading(project.start(metrics=ANY_PORT)))
    }
    text = (ROOT / "docs/metrics.md").read_text()
    rows = re.findall(r"(?m)^\| `(rerail_\w+)` \| (\w+) \|(.*?)\|", text)
    assert exported == {name: (kind, set(re.findall(r"\w+", labels))) for name, kind, labels in rows}
    assert [value for value in (*RESTART_REASONS, *WORKER_STATES) if f"`{value}`" not in text] == []


def test_series_start_at_zero_and_stay_the_same_through_failures_and_crashes(project):
    jobs = project.write(MIXED)
    pool = leading(project.start(metrics=ANY_PORT))
    before = series(pool)
    assert pool.metric("rerail_attempts_total") == 0
    for job in [jobs.fail.enqueue(), jobs.crash.enqueue(), jobs.quick.enqueue()]:
        wait_state(job, "dead", "succeeded")
    pool.children("exporter")[0].kill()
    pool.wait_log("exporter died")
    assert series(pool) == before
    assert [
        pool.metric("rerail_attempts_total", task="jobs.fail", outcome="failed"),
        pool.metric("rerail_attempts_total", task="jobs.crash", outcome="crashed"),
        pool.metric("rerail_retries_total"),
        pool.metric("rerail_dead_letters_total", task="jobs.fail", reason="exhausted"),
        pool.metric("rerail_attempt_duration_seconds_count"),
        pool.metric("rerail_wait_seconds_count", queue="default"),
        pool.metric("rerail_worker_restarts_total", reason="crashed"),
        pool.metric("rerail_jobs", queue="default", state="dead"),
    ] == [2, 1, 1, 1, 4, 4, 1, 2]


def test_tasks_that_no_pool_knows_share_one_label(project):
    jobs = project.write(TASKS)
    pool = project.start(metrics=ANY_PORT)
    for n in range(3):
        jobs.app.task_named(f"stranger{n}", queue="default").enqueue()
    wait_for(lambda: pool.metric("rerail_attempts_total", task="(unknown)", outcome="deferred") >= 3)
    assert "stranger" not in pool.get("/metrics")


def test_counters_add_up_across_pools_and_only_the_leader_has_the_gauges(project):
    jobs = project.write(TASKS)
    first = leading(project.start(metrics=ANY_PORT))
    second = project.start(metrics=ANY_PORT)
    jobs.held.enqueue("a"), jobs.held.enqueue("a")
    project.wait_notes("a", 2)
    jobs.app.enqueue_many(jobs.quick.prepare() for _ in range(500))
    project.flag("a")
    wait_for(lambda: first.metric("rerail_jobs", state="succeeded") == 502)
    counts = [pool.metric("rerail_attempts_total") for pool in (first, second)]
    assert sum(counts) == 502 and all(counts)
    assert "rerail_jobs{" not in second.get("/metrics")
    first.stop()
    assert leading(second).metric("rerail_jobs", state="succeeded") == 502


@pytest.mark.parametrize("trouble", ["kill", "freeze"])
def test_a_scrape_keeps_its_counts_while_redis_is_away(project, redis, trouble):
    jobs = project.write(TASKS)
    pool = project.start(metrics=ANY_PORT)
    jobs.quick.enqueue().result(20)
    assert (pool.metric("rerail_attempts_total"), status_of(pool, "/healthz")) == (1, 200)
    getattr(redis, trouble)()
    assert (pool.metric("rerail_redis_up"), pool.metric("rerail_attempts_total")) == (0, 1)
    wait_for(lambda: status_of(pool, "/healthz") == 503)
    assert status_of(pool, "/livez") == 200


def test_silent_and_garbled_clients_hold_up_no_scrape(project):
    project.write(TASKS)
    pool = project.start(metrics=ANY_PORT)
    host, port = pool.wait_log("serving metrics")[0]["address"].split(":")
    with socket.create_connection((host, port)), socket.create_connection((host, port)) as garbled:
        garbled.sendall(b"\x16\x03\x01 hello\r\n\r\n")
        assert [status_of(pool, path) for path in ("/metrics?x=1", "/livez", "/")] == [200, 200, 404]
    assert all(line.startswith("{") for line in pool.log.splitlines())


def test_probes_fail_for_a_loop_that_stands_still_and_for_a_pool_without_workers():
    def status(state):
        return PoolStatus("pool", "running", [WorkerStatus(1, 0, state)], {}, 100, True, [], [])

    late = 101 + STUCK_AFTER
    assert not not_healthy(status("busy"), 101) and not not_live(status("starting"), 101)
    assert not_live(status("busy"), late) and not_healthy(status("busy"), late) and not_healthy(status("starting"), 101)


def test_every_alert_has_a_runbook_entry_and_a_test():
    alerts = set(re.findall(r"- alert: (\w+)", (CONFIG / "alerts.yml").read_text()))
    assert alerts == set(re.findall(r"(?m)^## (Rerail\w+)$", (ROOT / "docs/runbook.md").read_text()))
    assert alerts == set(re.findall(r"- alertname: (\w+)", (CONFIG / "alerts_test.yml").read_text()))


@needs_prometheus
def test_the_alert_rules_pass_their_tests():
    done = subprocess.run(["promtool", "test", "rules", "alerts_test.yml"], cwd=CONFIG, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@needs_prometheus
def test_prometheus_scrapes_a_pool_and_every_dashboard_query_has_data(project, tmp_path):
    jobs = project.write(MIXED)
    pool = leading(project.start(metrics=ANY_PORT))
    lint = subprocess.run(["promtool", "check", "metrics"], input=pool.get("/metrics"), capture_output=True, text=True)
    assert lint.returncode == 0, lint.stderr

    target, address = pool.wait_log("serving metrics")[0]["address"], f"127.0.0.1:{free_port()}"
    config = (CONFIG / "prometheus.yml").read_text().replace("127.0.0.1:9747", target).replace("15s", "1s")
    (tmp_path / "prometheus.yml").write_text(config)
    shutil.copy(CONFIG / "alerts.yml", tmp_path)
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]

    def query(expression):
        for variable, value in {"$job": "rerail", "$queue": ".*", "$__rate_interval": "1m"}.items():
            expression = expression.replace(variable, value)
        url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
            return [float(each["value"][1]) for each in json.load(reply)["data"]["result"]]

    def scraped():
        with suppress(OSError):
            return query("rerail_redis_up") == [1]

    with subprocess.Popen(["prometheus", *flags], cwd=tmp_path) as prometheus:
        try:
            wait_for(scraped, 40)
            wait_state(jobs.fail.enqueue(), "dead")
            wait_for(lambda: any(query("increase(rerail_dead_letters_total[1m])")))
            panels = json.loads((CONFIG / "grafana-dashboard.json").read_text())["panels"]
            assert [panel["title"] for panel in panels for each in panel["targets"] if not query(each["expr"])] == []
            used = set(re.findall(r"rerail_\w+", (CONFIG / "alerts.yml").read_text()))
            assert [name for name in used if not query(name)] == []
        finally:
            prometheus.send_signal(signal.SIGKILL)
