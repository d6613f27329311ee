"""The dashboard in a real Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from rerail import Circuit
from tests.store.rig import FAILED, Rig
from tests.support.waiting import wait_state
from tests.web.dashboard import PAGES, TOKEN, fail

CHROMIUM = shutil.which("chromium")
OFFLINE = ("--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync")

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH (Debian: apt-get install chromium)")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--no-first-run", *OFFLINE])


@pytest.fixture
def rig(project):
    rig = Rig(project.url)
    yield rig
    rig.store.link.close()


@pytest.fixture
def web(start_web):
    return start_web()


@pytest.fixture
def page(browser, web):
    """Logged in. No script may fail, break the content security policy, or ask another site for anything."""
    with browser.new_context(base_url=web.url) as context:
        page, trouble = context.new_page(), []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and trouble.append(message.text))
        page.on("request", lambda request: request.url.startswith(web.url) or trouble.append(request.url))
        page.goto("/")
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        page.wait_for_url("/")
        yield page
    assert trouble == []


def press(page, name):
    """Reach a control with Tab alone, and press Enter."""
    for _ in range(60):
        page.keyboard.press("Tab")
        if page.evaluate("(e => e.ariaLabel ?? e.textContent)(document.activeElement)").startswith(name):
            with page.expect_navigation():
                return page.keyboard.press("Enter")
    pytest.fail(f"Tab never reached {name!r}")


def test_failure_is_found_retried_as_a_group_and_seen_to_succeed_by_keyboard(page, project):
    module = project.write("""
        @app.task(retry=Retry(max_attempts=2, base_delay=0.01))
        def charge(order):
            if not flagged("fixed"):
                raise ConnectionError(f"no answer for order {order}")
            return "paid"

        app.schedule(charge, "0 9 29 2 *", args=[0], name="leap day")
    """)
    project.start()
    jobs = [module.charge.enqueue(order) for order in range(3)]
    expect(page.locator(".concerns")).to_contain_text("3 jobs dead. jobs.charge: ConnectionError")  # with no reload
    press(page, "Failures")
    press(page, "See the latest job")
    expect(page.locator("details[open]")).to_contain_text("raise ConnectionError")
    project.flag("fixed")
    press(page, "Failures")
    press(page, "Retry… 3 dead jobs")
    expect(page.locator("h1")).to_have_text("Retry 3 jobs?")
    press(page, "Retry 3 jobs")
    expect(page.get_by_role("status")).to_have_text("Retried 3 jobs.")
    expect(page.locator("main")).to_contain_text("No failures")
    assert page.url.endswith("/failures")
    for job in jobs:
        wait_state(job, "succeeded")
    for address, said in {
        f"/jobs/{jobs[0].id}": 'Result"paid"',
        "/pools": "leader",
        "/schedules": "leap day",
        "/": "Nothing needs attention",
    }.items():
        page.goto(address)
        expect(page.locator("main")).to_contain_text(said)
    expect(page.locator(".chart.succeeded strong")).to_have_text("3")


def test_updates_keep_the_focus_on_its_row_and_tracebacks_as_they_were_left(page, rig):
    task = rig.task()
    [id] = fail(rig, task, 1, "KeyError: 'id'", dead=False)
    page.goto("/failures")
    page.get_by_label("Delete… 1 retrying job").focus()
    fail(rig, task, 2)
    expect(page.locator(".groups li")).to_have_count(2)
    expect(page.get_by_label("Delete… 1 retrying job")).to_be_focused()
    page.goto(f"/jobs/{id}")
    page.locator("summary").press("Enter")
    rig.app.job(id).cancel()
    expect(page.locator("h1 .badge")).to_have_text("cancelled")
    expect(page.locator("details pre")).to_be_hidden()


def test_update_never_turns_the_focused_button_into_another(page, rig):
    rig.task()
    for task in ("first", "second"):
        rig.admin.pause("default", task)
    page.reload()
    page.get_by_label("Resume first").focus()
    rig.admin.resume("default", "first")
    expect(page.get_by_label("Resume first")).to_have_count(0)
    assert page.evaluate("document.activeElement.tagName") == "BODY"


def test_page_says_when_it_is_out_of_date_and_recovers(page, redis, web):
    redis.kill()
    expect(page.get_by_role("alert")).to_contain_text("This page is out of date. Redis at")
    redis.start()
    expect(page.get_by_role("alert")).to_be_hidden()
    web.kill()
    expect(page.get_by_role("alert")).to_contain_text("server doesn't answer")


def test_every_page_fits_a_phone_and_follows_the_colour_scheme(page, rig):
    long = "w" * 64
    rig.queue = long
    id = rig.task(long * 3, circuit=Circuit(long, failures=1, cooldown=600)).enqueue(long * 9).id
    rig.worker().work(FAILED | {"error": long * 9, "traceback": long * 9, "trips": True, "delay": 600})
    rig.admin.pause(long, long * 3)
    page.set_viewport_size({"width": 340, "height": 700})
    for address in (*PAGES, f"/jobs/{id}", f"/confirm?action=delete&id={id}"):
        assert page.goto(address).ok
        assert page.evaluate("document.documentElement.scrollWidth") == 340, address
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_page_of_another_origin_cannot_use_the_login(page, rig, web, start_web):
    rig.task()
    page.reload()
    fields = "".join(each.evaluate("e => e.outerHTML") for each in page.locator("form[action$=pause] input").all())
    with page.context.new_page() as other:
        # On another port of the same host, so that the browser sends the cookie along.
        elsewhere, form = start_web().url, f'<form method="post" action="{web.url}/pause">{fields}<button>Go</button>'
        other.route(f"{elsewhere}/**", lambda route: route.fulfill(body=form, content_type="text/html"))
        other.goto(elsewhere)
        other.get_by_role("button").click()
        expect(other.locator("#problem")).to_contain_text("Another site's page")
    assert not rig.describe().paused
