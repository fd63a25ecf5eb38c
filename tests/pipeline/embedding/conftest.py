"""Fixtures for the embedding tests: the default model, its encoder and some passages."""

import pytest

from pipeline.embedding.model import DEFAULT_MODEL, model_folder
from tests.systems import require_model_libraries

NEED_NO_LIBRARY = ("test_chunks", "test_model")


class ModuleThatNeedsLibraries(pytest.Module):
    """A file of tests that is skipped, before it is imported, where the model cannot run."""

    def collect(self):
        require_model_libraries()
        return super().collect()


def pytest_pycollect_makemodule(module_path, parent):
    kind = pytest.Module if module_path.stem in NEED_NO_LIBRARY else ModuleThatNeedsLibraries
    return kind.from_parent(parent, path=module_path)


@pytest.fixture(scope="session")
def prepared_folder(prepared_models):
    return model_folder(prepared_models, DEFAULT_MODEL)


@pytest.fixture(scope="session")
def encoder(prepared_folder):
    from pipeline.embedding.encoder import OnnxEncoder

    return OnnxEncoder(prepared_folder)


@pytest.fixture
def passages():
    return [
        "The flaky test was a race between the file watcher and the first sweep. " * 5,
        "ok",
        "We chose PostgreSQL for the team server because it handles concurrent writers.",
        "def parse(line: bytes) -> Turn:\n    return Turn(**orjson.loads(line))",
    ]
