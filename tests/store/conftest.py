import pytest

from rerail.store import leases
from tests.store.audit import audit
from tests.store.rig import Rig, TimedStore
from tests.support.servers import Server


@pytest.fixture(scope="package")
def store_server():
    with Server() as server:
        yield server


@pytest.fixture
def rig(store_server, monkeypatch):
    """On a clock that the test moves. Whatever the test did, the keys must agree at its end."""
    store_server.ask("FLUSHALL")
    rig = Rig(store_server.url, TimedStore)
    monkeypatch.setattr(leases, "time", rig.store)
    yield rig
    audit(rig.store, rig.queue)
    rig.store.link.close()
