"""Exports and the GPU path, compared with sentence-transformers itself.

Whatever needs PyTorch is imported by fixtures. Importing it takes seconds, and at the top of this
file every worker would pay that while collecting.
"""

import gc
import os
import stat
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import numpy as np
import pytest

from pipeline.embedding import gpu
from pipeline.embedding.encoder import OnnxEncoder
from pipeline.embedding.model import (
    DEFAULT_MODEL,
    GRAPH,
    TOKENIZER,
    ModelUnavailableError,
    is_prepared,
)

# Tracing warns freely; in use, it runs in a child whose output is discarded.
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module", autouse=True)
def _import_pytorch():
    """Import PyTorch with the garbage collector off, and keep it out of later collections."""
    gc.disable()
    try:
        import_module("pipeline.embedding.export")
        gc.freeze()
    finally:
        gc.enable()


@pytest.fixture
def prepare():
    """The `prepare` function, imported late because it loads PyTorch."""
    from pipeline.embedding.export import prepare

    return prepare


@pytest.fixture
def layers():
    """The modules that sentence-transformers builds a model from."""
    from sentence_transformers.sentence_transformer import modules

    return modules


@pytest.fixture
def original(prepared_models):
    """The default model, as sentence-transformers loads it."""
    import torch

    from pipeline.embedding.pretrained import load

    torch.manual_seed(0)
    return load(DEFAULT_MODEL, "cpu", download=False)


@pytest.fixture
def transformer(original, passages):
    """The default model's first layer with a small vocabulary, which is quick to export."""
    tokenizer = original.tokenizer.train_new_from_iterator(passages, vocab_size=400)
    original[0].processor = tokenizer
    bert = original.transformers_model
    bert.encoder.layer = bert.encoder.layer[:1]
    bert.config.num_hidden_layers = 1
    bert.resize_token_embeddings(len(tokenizer))
    return original[0]


@pytest.fixture
def save(tmp_path):
    """A function that builds a model from modules and saves it to a folder."""
    from sentence_transformers import SentenceTransformer

    def save(*modules, **settings):
        model = SentenceTransformer(modules=list(modules), device="cpu", **settings)
        model.save(str(tmp_path / "local"), create_model_card=False)
        return model, str(tmp_path / "local")

    return save


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "models" / "prepared"


def agree(vectors, model, texts, prefix=""):
    """Return whether the vectors match those that the model gives for the texts."""
    # One at a time, since a batch would be padded to the length of its longest text.
    expected = model.encode(
        [prefix + text for text in texts], batch_size=1, normalize_embeddings=True
    )
    return np.vecdot(vectors, expected).min() >= 0.99


def test_the_default_model_agrees_with_the_original(encoder, original, passages):
    texts = [*passages, "far more than the model can read " * 100]
    expected = original.encode(texts, batch_size=1, normalize_embeddings=True)
    assert np.vecdot(encoder.encode_passages(texts), expected).min() >= 0.993
    assert np.vecdot([encoder.encode_query(text) for text in texts], expected).min() >= 0.993


@pytest.mark.parametrize("activation", ["gelu", "silu"])
def test_a_modernbert_is_written_from_its_weights(
    activation, transformer, layers, save, prepare, folder, passages, tmp_path
):
    from transformers import ModernBertConfig, ModernBertModel

    config = ModernBertConfig(
        vocab_size=len(transformer.tokenizer),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=3,
        num_attention_heads=2,
        local_attention=8,
        hidden_activation=activation,
        initializer_range=0.1,  # or the layers would change a vector too little to be tested
        **{f"{role}_token_id": 1 for role in ("pad", "bos", "eos", "cls", "sep")},
    )
    ModernBertModel(config).save_pretrained(tmp_path / "random")
    transformer.tokenizer.save_pretrained(tmp_path / "random")
    model, name = save(layers.Transformer(str(tmp_path / "random")), layers.Pooling(64, "cls"))
    prepare(folder, name)
    assert b"RotaryEmbedding" in (folder / GRAPH).read_bytes()  # a traced graph has no such step
    assert agree(OnnxEncoder(folder).encode_passages(passages), model, passages)


