"""The `brownout` fixture. pytest finds it once the package is installed."""

from collections.abc import Iterator

import pytest

from brownout import Brownout


@pytest.fixture
def brownout() -> Iterator[Brownout]:
    """A Brownout whose targets, faults and subjects end with the test."""
    with Brownout.start() as server:
        yield server
