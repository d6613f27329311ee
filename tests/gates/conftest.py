import pytest

from tests.support.waiting import wait_for


@pytest.fixture
def parked():
    """Wait until the default queue has this many parked jobs."""

    def wait(app, count):
        wait_for(lambda: [queue.parked for queue in app.admin.queues() if queue.name == "default"] == [count])

    return wait
