"""Loads a model with sentence-transformers. Slow to import: for child processes only."""

import os
import re
from contextlib import suppress
from pathlib import Path

from sentence_transformers import SentenceTransformer

from pipeline.embedding.hub import check_download, is_cached, repository_of
from pipeline.embedding.model import MAX_TOKENS, REVISIONS, ModelUnavailableError, Prefixes


def load(name: str, device: str, *, download: bool) -> SentenceTransformer:
    """Load from a folder, else from the Hugging Face cache, else, if allowed, from the hub."""

    def load_from(source: str, *, offline: bool) -> SentenceTransformer:
        model = SentenceTransformer(
            source,
            device=device,
            revision=REVISIONS.get(name),
            local_files_only=offline,
            trust_remote_code=False,
        ).float()
        if model.transformers_model is not None:
            model.max_seq_length = min(model.max_seq_length or MAX_TOKENS, MAX_TOKENS)
        return model

    if os.path.isdir(folder := os.path.expanduser(name)):
        return load_from(folder, offline=True)
    if is_cached(name):
        with suppress(Exception):  # an interrupted download fails in many ways
            return load_from(repository_of(name), offline=True)
    if not download:
        raise ModelUnavailableError.because(name, "it is not in the Hugging Face cache")
    check_download(name)
    return load_from(repository_of(name), offline=False)


def prefixes_of(model: SentenceTransformer, name: str) -> Prefixes:
    """Return the model's own prompts, or those that the e5 family needs but does not declare."""
    prompts = {role: prompt for role, prompt in model.prompts.items() if prompt}
    if not prompts and re.search(r"(?<![a-z0-9])e5(?![a-z0-9])", Path(name).name.lower()):
        return Prefixes(query="query: ", passage="passage: ")
    default = prompts.get(model.default_prompt_name or "", "")
    passage = prompts.get("document") or prompts.get("passage") or prompts.get("corpus")
    return Prefixes(query=prompts.get("query", default), passage=passage or default)
