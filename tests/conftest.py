"""Every test runs in a scratch home, so that none can see real agents' files or a real store."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# The downloaded model is the one thing shared with the real home.
os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))

AGENT_VARIABLES = ("AGENT_MEMORY_", "CLAUDE", "CODEX_", "GROK_", "CHISEL_", "DEVIN_", "XDG_")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(AGENT_VARIABLES):
            monkeypatch.delenv(name)
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("AGENT_MEMORY_HOME", str(tmp_path / "store"))
    return home


@pytest.fixture
def anyio_backend():
    return "asyncio"
