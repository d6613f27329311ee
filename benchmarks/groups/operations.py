"""What an operator and a producer wait for: the command line, the dashboard, the API and a scrape."""

import json
import sys
from contextlib import closing, suppress
from http.client import HTTPConnection
from secrets import token_hex
from time import monotonic

import rerail
from benchmarks.contenders import rerail_command
from benchmarks.probes import EMPTY, milliseconds, percentile, start_idle, watch_scripts
from benchmarks.table import Figures, Measurement, Row, at_most
from benchmarks.trial import Stage, Trial, family, free_address
from benchmarks.work import TASK, Work

TOKEN = token_hex()
LISTS = ("/failures", "/jobs", "/jobs/{id}", "/pools", "/schedules", "/circuits", "/jobs?state=dead")
SEARCHES = ("/jobs?task=shop.tasks.spare_1", "/jobs?state=dead&error=no-job-has-this")
PAGES = ("/", "/?range=day", "/confirm?action=delete&state=dead", *LISTS, *SEARCHES)
CALLS = tuple(f"/api/v1{path}" for path in ("/queues", *LISTS, *SEARCHES))
IMPORT = "import redis, time; t = time.monotonic(); from rerail import App; print(time.monotonic() - t)"


def request(connection: HTTPConnection, path: str, body: object = None) -> None:
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    connection.request("POST" if body else "GET", path, json.dumps(body).encode() if body else None, headers)
    response = connection.getresponse()
    response.read()
    if response.status >= 300:
        raise RuntimeError(f"{path} answered {response.status}")


def slowest(address: str, paths: list[str]) -> float:
    with closing(HTTPConnection(address, timeout=10)) as connection:
        return max(milliseconds(lambda path=path: request(connection, path)) for path in paths)


def start_web(trial: Trial) -> str:
    address = free_address()
    trial.environment["RERAIL_WEB_TOKEN"] = TOKEN
    trial.spawn(rerail_command("web", "--listen", address))

    def answers() -> float | None:
        with suppress(ConnectionRefusedError):
            return slowest(address, ["/api/v1/queues"])

    trial.until(answers, "the web server")
    return address


def million(stage: Stage) -> Figures:
    """A tenth of the jobs are dead, and the rest wait in a paused queue. The pool has 200 tasks."""
    app = rerail.App(redis_url=stage.url)
    with stage.trial(Work("flaky", attempts=1, spare_tasks=199), stage.size(1_000_000)) as trial:
        dead = trial.jobs[: len(trial.jobs) // 10]
        trial.produce("bulk", dead)
        trial.start()
        trial.until(lambda: app.stats()["q0"]["dead"] == len(dead), "the dead letters", 90)
        app.pause("q0")
        trial.produce("bulk", trial.jobs[len(dead) :])
        web, job = start_web(trial), next(iter(app.jobs(state="dead")))
        longest = watch_scripts(stage.redis)
        figures = {
            "status": milliseconds(lambda: trial.run(rerail_command("status"))),
            "scrape": slowest(trial.metrics[0], ["/metrics"]),
            "page": slowest(web, [path.format(id=job.id) for path in PAGES]),
            "list": slowest(web, [path.format(id=job.id) for path in CALLS]),
            "retry": milliseconds(lambda: trial.run(rerail_command("jobs", "retry", "--state=dead", "--yes")), 1),
            "script": longest(),
        }
        if left := app.stats()["q0"]["dead"]:
            raise RuntimeError(f"{left:,} dead letters were not retried")
        return figures


def fronts(stage: Stage) -> Figures:
    with stage.trial(EMPTY, stage.size(50_000)) as trial:
        (trial.folder / "jobs.jsonl").write_text("".join(json.dumps({"args": [n]}) + "\n" for n in trial.jobs))
        command = rerail_command("enqueue", TASK, "--queue=q0", "--file=jobs.jsonl")
        from_file = len(trial.jobs) / milliseconds(lambda: trial.run(command), 1) * 1000
        posts = range(stage.size(1_500))
        with closing(HTTPConnection(start_web(trial), timeout=10)) as connection:
            began = monotonic()
            for n in posts:
                request(connection, "/api/v1/jobs", {"task": TASK, "queue": "q0", "args": [n]})
            return {"file": from_file, "http": len(posts) / (monotonic() - began)}


def footprint(stage: Stage) -> Figures:
    with stage.trial(EMPTY, 10) as trial:
        imports = [1000 * float(trial.run([sys.executable, "-c", IMPORT])) for _ in range(5)]
        start_idle(trial)
        return {
            "import": percentile(imports, 0.5),
            "cpu": 100 * trial.cpu_share(1 if stage.quick else 4),
            "memory": sum(process.memory_full_info().pss for process in family(trial.processes[0])) / 1e6,
        }


MEASUREMENTS = (
    Measurement(
        "million",
        million,
        (
            Row("status", "A million jobs, 100,000 of them dead: `rerail status`", "ms", (at_most(300),)),
            Row("scrape", "The same, with 200 tasks: a scrape of `/metrics`", "ms", (at_most(50),)),
            Row("page", "The same: slowest page of the dashboard", "ms", (at_most(200),)),
            Row("list", "The same: slowest list call of the API", "ms", (at_most(200),)),
            Row("retry", "The same: `rerail jobs retry` of all the dead", "ms", (at_most(5_000),)),
            Row("script", "Longest script during all of that", "ms", (at_most(20),)),
        ),
        rounds=1,
    ),
    Measurement(
        "fronts",
        fronts,
        (
            Row("file", "`rerail enqueue --file` of 50,000 lines, start-up included", "jobs/s"),
            Row("http", "`POST /api/v1/jobs`, one at a time", "jobs/s"),
        ),
    ),
    Measurement(
        "footprint",
        footprint,
        (
            Row("import", "`from rerail import App`, after `import redis`", "ms", (at_most(30),)),
            Row("cpu", "An idle pool of 2 workers: CPU", "% of a core", (at_most(1),)),
            Row("memory", "An idle pool of 2 workers: PSS", "MB", (at_most(70),)),
        ),
    ),
)
