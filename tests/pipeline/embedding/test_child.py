"""The embedding child process: its results, its failures and its lifetime."""

import fcntl
import signal
import subprocess
import sys
import time
from contextlib import suppress

import anyio
import numpy as np
import psutil
import pytest

from pipeline.embedding import gpu, worker
from pipeline.embedding.child import embedder
from pipeline.embedding.model import DEFAULT_MODEL, ModelUnavailableError

pytestmark = pytest.mark.anyio

PARENT = """
import anyio, pathlib, sys
from pipeline.embedding.child import embedder

async def main():
    async with embedder(pathlib.Path(sys.argv[1]), sys.argv[2]) as model:
        await model.encode(["a long while " * 200] * 10_000)

anyio.run(main)
"""


def workers(parent=None):
    """Return the embedding workers among a process's descendants, by default this one's."""
    found = []
    for process in psutil.Process(parent).children(recursive=True):
        with suppress(psutil.Error):
            if worker.__name__ in process.cmdline():
                found.append(process)
    return found


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def eventually(condition):
    """Wait until `condition` returns something true, and return that."""
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


async def test_concurrent_calls_each_get_their_own_vectors(prepared_models, encoder, passages):
    async def check(texts):
        vectors = await model.encode(texts)
        assert (vectors.shape, vectors.dtype) == ((len(texts), 384), np.float32)
        assert np.all(np.vecdot(vectors, encoder.encode_passages(texts)) > 0.99)

    async with (
        embedder(prepared_models, DEFAULT_MODEL) as model,
        anyio.create_task_group() as calls,
    ):
        for texts in (passages, passages[::-1], [], ["half \ud83d"], ["ok"] * 256):
            calls.start_soon(check, texts)


async def test_the_child_is_polite_and_ends_with_the_block(prepared_models, capfd):
    async with embedder(prepared_models, DEFAULT_MODEL) as model:
        (child,) = workers()
        child.send_signal(signal.SIGINT)
        assert len(await model.encode(["still here"])) == 1
        assert child.nice() >= worker.NICENESS
    assert has_ended(child)
    assert capfd.readouterr() == ("", "")


@pytest.mark.skipif(sys.platform != "linux" or bool(gpu.likely_device()), reason="Linux, no GPU")
async def test_a_prepared_model_needs_neither_torch_nor_the_hub(
    prepared_models, tmp_path, monkeypatch
):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "empty"))
    async with embedder(prepared_models, DEFAULT_MODEL) as model:
        await model.encode(["hello"])
        (child,) = workers()
        assert not any("libtorch" in mapped.path for mapped in child.memory_maps())


async def test_a_project_with_its_own_pipeline_cannot_shadow_ours(
    prepared_models, tmp_path, monkeypatch
):
    (tmp_path / "pipeline").mkdir()
    (tmp_path / "pipeline" / "__init__.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", ".")
    async with embedder(prepared_models, DEFAULT_MODEL) as model:
        assert len(await model.encode(["hello"])) == 1


async def test_a_model_that_cannot_be_fetched_is_reported_quietly(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "empty"))
    with pytest.raises(ModelUnavailableError, match=f"{DEFAULT_MODEL} .* not downloaded yet"):
        async with embedder(tmp_path / "models", DEFAULT_MODEL):
            pass
    assert not workers()
    assert capfd.readouterr() == ("", "")


async def test_every_call_reports_a_child_that_died(prepared_models):
    async with embedder(prepared_models, DEFAULT_MODEL) as model:
        workers()[0].kill()
        for _ in range(2):
            with pytest.raises(ModelUnavailableError, match=f"{DEFAULT_MODEL} .* died"):
                await model.encode(["hello " * 100_000])


async def test_a_cancelled_call_never_answers_the_next(prepared_models):
    async with embedder(prepared_models, DEFAULT_MODEL) as model:
        with anyio.move_on_after(0.1):
            await model.encode(["a long while " * 200] * 10_000)
        with pytest.raises(ModelUnavailableError):
            await model.encode(["hello"])


async def test_cancelling_during_preparation_ends_the_child(tmp_path):
    with anyio.move_on_after(0.3) as scope:
        async with embedder(tmp_path / "models", DEFAULT_MODEL):
            pass
    assert scope.cancelled_caught
    assert not workers()


@pytest.mark.parametrize("job", ["prepare", "encode"])
def test_a_busy_child_dies_with_a_parent_that_is_killed(prepared_models, tmp_path, job):
    models = prepared_models if job == "encode" else tmp_path
    with (models / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # so that an export could never end by itself
        parent = subprocess.Popen([sys.executable, "-c", PARENT, models, DEFAULT_MODEL])
        try:
            (child,) = eventually(lambda: workers(parent.pid))
            eventually(lambda: child.cpu_times().user > 0.5)
        finally:
            parent.kill()
            parent.wait()
        eventually(lambda: has_ended(child))
