import pytest

from rerail.store import leases
from tests.store.audit import audit
from tests.store.rig import PREFIX, Rig, TimedStore
from tests.support.servers import TOPOLOGIES, AclServer, flush, primary_of

# What the tests, their clock and the audit use. The tours run with the documented rule alone.
RIG_COMMANDS = ("+incr", "+keys", "+pexpireat", "+ttl", "+type")


@pytest.fixture(scope="package")
def topology(request):
    """One server, unless the test is marked `on_every_topology`."""
    with TOPOLOGIES[getattr(request, "param", "standalone")]() as servers:
        if isinstance(servers, AclServer):
            servers.ask("ACL", "SETUSER", "rerail", *RIG_COMMANDS)
        yield servers


@pytest.fixture
def store_server(topology):
    """The primary that has the rig's queue."""
    return primary_of(topology, PREFIX)


@pytest.fixture
def rig(topology, monkeypatch):
    """On a clock that the test moves. Whatever the test did, the keys must agree at its end."""
    flush(topology)
    rig = Rig(topology.url, TimedStore)
    monkeypatch.setattr(leases, "time", rig.store)
    yield rig
    audit(rig.store, rig.queue)
    rig.store.link.close()
