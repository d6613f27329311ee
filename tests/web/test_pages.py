from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from rerail import Circuit, admin
from rerail.info import State
from rerail.overview import Minute, PoolInfo, QueueInfo
from rerail.web.charts import PERIODS, charts
from rerail.web.concerns import concerns
from tests.store.rig import FAILED
from tests.web.dashboard import PAGES, Tags, fail, follow, submit, text_of

NOW = datetime.now(UTC)
POOL = PoolInfo("a", "host", 1, "shop:app", "running", ["mail"], 1, NOW, [], True)
QUEUE = QueueInfo("mail", dict.fromkeys(State, 0) | {State.WAITING: 2}, 0, 1.0, None, False, [], {"smtp": 0})


@pytest.mark.parametrize("page", PAGES)
def test_page_says_so_when_there_is_nothing(person, page):
    response = person.get(page)
    assert response.status_code == 200
    assert "card empty" in response.text


@pytest.mark.parametrize(
    ("queue", "pools", "titles"),
    [
        ({}, [POOL], []),
        ({}, [], ["No pool is running."]),
        ({}, [replace(POOL, state="paused")], ["No pool serves queue mail."]),
        ({"name": "other"}, [POOL], ["No pool serves queue other."]),
        ({"name": "other", "counts": dict.fromkeys(State, 0)}, [POOL], []),
        ({"oldest_waiting": 301}, [POOL], ["Queue mail is behind."]),
        ({"oldest_waiting": 301, "paused": True, "parked": 2}, [POOL], ["Queue mail is paused."]),
        ({"paused_tasks": ["a"], "open_circuits": {"smtp": 1}}, [POOL], ["Circuit smtp is open.", "Task a is paused."]),
    ],
)
def test_overview_opens_with_what_is_wrong(queue, pools, titles):
    assert [concern.title for concern in concerns([replace(QUEUE, **queue)], pools, [])] == titles


def test_charts_sum_their_period_and_show_one_among_thousands():
    day = [Minute(NOW + timedelta(minutes=number), 0, 0, 0) for number in range(1440)]
    day[0], day[-60], day[-1] = day[0]._replace(dead=7), day[-60]._replace(failed=1), day[-1]._replace(failed=9999)
    assert [chart.total for chart in charts(day, PERIODS["day"])] == [0, 10_000, 7]
    _, failed, dead = charts(day, PERIODS["hour"])
    assert ([bar.height for bar in failed.bars], dead.total) == ([3, *[0] * 58, 100], 0)


@pytest.mark.parametrize("page", ["/", "/?range=day", "/?queue=default"])
def test_overview_has_counts_charts_and_the_largest_failure(person, rig, page):
    task = rig.task()
    fail(rig, task, 3, "KeyError: 'id'")
    fail(rig, task, 1, dead=False)
    task.enqueue()
    rig.worker().work()
    text = text_of(person.get(page))
    for said in ("3 jobs dead. work: KeyError: 'id'", "1 job retrying.", "Succeeded 1", "Failed attempts 4"):
        assert said in text
    assert "Dead letters 3" in text
    assert "default not served 0 0 0 1 1 3 0" in text


def test_group_is_retried_after_a_confirmation_that_counts_it(person, rig):
    task = rig.task()
    ids = [id for number in range(3) for id in fail(rig, task, 1, f"OSError: host {number} is down")]
    fail(rig, task, 1, "KeyError: 'id'")
    asked = follow(person, person.get("/failures"), "action=retry")
    assert ("Retry 3 jobs?" in text_of(asked), rig.counts()) == (True, {"dead": 4})
    assert "Retried 3 jobs." in text_of(submit(person, asked, "change"))
    assert rig.worker().lease_ids() == ids


def test_group_can_be_spread_out(person, rig):
    fail(rig, rig.task(), 3, dead=False)
    submit(person, follow(person, person.get("/failures"), "action=retry"), "change", spread="1h")
    assert rig.counts() == {"waiting": 1, "scheduled": 2}


@pytest.mark.parametrize("page", ["/failures", "/jobs?state=dead", "/jobs?reason=permanent&error=down&since=1h"])
def test_delete_spares_jobs_that_failed_after_the_confirmation_was_shown(person, rig, page):
    task = rig.task()
    fail(rig, task, 2)
    asked = follow(person, person.get(page), "action=delete")
    later = fail(rig, task)
    assert "Delete 2 jobs?" in text_of(asked)
    assert "Deleted 2 jobs." in text_of(submit(person, asked, "change"))
    assert [job.id for job in rig.app.jobs()] == later


def test_confirmation_of_a_group_that_is_gone_offers_no_change(person, rig):
    ids = fail(rig, rig.task())
    failures = person.get("/failures")
    rig.admin.change("delete", ids)
    asked = follow(person, failures, "action=delete")
    assert ("Nothing to delete" in text_of(asked), Tags(asked).addresses("/change")) == (True, [])


def test_count_that_was_cut_short_says_at_least(person, rig, monkeypatch):
    monkeypatch.setattr(admin, "_PAGE_SECONDS", -1)
    monkeypatch.setattr(admin, "_STEP", 2)
    fail(rig, rig.task(), 3)
    assert "Delete at least 2 jobs?" in text_of(person.get("/confirm?action=delete&state=dead&task=work"))


