import re
import subprocess

import pytest
from starlette.testclient import TestClient

from tests.store.rig import Rig
from tests.support.project import RERAIL
from tests.support.servers import Server
from tests.web.dashboard import BEARER, TOKEN, check_against_description, logged_in, web_app


@pytest.fixture(scope="package")
def web_redis():
    with Server() as server:
        yield server


@pytest.fixture
def url(web_redis):
    web_redis.ask("FLUSHALL")
    return web_redis.url


@pytest.fixture
def rig(url):
    rig = Rig(url)
    yield rig
    rig.store.link.close()


@pytest.fixture
def site(url):
    app = web_app(url, max_payload=10_000)
    yield app
    app.state.site.admin.store.link.close()


@pytest.fixture
def api(site):
    client = TestClient(site, base_url="http://testserver/api/v1", headers=BEARER)
    client.event_hooks = {"response": [check_against_description]}
    return client


@pytest.fixture
def person(site):
    return logged_in(site)


@pytest.fixture
def start_web(project):
    """Starts `rerail web` on the project's Redis. The process has `url` and `printed_token`."""
    started = []

    def start(*args, **settings):
        process = subprocess.Popen(
            [RERAIL, "web", "--listen", "127.0.0.1:0", *args],
            cwd=project.folder,
            env=project.env(**{"web_token": TOKEN} | settings),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        started.append(process)
        process.url = re.fullmatch(r"Dashboard: (\S+)/.*\n", process.stdout.readline())[1]
        process.printed_token = process.stdout.readline().removeprefix("Token: ").strip()
        return process

    yield start
    for process in started:
        process.kill()
        process.communicate()
