import json
from datetime import UTC, datetime

import pytest

from tests.support.terminal import data, output, refusal

SHOP = """
print("imported")

@app.task(queue="sums", priority=7)
def add(a, b=0):
    return a + b
"""


@pytest.fixture
def shop(project):
    return project.write(SHOP)


def test_without_the_code_a_job_goes_where_the_pools_have_put_its_task(project, shop):
    project.start()
    job = shop.app.job(output(project, "enqueue", "jobs.add", "--args", "[1]", "--kwargs", '{"b": 2}').strip())
    assert (job.result(timeout=20), job.info().queue, job.info().priority) == (3, "sums", 7)
    assert "Did you mean 'jobs.add'" in refusal(project, 2, "enqueue", "jobs.ad")
    assert output(project, "enqueue", "jobs.next_release", "--queue", "later").startswith("later.")


def test_flags_are_the_options_of_using(project, shop):
    flags = ["--queue=other", "--at=2099-01-01T01:00+01:00", "--priority=-2", "--group=acme", '--meta={"by": "ada"}']
    flags += ["--key=k", "--key-ttl=1h", "--expires=2099-02-01T00:00Z", "--timeout=5s", '--retry={"max_attempts": 2}']
    first, second = (data(project, "enqueue", "jobs.add", "--args=[1]", *flags) for _ in range(2))
    assert (first["new"], second) == (True, {"id": first["id"], "new": False})
    info = shop.app.job(first["id"]).info()
    assert (info.queue, info.priority, info.group, info.key, info.meta) == ("other", -2, "acme", "k", {"by": "ada"})
    assert (info.next_run_at, info.expires_at) == (datetime(2099, 1, 1, tzinfo=UTC), datetime(2099, 2, 1, tzinfo=UTC))


def test_with_an_app_the_call_is_checked_against_the_signature(project, shop):
    assert "'c'" in refusal(project, 2, "enqueue", "jobs.add", "--args=[1]", '--kwargs={"c": 2}', app="jobs:app")
    assert data(project, "enqueue", "jobs.add", "--args=[1]", app="jobs:app")["id"].startswith("sums.")
    assert len(list(shop.app.jobs())) == 1


def test_a_file_with_a_bad_line_sends_nothing_and_names_each(project, shop):
    lines = ["[1]"] * 1500 + ["[1", "", '{"args": [1], "dealy": 5}', "[1, 2, 3]", "7"]
    message = refusal(project, 1, "enqueue", "jobs.add", "--file=-", input="\n".join(lines), app="jobs:app")
    assert [line.split(":")[0].strip() for line in message.splitlines()[-4:]] == [
        f"line {number}" for number in (1501, 1503, 1504, 1505)
    ]
    assert list(shop.app.jobs()) == []


@pytest.mark.parametrize("indent", [None, 2])
def test_an_array_of_jobs_is_not_taken_for_the_arguments_of_one(project, shop, indent):
    text = json.dumps([{"args": [1]}, {"args": [2]}], indent=indent)
    assert "one job a line" in refusal(project, 1, "enqueue", "jobs.add", "--file=-", input=text)
    assert list(shop.app.jobs()) == []


def test_a_line_overrides_the_flags(project, shop):
    lines = [[1], {"args": [2], "at": "2099-01-01T00:00Z"}, {"task": "other", "kwargs": {"é": 3}, "delay": 0}]
    text = "".join(json.dumps(line, ensure_ascii=False) + "\r\n\r\n" for line in lines)
    (project.folder / "jobs.jsonl").write_text(text, encoding="utf-8-sig")
    sent = data(project, "enqueue", "jobs.add", "--file=jobs.jsonl", "--delay=1h")
    first, second, third = (shop.app.job(id).info() for id in sent["ids"])
    assert (first.args, round((first.next_run_at - first.enqueued_at).total_seconds())) == ((1,), 3600)
    assert second.next_run_at.year == 2099
    assert (third.task, third.kwargs, third.state) == ("other", {"é": 3}, "waiting")


def test_a_full_redis_says_how_much_of_the_file_was_sent(project, redis):
    redis.ask("CONFIG", "SET", "maxmemory", "1")
    message = refusal(project, 1, "enqueue", "jobs.add", "--file=-", input="[1]\n[2]\n")
    assert "first 0 of 2 jobs" in message
    assert "maxmemory" in message


@pytest.mark.parametrize(("encoding", "line"), [("utf-16", 1), ("cp1252", 2)])
def test_a_file_in_another_encoding_sends_nothing_and_says_so(project, shop, encoding, line):
    (project.folder / "jobs.jsonl").write_text('["Ada"]\r["Zoë"]\r', encoding=encoding)
    assert f"line {line} isn't UTF-8" in refusal(project, 1, "enqueue", "jobs.add", "--file=jobs.jsonl")
    assert list(shop.app.jobs()) == []
