"""The store's tours on every kind of Redis."""

import pytest

from tests.store.rig import Rig
from tests.store.tours import TOURS
from tests.support.servers import TOPOLOGIES


@pytest.fixture(scope="module", params=TOPOLOGIES)
def untouched(request):
    """With the real clock, and with no more than the documented ACL rule."""
    with TOPOLOGIES[request.param]() as servers:
        yield servers


@pytest.mark.parametrize("tour", TOURS)
def test_on_every_topology(untouched, tour):
    # A queue for each tour, which on a Cluster spreads them over the primaries.
    rig = Rig(untouched.url, queue=f"q{TOURS.index(tour)}")
    try:
        tour(rig)
    finally:
        rig.store.link.close()