def test_the_e5_family_gets_the_prefixes_that_it_does_not_declare(original):
    from pipeline.embedding.pretrained import prefixes_of

    assert prefixes_of(original, "intfloat/e5-small-v2").passage == "passage: "
    assert prefixes_of(original, DEFAULT_MODEL).passage == ""


def test_prepared_files_are_for_their_owner_only(prepared_models):
    for path in (prepared_models, *prepared_models.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)


def test_a_local_model_keeps_its_modules_prompts_and_length(
    transformer, layers, save, prepare, folder, passages
):
    transformer.max_seq_length = 24
    prompts = {"query": "find: ", "passage": "text: "}
    model, name = save(
        transformer, layers.Pooling(384, "max"), layers.Dense(384, 32), prompts=prompts
    )
    prepare(folder, name)
    encoder = OnnxEncoder(folder)
    assert agree(encoder.encode_passages(passages), model, passages, "text: ")
    assert agree([encoder.encode_query("ok")], model, ["ok"], "find: ")


def test_a_static_model_is_exported_too(original, layers, save, prepare, folder, passages):
    model, name = save(layers.StaticEmbedding(original.tokenizer, embedding_dim=16))
    prepare(folder, name)
    encoder = OnnxEncoder(folder)
    assert agree(encoder.encode_passages(passages), model, passages)
    assert np.linalg.norm(encoder.encode_query("")) == pytest.approx(1)


def test_a_model_that_int8_would_ruin_keeps_its_precision(
    transformer, layers, save, prepare, folder, passages
):
    transformer.model.embeddings.word_embeddings.weight.data[1, 0] = 1000
    model, name = save(transformer, layers.Pooling(384))
    prepare(folder, name)
    assert agree(OnnxEncoder(folder).encode_passages(passages), model, passages)


def test_an_export_that_disagrees_is_refused_and_leaves_nothing(
    transformer, layers, save, prepare, folder
):
    pooling = layers.Pooling(384, include_prompt=False)
    _, name = save(transformer, pooling, prompts={"query": "a long instruction, unpooled: " * 5})
    with pytest.raises(ValueError, match="disagrees with the original"):
        prepare(folder, name)
    assert os.listdir(folder.parent) == [".lock"]


def test_racing_exports_replace_leftovers_with_one_whole_folder(
    transformer, layers, save, prepare, folder
):
    _, name = save(transformer, layers.Pooling(384))
    for leftover in (folder, folder.with_name(".draft")):
        leftover.mkdir(parents=True)
        (leftover / TOKENIZER).write_text("{")
    with ThreadPoolExecutor() as pool:
        list(pool.map(prepare, [folder] * 2, [name] * 2))
    assert is_prepared(folder)
    assert OnnxEncoder(folder).encode_query("ok").shape == (384,)
    assert sorted(os.listdir(folder.parent)) == [".lock", folder.name]


def test_a_device_gives_the_originals_vectors(encoder, original, passages):
    encode = gpu.on_device(DEFAULT_MODEL, "cpu", fallback=encoder.encode_passages)
    expected = original.encode(passages, normalize_embeddings=True)
    assert np.allclose(encode(passages), expected, atol=1e-5)


def test_a_device_that_cannot_be_used_leaves_the_work_to_onnx(encoder, passages):
    encode = gpu.on_device(DEFAULT_MODEL, "cuda:99", fallback=encoder.encode_passages)
    assert np.array_equal(encode(passages), encoder.encode_passages(passages))


def test_a_device_that_was_asked_for_and_cannot_be_used_is_reported(prepared_models):
    with pytest.raises(ModelUnavailableError, match=r"embedding\.device .* is cuda:99"):
        gpu.on_device(DEFAULT_MODEL, "cuda:99", fallback=None)
