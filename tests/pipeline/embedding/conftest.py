"""Fixtures for the embedding tests: the default model, its encoder and some passages."""

import pytest

from pipeline.embedding.encoder import OnnxEncoder
from pipeline.embedding.model import DEFAULT_MODEL, model_folder


@pytest.fixture(scope="session")
def prepared_folder(prepared_models):
    return model_folder(prepared_models, DEFAULT_MODEL)


@pytest.fixture(scope="session")
def encoder(prepared_folder):
    return OnnxEncoder(prepared_folder)


@pytest.fixture
def passages():
    return [
        "The flaky test was a race between the file watcher and the first sweep. " * 5,
        "ok",
        "We chose PostgreSQL for the team server because it handles concurrent writers.",
        "def parse(line: bytes) -> Turn:\n    return Turn(**orjson.loads(line))",
    ]
