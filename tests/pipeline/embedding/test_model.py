"""Where a prepared model is kept on disk."""

from pathlib import Path

from pipeline.embedding.model import ModelUnavailableError, is_prepared, model_folder

NAMES = ["a/b", "a-b", "A/b", "../a/b", "/a/b", "", ".", "..", "~/模型", "x" * 999, "a\0b"]


def test_every_name_has_a_folder_of_its_own_directly_under_models():
    folders = [model_folder(Path("/models"), name) for name in NAMES]
    assert len({folder.name.lower() for folder in folders}) == len(NAMES)
    assert all(folder.parent == Path("/models") and len(folder.name) < 100 for folder in folders)


def test_a_missing_or_empty_folder_is_not_prepared(tmp_path):
    assert not is_prepared(tmp_path / "missing")
    assert not is_prepared(tmp_path)


def test_a_failure_is_one_line_with_the_model_and_a_cause():
    wordy = ModelUnavailableError.because("a/b", OSError("\ndisk full\nSee the manual."))
    assert str(wordy) == "Embedding model a/b is unavailable: disk full"
    assert str(ModelUnavailableError.because("a/b", MemoryError())).endswith("MemoryError")
