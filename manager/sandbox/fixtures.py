"""The pytest fixtures. Installing Watchbill makes them available."""

from __future__ import annotations

from collections.abc import Iterator

import pytest

from manager.sandbox.plane import Sandbox


@pytest.fixture(scope="module")
def sandbox() -> Iterator[Sandbox]:
    """A control plane that the tests of one module share. It takes about four seconds to start."""
    with Sandbox() as started:
        yield started