def test_change_without_a_state_is_refused(person, rig):
    rig.task().enqueue()
    address, fields = Tags(person.get("/confirm?action=delete&state=waiting")).form("change")
    assert (person.post(address, data=fields | {"state": ""}).status_code, rig.counts()) == (422, {"waiting": 1})


def test_jobs_are_filtered_and_paged(person, rig):
    ids = [rig.task("wanted").enqueue().id for _ in range(60)]
    rig.task("other").enqueue()
    page, found = person.get("/jobs?task=wanted&state=waiting"), []
    for each in (page, follow(person, page, "cursor=")):
        found += [address.path.removeprefix("/jobs/") for address in Tags(each).addresses("jobs/default.")]
    assert found == ids


def test_search_that_runs_out_of_time_goes_on_in_steps(person, rig, monkeypatch):
    monkeypatch.setattr(admin, "_PAGE_SECONDS", -1)
    rig.task().enqueue()
    page = person.get("/jobs?task=other")
    assert "None so far" in text_of(page)
    while "data-follow" in page.text:
        page = follow(person, page, "cursor=")
    assert "No jobs match" in text_of(page)


def test_wrong_filter_is_explained_beside_what_was_typed(person):
    response = person.get("/jobs?since=yesterday")
    assert (response.status_code, 'value="yesterday"' in response.text) == (422, True)
    assert "since: 'yesterday' isn't a duration" in text_of(response)


def test_job_is_found_by_its_id(person, rig):
    id = rig.task().enqueue().id
    assert person.get("/jobs", params={"id": f" {id} "}).url.path == f"/jobs/{id}"
    assert person.get("/jobs?id=../login").status_code == 404


def test_job_page_has_arguments_attempts_waits_next_run_and_result(person, rig):
    job, worker = rig.task().enqueue("a@example.com", subject="Hi"), rig.worker()
    worker.work(FAILED | {"delay": 7200})
    page = person.get(f"/jobs/{job.id}")
    for said in ('"a@example.com"', '"subject": "Hi"', "waited", "Attempt 1 failed", "Traceback", "Next run in 2h"):
        assert said in text_of(page)
    submit(person, page, "change")
    worker.end(*worker.lease(), result=rig.app.codec.encode("sent"))
    text = text_of(person.get(f"/jobs/{job.id}"))
    assert ("Attempt 2 succeeded" in text, 'Result "sent"' in text, "Next run" in text) == (True, True, False)
    assert submit(person, page, "change").status_code == 409


def test_deleting_a_job_leads_to_the_list(person, rig):
    page = person.get(f"/jobs/{rig.task().enqueue().id}")
    done = submit(person, follow(person, page, "action=delete"), "change")
    assert (done.status_code, done.url.path, rig.counts()) == (200, "/jobs", {})


def test_huge_arguments_make_a_small_page(person, rig):
    id = rig.task().enqueue(["x" * 100] * 20_000, to="a@example.com").id
    assert max(len(person.get(page).content) for page in ("/jobs", f"/jobs/{id}")) < 50_000
    assert 'give all of it. Keyword arguments { "to": "a@example.com" }' in text_of(person.get(f"/jobs/{id}"))


def test_long_word_in_an_error_is_cut_and_not_dropped(person, rig):
    fail(rig, rig.task(), error="HTTPError: https://example.com/" + "x" * 400)
    for page in ("/", "/failures", "/jobs"):
        assert "HTTPError: https://example.com/xxx" in text_of(person.get(page))


def test_closed_circuit_has_one_row_for_all_its_queues(person, rig):
    rig.task(circuit=Circuit("smtp"))
    rig.queue = "mail"
    rig.publish()
    assert "smtp closed default, mail" in text_of(person.get("/circuits"))


def test_queue_is_paused_and_resumed(person, rig):
    rig.task()
    paused = submit(person, person.get("/"), "pause")
    assert "Queue default is paused." in text_of(paused)
    submit(person, paused, "resume")
    assert not rig.describe().paused


def test_reset_closes_only_the_circuit_of_its_row(person, rig):
    task, worker = rig.task(circuit=Circuit("smtp", failures=1, cooldown=600)), rig.worker()
    for group in (None, "eu"):
        task.using(group=group).enqueue()
        worker.work(FAILED | {"trips": True, "delay": 600})
    page = submit(person, person.get("/circuits"), "reset")
    assert [circuit.group for circuit in rig.admin.circuits()] == ["eu"]
    assert "smtp closed default" in text_of(submit(person, page, "reset"))


def test_names_arguments_and_errors_stay_text(person, rig):
    markup = "\"'><blink a=1>{{ 7 * 191 }}"
    task = rig.task(markup, circuit=Circuit(markup, failures=1, cooldown=600))
    id = task.using(key=markup, group=markup, meta={markup: markup}).enqueue(markup, "\ud800", **{markup: 1}).id
    rig.worker().work(FAILED | {"error": markup, "kind": markup, "traceback": markup, "trips": True, "delay": 600})
    rig.admin.pause("default", markup)
    pages = [person.get(page) for page in ("/", "/failures", "/jobs", "/circuits", f"/jobs/{id}")]
    pages += [follow(person, pages[1], "action=delete"), person.get("/jobs", params={"id": markup})]
    pages += [person.get("/jobs", params={"task": markup, "since": markup, "did": markup})]
    for page in pages:
        assert "<blink a=1>" in text_of(page)
        assert "1337" not in text_of(page).replace(id, "").split()
        assert not [each for each in Tags(page).all if each["tag"] == "blink" or "a" in each]
