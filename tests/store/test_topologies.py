"""The store's tours on every kind of Redis."""

import pytest

from tests.store.rig import Rig
from tests.store.tours import TOURS
from tests.support.servers import TOPOLOGIES


@pytest.fixture(scope="module", params=TOPOLOGIES)
def topology(request):
    with TOPOLOGIES[request.param]() as servers:
        yield servers


@pytest.mark.parametrize("tour", TOURS)
def test_on_every_topology(topology, tour):
    # A queue for each tour, which on a Cluster spreads them over the primaries.
    rig = Rig(topology.url, queue=f"q{TOURS.index(tour)}")
    try:
        tour(rig)
    finally:
        rig.store.link.close()
