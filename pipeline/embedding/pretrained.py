"""Loads a model with sentence-transformers. Slow to import: for child processes only."""

import os
import re
from contextlib import suppress
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub.errors import (
    HfHubHTTPError,
    HFValidationError,
    OfflineModeIsEnabled,
    RemoteEntryNotFoundError,
    RepositoryNotFoundError,
)
from sentence_transformers import SentenceTransformer

from pipeline.embedding.model import ModelUnavailableError, Prefixes

HUB_TIMEOUT_SECONDS = 5
MODULES = "modules.json"


def load(name: str, device: str, *, download: bool) -> SentenceTransformer:
    """Load from a folder, else from the Hugging Face cache, else, if allowed, from the hub."""

    def load_from(source: str, *, offline: bool) -> SentenceTransformer:
        return SentenceTransformer(
            source, device=device, local_files_only=offline, trust_remote_code=False
        ).float()

    if os.path.isdir(folder := os.path.expanduser(name)):
        return load_from(folder, offline=True)
    repository = name if "/" in name else f"sentence-transformers/{name}"
    with suppress(Exception):  # an interrupted download fails in many ways
        # Offline, a missing list of modules would silently be taken to mean mean pooling.
        cache = os.environ.get("SENTENCE_TRANSFORMERS_HOME")
        if hub.try_to_load_from_cache(repository, MODULES, cache) is not None:
            return load_from(repository, offline=True)
    if not download:
        raise ModelUnavailableError.because(name, "it is not in the Hugging Face cache")
    if obstacle := _obstacle_to_download(repository):
        raise ModelUnavailableError.because(name, obstacle)
    return load_from(repository, offline=False)


def prefixes_of(model: SentenceTransformer, name: str) -> Prefixes:
    """The model's own prompts, else those that the e5 family needs but does not declare."""
    prompts = {role: prompt for role, prompt in model.prompts.items() if prompt}
    if not prompts and re.search(r"(?<![a-z0-9])e5(?![a-z0-9])", Path(name).name.lower()):
        return Prefixes(query="query: ", passage="passage: ")
    default = prompts.get(model.default_prompt_name or "", "")
    passage = prompts.get("document") or prompts.get("passage") or prompts.get("corpus")
    return Prefixes(query=prompts.get("query", default), passage=passage or default)


def _obstacle_to_download(repository: str) -> str | None:
    """Ask the hub once: left to themselves, the libraries retry every file for minutes."""
    try:
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, MODULES), timeout=HUB_TIMEOUT_SECONDS)
    except RemoteEntryNotFoundError:
        pass  # a plain transformers model
    except (HFValidationError, RepositoryNotFoundError):
        return "it is neither a folder nor a model that Hugging Face offers"
    except HfHubHTTPError as error:
        return f"Hugging Face refused the download (HTTP {error.response.status_code})"
    except OfflineModeIsEnabled:
        return "it is not downloaded yet, and HF_HUB_OFFLINE is set"
    except Exception as error:
        return f"it is not downloaded yet, and Hugging Face cannot be reached ({error})"
    return None
