"""Checks whether a model is cached or can be downloaded, without the slow import of torch."""

import os

import huggingface_hub as hub
from huggingface_hub.errors import (
    HfHubHTTPError,
    HFValidationError,
    OfflineModeIsEnabled,
    RemoteEntryNotFoundError,
    RepositoryNotFoundError,
)

from pipeline.embedding.model import REVISIONS, ModelUnavailableError

HUB_TIMEOUT_SECONDS = 5
MODULES = "modules.json"


def repository_of(name: str) -> str:
    """Return the Hugging Face repository that a model's name refers to."""
    return name if "/" in name else f"sentence-transformers/{name}"


def is_cached(name: str) -> bool:
    """Return whether the Hugging Face cache has the model's list of modules.

    Offline, a missing list would silently be taken to mean mean pooling.
    """
    cache = os.environ.get("SENTENCE_TRANSFORMERS_HOME")
    try:
        found = hub.try_to_load_from_cache(repository_of(name), MODULES, cache, REVISIONS.get(name))
    except HFValidationError:
        return False
    return found is not None


def check_download(name: str) -> None:
    """Raise ModelUnavailableError if the model cannot be downloaded."""
    if obstacle := _obstacle_to_download(repository_of(name)):
        raise ModelUnavailableError.because(name, obstacle)


def _obstacle_to_download(repository: str) -> str | None:
    """Return why a download would fail, or None.

    It asks the hub once. Left to themselves, the libraries retry every file for minutes.
    """
    try:
        url = hub.hf_hub_url(repository, MODULES, revision=REVISIONS.get(repository))
        hub.get_hf_file_metadata(url, timeout=HUB_TIMEOUT_SECONDS)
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
