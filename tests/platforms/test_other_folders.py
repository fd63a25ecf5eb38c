"""Gemini and Devin keep sessions in other folders too, mostly on macOS."""

import pytest

from tests.sources.homes import expected_sessions, install, stored_sessions
from tests.support import ingest


@pytest.mark.parametrize(
    ("runtime", "usual", "other"),
    [
        ("gemini-cli", ".gemini", ".cache/.gemini"),
        ("devin", ".local/share/devin/cli", ".local/share/devin/cli-next"),
        ("devin", ".local/share/devin/cli", "Library/Application Support/devin/cli"),
    ],
)
def test_sessions_are_found_there(home, runtime, usual, other):
    install(runtime, home)
    (home / other).parent.mkdir(parents=True, exist_ok=True)
    (home / usual).rename(home / other)
    ingest()
    assert stored_sessions().keys() == expected_sessions(runtime).keys()
