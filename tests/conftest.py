import os

import pytest

from tests.support.project import Project
from tests.support.servers import Server


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch):
    for name in [name for name in os.environ if name.startswith("RERAIL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def redis():
    with Server() as server:
        yield server


@pytest.fixture
def project(tmp_path, redis):
    project = Project(tmp_path, redis.url)
    yield project
    project.close()
