"""The command and environment that the service runs.

A service manager passes on nothing from the shell, so every variable that matters is saved.
"""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from agent_memory.core import store_files
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from sources.registry import SOURCES

# Variables are saved by name, never by prefix: HF_TOKEN has the same prefix as HF_HOME.
_PATHS = (
    "HF_HOME",
    "HF_HUB_CACHE",
    "HUGGINGFACE_HUB_CACHE",
    "HF_XET_CACHE",
    "HF_TOKEN_PATH",
    "SENTENCE_TRANSFORMERS_HOME",
    "XDG_CACHE_HOME",
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
)
_PATH_LISTS = ("SSL_CERT_DIR",)
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
_URLS = ("HF_ENDPOINT", *_PROXIES, *map(str.lower, _PROXIES))
_SETTINGS = (
    "HF_HUB_OFFLINE",
    "TRANSFORMERS_OFFLINE",
    "HF_HUB_DISABLE_XET",
    "HF_HUB_DISABLE_IMPLICIT_TOKEN",
    "HF_HUB_DOWNLOAD_TIMEOUT",
    "HF_HUB_ETAG_TIMEOUT",
    "NO_PROXY",
    "no_proxy",
    "CUDA_VISIBLE_DEVICES",
)
_CREDENTIALS = re.compile("[@?]")  # a bare user name, or a query, can be a token too
_UNWRITABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Job:
    """What the service manager is to run."""

    command: list[str]
    environment: dict[str, str]
    errors: Path  # where the watcher's stderr goes


def errors_file(home: Home) -> Path:
    """Return the file that receives the service's stderr."""
    return home.folder / store_files.SERVICE_ERRORS


def current_job(home: Home) -> Job:
    """Return the job that runs this installation's watcher over the files this process sees."""
    # Not resolved: a virtual environment's python is a link to one that lacks our packages.
    python = os.path.abspath(sys.executable)
    environment = _environment(home)
    for name, value in {"The path of Python": python, **environment}.items():
        if _UNWRITABLE.search(value):
            raise UserError(
                f"{name} has a control character or is not UTF-8, so a service cannot be given"
                f" it: {value!a}. Change it, then install again."
            )
    command = [python, "-I", "-m", "agent_memory", "ingest", "--watch"]
    return Job(command, environment, errors_file(home))


def withheld_variables() -> list[str]:
    """Return the variables that are set, but are not saved because they may hold a secret."""
    return [name for name in _URLS if _CREDENTIALS.search(os.environ.get(name, ""))]


def _environment(home: Home) -> dict[str, str]:
    saved = {"HOME": _absolute("~"), "AGENT_MEMORY_HOME": _absolute(str(home.folder))}
    agents = [name for source in SOURCES.values() for name in source.variables]
    for name in (*agents, *_PATHS):
        if path := os.environ.get(name):
            saved[name] = _absolute(path)
    for name in _PATH_LISTS:
        if paths := os.environ.get(name):
            saved[name] = os.pathsep.join(map(_absolute, filter(None, paths.split(os.pathsep))))
    for name in (*_URLS, *_SETTINGS):
        # An empty value counts: it is how CUDA_VISIBLE_DEVICES hides every GPU.
        if name in os.environ and name not in withheld_variables():
            saved[name] = os.environ[name]
    return saved


def _absolute(path: str) -> str:
    return str(Path(os.path.expanduser(path)).absolute())
