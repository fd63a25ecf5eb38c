"""The ONNX encoder, run on the default model."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pipeline.embedding.encoder import OnnxEncoder, shared_encoder
from pipeline.embedding.model import GRAPH, PREFIXES, TOKENIZER, WEIGHTS, ModelUnavailableError


def test_a_query_is_nearest_to_the_passage_that_answers_it(encoder, passages):
    scores = encoder.encode_passages(passages) @ encoder.encode_query("which database did we pick?")
    assert "PostgreSQL" in passages[scores.argmax()]


def test_threads_that_ask_at_once_share_one_copy_of_the_model(prepared_folder):
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(shared_encoder, [prepared_folder] * 4))) == 1


def test_a_vector_does_not_depend_on_the_texts_around_it(encoder, passages):
    alone = [encoder.encode_passages([text])[0] for text in passages]
    assert np.vecdot(encoder.encode_passages(passages), alone).min() > 0.9999


@pytest.mark.parametrize(
    "text",
    ["", " \n", "\0", "half \ud83d", "日本語 🙂", "word " * 5000],
    ids=lambda t: ascii(t[:8]),
)
def test_any_text_gets_a_unit_vector(encoder, text):
    for vector in (encoder.encode_query(text), *encoder.encode_passages([text])):
        assert (vector.shape, vector.dtype) == ((384,), np.float32)
        assert np.linalg.norm(vector) == pytest.approx(1, abs=1e-5)


def test_no_texts_give_no_rows(encoder):
    assert encoder.encode_passages([]).shape == (0, 384)


@pytest.mark.parametrize("file", [GRAPH, WEIGHTS, TOKENIZER, PREFIXES])
def test_a_damaged_folder_is_reported_with_the_remedy(prepared_folder, tmp_path, capfd, file):
    folder = shutil.copytree(prepared_folder, tmp_path / prepared_folder.name)
    os.truncate(folder / file, (folder / file).stat().st_size // 2)
    with pytest.raises(ModelUnavailableError, match=r"granite.*damaged; delete it"):
        OnnxEncoder(folder)
    assert capfd.readouterr() == ("", "")


def test_a_reader_imports_no_torch_and_leaves_no_telemetry(prepared_folder, home, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    reader = """
import pathlib, sys
import pipeline.embedding.model
assert "numpy" not in sys.modules
from pipeline.embedding.encoder import OnnxEncoder
OnnxEncoder(pathlib.Path(sys.argv[1])).encode_query("hello")
assert not {"torch", "transformers", "sentence_transformers"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", reader, prepared_folder], check=True)
    assert not list(home.iterdir())
