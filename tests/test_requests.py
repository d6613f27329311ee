from datetime import UTC, datetime, timedelta

import pytest

from rerail import Reason, Retry, State
from rerail.overview import Filter
from rerail.requests import BadRequest, JobRequests, app_without_code, job_filter, job_options, load_json
from rerail.settings import Settings


@pytest.fixture
def requests(redis):
    return JobRequests(app_without_code(Settings(redis_url=redis.url, max_payload=1000)))


def test_json_options_become_the_options_of_using():
    fields = {"delay": "5m", "priority": "-3", "timeout": None, "key": None, "expires": "2030-01-01T01:00+01:00"}
    assert job_options(fields | {"retry": {"max_attempts": 3, "base_delay": "1m"}}) == {
        "delay": 300,
        "priority": -3,
        "timeout": None,
        "expires": datetime(2030, 1, 1, tzinfo=UTC),
        "retry": Retry(max_attempts=3, base_delay=60),
    }


def test_a_bad_job_is_refused_with_its_field_and_the_fix(requests):
    for fields, field, advice in [
        ({"task": None}, "task", "missing"),
        ({"task": 5}, "task", "printable text"),
        ({"args": {"a": 1}}, "args", "JSON array"),
        ({"kwargs": [1]}, "kwargs", "JSON object"),
        ({"args": ["x" * 2000]}, "args", "max_payload"),
        ({"dealy": 5}, "dealy", "Did you mean 'delay'"),
        ({"delay": -1}, "delay", "between 0 seconds"),
        ({"delay": True}, "delay", "number of seconds"),
        ({"delay": 1, "at": "2030-01-01T00:00Z"}, "delay", "not both"),
        ({"at": "2030-01-01 09:00"}, "at", "time zone"),
        ({"at": "tomorrow"}, "at", "such as"),
        ({"expires": 1717234200}, "expires", "such as"),
        ({"priority": 1.5}, "priority", "whole number"),
        ({"queue": "a b"}, "queue", "letters"),
        ({"retry": {"max_attempt": 3}}, "retry", "Did you mean 'max_attempts'"),
        ({"retry": {"jitter": 2}}, "retry", "jitter must be"),
        ({"key_ttl": "1h"}, "key_ttl", "needs a key"),
        ({"meta": []}, "meta", "JSON object"),
    ]:
        with pytest.raises(BadRequest, match=advice) as caught:
            requests.prepare({"task": "shop.send"} | fields)
        assert caught.value.field == field


@pytest.mark.parametrize("text", ["", "{'a': 1}", "[NaN]", "[1e999]", '{"a": 1, "a": 2}', "[" * 100_000, b"\xff"])
def test_json_without_one_clear_meaning_is_refused(text):
    with pytest.raises(BadRequest, match="^args isn't valid JSON"):
        load_json(text, "args")


def test_text_becomes_a_filter():
    given = job_filter({"state": "Dead", "reason": "crashes", "task": None, "until": "2030-01-01T00:00Z"})
    assert given == Filter(state=State.DEAD, reason=Reason.CRASHES, until=datetime(2030, 1, 1, tzinfo=UTC))


@pytest.mark.parametrize("text", ["15m", "15m ago", "900"])
def test_a_duration_in_a_filter_counts_back_from_now(text):
    before = datetime.now(UTC)
    assert before <= job_filter({"since": text}).since + timedelta(minutes=15) <= datetime.now(UTC)


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"state": "ded"}, "Did you mean 'dead'"),
        ({"since": "2024-06-01"}, "time zone"),
        ({"since": "1717234200"}, "such as"),
        ({"since": "1h", "until": "2h"}, "later than until"),
        ({"failure": "nonsense"}, "failure group"),
        ({"tasks": "a"}, "Did you mean 'task'"),
    ],
)
def test_a_bad_filter_is_refused_with_its_field_and_the_fix(fields, advice):
    with pytest.raises(BadRequest, match=advice) as caught:
        job_filter(fields)
    assert caught.value.field == next(iter(fields))
