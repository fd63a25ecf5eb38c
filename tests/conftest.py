"""Every test runs in a scratch home, so that none can see real agents' files or a real store."""

import fcntl
import os
import shutil
from pathlib import Path

import anyio
import pytest
from hypothesis import settings

from agent_memory.home import Home
from agent_memory.hooks import locks
from pipeline.embedding.child import embedder
from pipeline.embedding.model import DEFAULT_MODEL
from tests.real_codegraph import codegraph, indexed_shop, shop_with_index  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# The downloaded model is the one thing shared with the real home.
os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))

AGENT_VARIABLES = (
    "AGENT_MEMORY_", "CHISEL_", "CLAUDE", "CODEX_", "COPILOT_", "CURSOR_", "DEVIN_", "GEMINI_",
    "GROK_", "OPENCODE", "XDG_",
)  # fmt: skip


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
def bare_path(tmp_path, monkeypatch):
    """The only folder on PATH, with a shell and no agent or service manager of this machine's."""
    (folder := tmp_path / "bin").mkdir()
    (folder / "sh").symlink_to(shutil.which("sh"))
    monkeypatch.setenv("PATH", str(folder))
    return folder


@pytest.fixture
def no_pass(home):
    """Makes hooks believe that a pass is under way."""
    Home().create()
    with locks.Lock(Home().folder / locks.DETACHED) as lock:
        assert lock.take()
        yield


@pytest.fixture
def site(home):
    """A running server, with a browser that is signed in to it."""
    from tests.serving import serving  # slow to import

    with serving() as site:
        yield site


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def prepared_models(tmp_path_factory):
    """A folder of models that holds the real default one. Copy it before changing it."""
    run = tmp_path_factory.getbasetemp()
    # Workers share it: one prepares it, and the rest wait.
    models = (run.parent if "PYTEST_XDIST_WORKER" in os.environ else run) / "models"

    async def prepare():
        async with embedder(models, DEFAULT_MODEL):
            pass

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        with (models.parent / "models.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            anyio.run(prepare)
    return models


@pytest.fixture
def model(prepared_models, home):
    """Gives this test's store the real model."""
    Home().create()
    shutil.copytree(prepared_models, Home().models, copy_function=os.link)


@pytest.fixture
def offline(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "empty"))
    monkeypatch.delenv("HF_HUB_CACHE", raising=False)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
