"""Fixtures for the tests of tracing lines and commits."""

import pytest

from tests.checkouts import Checkout


@pytest.fixture
def shop(home, monkeypatch):
    """A checkout, which is the current directory."""
    checkout = Checkout(home)
    monkeypatch.chdir(checkout.root)
    return checkout
