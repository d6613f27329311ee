"""The fixture that Rerail installs into pytest."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from rerail.testing import Pool


@pytest.fixture
def rerail_pool() -> Iterator[Callable[..., "Pool"]]:
    """`rerail_pool("module:app", **settings)` starts a real pool on a private Redis, until the test ends."""
    from rerail.testing import Pool  # every run of pytest loads this module, and few need the worker's libraries

    with ExitStack() as pools:
        yield lambda app, **settings: pools.enter_context(Pool(app, **settings))
