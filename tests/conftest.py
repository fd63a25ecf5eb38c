"""Every test runs in a scratch home, so that none can see real agents' files or a real store."""

import fcntl
import gc
import os
import shutil
import signal
import sys
import tempfile
from hashlib import sha256
from pathlib import Path

import anyio
import pytest
from hypothesis import settings

from agent_memory.core import store_files
from agent_memory.core.home import Home
from agent_memory.runtime import locks
from pipeline.embedding.child import embedder
from pipeline.embedding.model import DEFAULT_MODEL
from tests.real_codegraph import codegraph, indexed_shop, shop_with_index  # noqa: F401
from tests.systems import require_model_libraries

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# The downloaded model is the one thing shared with the real home.
os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))

# The workers already fill the cores, and PyTorch's and NumPy's threads would spin waiting for one.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

AGENT_VARIABLES = (
    "AGENT_MEMORY_", "ANTIGRAVITY_", "CHISEL_", "CLAUDE", "CODEX_", "COPILOT_", "CURSOR_",
    "DEVIN_", "GEMINI_", "GROK_", "OPENCODE", "XDG_",
)  # fmt: skip

# A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

MEMORY_FOLDER = "/dev/shm"
MEMORY_NEEDED_BYTES = 2 << 30

_FAILED = pytest.StashKey[bool]()


def pytest_configure():
    """Put off garbage collection until the tests are collected, and choose the scratch folder.

    Scratch files are kept in memory where there is room, unless TMPDIR names a place for them.
    Nearly every test creates databases, and on a disk it would wait for them to be flushed.
    """
    gc.set_threshold(500_000)
    if "TMPDIR" not in os.environ and _can_hold_scratch_files(MEMORY_FOLDER):
        os.environ["TMPDIR"] = tempfile.tempdir = MEMORY_FOLDER


def _can_hold_scratch_files(folder):
    if sys.platform != "linux" or not os.access(folder, os.W_OK):
        return False
    runs_programs = not os.statvfs(folder).f_flag & os.ST_NOEXEC
    return runs_programs and shutil.disk_usage(folder).free >= MEMORY_NEEDED_BYTES


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Use two workers more than there are cores, since some tests mostly wait for a process."""
    return (os.cpu_count() or 1) + 2


def pytest_collection_modifyitems(items):
    """Run the tests that import PyTorch first, so that one worker pays for that and not all.

    An idle worker takes tests from the end of another's share.
    """
    items.sort(key=lambda item: item.path.name != "test_export.py")


def pytest_collection_finish():
    """Keep the garbage collector from walking through every imported module, again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Empty the folder of a test that has passed, since a whole run writes gigabytes.

    The folder itself stays. Otherwise pytest would give its name to a later test, in which a
    detached process of this one might still write.
    """
    report = yield
    if report.failed:
        item.stash[_FAILED] = True
    folder = (item.funcargs or {}).get("tmp_path")
    if report.when == "teardown" and folder and _FAILED not in item.stash:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(exist_ok=True)
    return report


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty HOME and a store folder beside it, with the agents' own variables cleared."""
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
    folder = tmp_path / "bin"
    folder.mkdir()
    (folder / "sh").symlink_to(shutil.which("sh"))
    monkeypatch.setenv("PATH", str(folder))
    return folder


@pytest.fixture
def no_pass(home):
    """Hold the lock of the detached ingest pass, so that hooks start none."""
    Home().create()
    with locks.Lock(Home().folder / store_files.DETACHED_PASS_LOCK) as lock:
        assert lock.take()
        yield


@pytest.fixture
def site(home):
    """A running server, with a browser that is signed in to it."""
    from tests.web_server import serving  # slow to import

    with serving() as site:
        yield site


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def prepared_models(pytestconfig, tmp_path_factory):
    """A folder of models that holds the real default one. Copy it before changing it.

    It is kept between runs, for as long as the code and the libraries that made it are the same.
    """
    require_model_libraries()
    from pipeline.embedding.hub import is_cached  # its library reads HF_HOME as it is imported

    root = pytestconfig.rootpath
    kept = pytestconfig.cache.mkdir("models")
    inputs = [root / "constraints.txt", *sorted(root.glob("pipeline/embedding/*.py"))]
    models = kept / sha256(b"".join(map(Path.read_bytes, inputs))).hexdigest()

    async def prepare():
        async with embedder(models, DEFAULT_MODEL):
            pass

    with pytest.MonkeyPatch.context() as patch, (kept / "lock").open("w") as lock:
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        fcntl.flock(lock, fcntl.LOCK_EX)  # one worker prepares it, and the rest wait
        for folder in kept.glob("*/"):
            if folder != models or not is_cached(DEFAULT_MODEL):  # some tests load the original
                shutil.rmtree(folder)
        anyio.run(prepare)
    return shutil.copytree(models, tmp_path_factory.mktemp("prepared") / "models")


@pytest.fixture
def model(prepared_models, home):
    """Give this test's store the real embedding model."""
    Home().create()
    shutil.copytree(prepared_models, Home().models, copy_function=os.link)


@pytest.fixture
def offline(tmp_path, monkeypatch):
    """Make the embedding model unavailable: not cached, and not downloadable."""
    monkeypatch.setenv("HF_HOME", str(tmp_path / "empty"))
    monkeypatch.delenv("HF_HUB_CACHE", raising=False)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
