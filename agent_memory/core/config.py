"""Loads and validates `config.toml`. Each class is a table, and each of its fields is a key.

The checks are written by hand because hooks read the config, and have no time to import a
validation library.
"""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from agent_memory.core.errors import UserError
from pipeline.windows_paths import is_windows_path

PROFILE_NAMES = ("coding", "general")
PROFILE_VARIABLE = "AGENT_MEMORY_PROFILE"
MAX_LEASE_SECONDS = 7 * 86400

_PATH_START = re.compile(r"[~$]|\.\.?(/|$)")
_DEFAULT_SYNC_PATHS = (
    ".claude/agent-memory",
    ".claude/memory",
    ".serena/memories",
    "memory-bank",
    "memory",
    "MEMORY.md",
)


class CaptureConfig(NamedTuple):
    """Which sessions are stored, and how long one is quiet before it counts as ended."""

    only_projects: Sequence[str] = ()
    exclude_projects: Sequence[str] = ()
    exclude_paths: Sequence[str] = ()
    exclude_agents: Sequence[str] = ()
    quiet_minutes: int = 30


class PrivacyConfig(NamedTuple):
    """Which projects are sealed, and extra regular expressions to redact."""

    sealed_projects: Sequence[str] = ()
    patterns: Sequence[str] = ()


class EmbeddingConfig(NamedTuple):
    """Whether to search by meaning, and with which model."""

    enabled: bool = True
    model: str = "ibm-granite/granite-embedding-30m-english"
    device: str = "auto"

    @property
    def is_on(self) -> bool:
        return self.enabled and not self.missing_library

    @property
    def missing_library(self) -> str | None:
        """Why embedding cannot run though it is enabled, if it cannot. It has no full stop."""
        from importlib.util import find_spec  # hooks have no use for it

        if not self.enabled or find_spec("onnxruntime"):
            return None
        return (
            "Search by meaning needs onnxruntime, which is installed only with Python 3.11 to 3.14,"
            " on Linux or on Apple Silicon with macOS 14 or later"
        )


class NotesConfig(NamedTuple):
    """Which context the hooks give to an agent, and the size of the start note."""

    start: bool = True
    sessions: int = 3
    max_tokens: int = 600
    before_fetch: bool = True
    before_edit: bool = True
    after_failure: bool = True


class SyncConfig(NamedTuple):
    """Where `sync` looks for Markdown memory files, relative to a repository's root."""

    paths: Sequence[str] = _DEFAULT_SYNC_PATHS


class McpConfig(NamedTuple):
    """The MCP server's defaults."""

    profile: str = "coding"
    runtime: str = ""  # for a server whose command names none


class WorkConfig(NamedTuple):
    """The defaults for tasks, and whether a stopping agent is reminded to record its work."""

    agent_id: str = ""  # empty means the user's login name
    lease_seconds: int = 300
    stop_prompt: bool = True


class CodeConfig(NamedTuple):
    """The optional call graph program, and how long to wait for it."""

    codegraph: str = "codegraph"
    timeout_seconds: int = 10


class Config(NamedTuple):
    """The whole of `config.toml`."""

    capture: CaptureConfig = CaptureConfig()
    privacy: PrivacyConfig = PrivacyConfig()
    embedding: EmbeddingConfig = EmbeddingConfig()
    notes: NotesConfig = NotesConfig()
    sync: SyncConfig = SyncConfig()
    mcp: McpConfig = McpConfig()
    work: WorkConfig = WorkConfig()
    code: CodeConfig = CodeConfig()
    roots: Mapping[str, Sequence[str]] = {}  # extra folders of transcripts, by runtime

    @property
    def has_work(self) -> bool:
        """Whether the tool profile includes tasks. A hook cannot see a server's `--profile`."""
        return (os.environ.get(PROFILE_VARIABLE) or self.mcp.profile) != "general"


class _ConfigError(Exception):
    """A mistake in the file. `load_config` adds the file's path to the message."""


def load_config(path: Path) -> Config:
    """Read the config, or return the defaults if there is no file. Raise UserError if invalid."""
    if not os.path.lexists(path):
        return Config()
    import tomllib  # slow to import, and a start hook with no config can do without

    try:
        return _parse_config(tomllib.loads(path.read_text("utf-8-sig")), path.parent)
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, _ConfigError) as error:
        raise UserError(f"{path}: {error}") from None


def _parse_config(document: dict[str, Any], folder: Path) -> Config:
    _check_keys("", document, Config._fields)
    for name, table in document.items():
        if not isinstance(table, dict):
            raise _ConfigError(f"{name} must be a table, as in [{name}]")
    config = Config(**{name: _parse_table(name, table) for name, table in document.items()})
    if config.embedding.model.startswith(("~", "./", "../")):  # a local folder, not a model's name
        model = os.path.normpath(folder / os.path.expanduser(config.embedding.model))
        config = config._replace(embedding=config.embedding._replace(model=model))
    for pattern in config.privacy.patterns:
        try:
            re.compile(pattern)
        except re.error as error:
            raise _ConfigError(
                f"privacy.patterns: {pattern!r} is no regular expression: {error}"
            ) from None
    if config.mcp.profile not in PROFILE_NAMES:
        raise _ConfigError(
            f"mcp.profile must be {' or '.join(PROFILE_NAMES)}, not {config.mcp.profile!r}"
        )
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device := config.embedding.device):
        raise _ConfigError(f"embedding.device must be auto, cpu, mps or cuda, not {device!r}")
    if config.work.lease_seconds > MAX_LEASE_SECONDS:
        raise _ConfigError(
            f"work.lease_seconds must be at most {MAX_LEASE_SECONDS}, which is a week"
        )
    _check_paths(config)
    if config.roots or config.capture.exclude_agents:
        _check_agents(config)
    return config


def _check_paths(config: Config) -> None:
    """Refuse relative paths, since hooks, the service and a shell start in different folders."""
    capture = config.capture
    projects = {
        "capture.only_projects": capture.only_projects,
        "capture.exclude_projects": capture.exclude_projects,
        "privacy.sealed_projects": config.privacy.sealed_projects,
    }
    paths: dict[str, Sequence[str]] = {
        key: [p for p in values if _PATH_START.match(p)] for key, values in projects.items()
    }
    paths["capture.exclude_paths"] = [p for p in capture.exclude_paths if not p.startswith("*")]
    paths["code.codegraph"] = [config.code.codegraph] if "/" in config.code.codegraph else []
    for runtime, folders in config.roots.items():
        _check_value(f"roots.{runtime}", folders, [])
        paths[f"roots.{runtime}"] = folders
    for key, values in paths.items():
        for path in values:
            if not os.path.expanduser(path).startswith("/") and not (
                key == "capture.exclude_paths" and is_windows_path(path)
            ):
                raise _ConfigError(f"{key}: the path {path!r} must start with / or ~/")
    for path in config.sync.paths:
        if path.startswith(("/", "~")) or ".." in path.split("/"):
            raise _ConfigError(
                f"sync.paths: {path!r} must be within a repository, as in docs/notes"
            )


def _check_agents(config: Config) -> None:
    from sources.registry import SOURCES, is_agent_name  # slow to import, and seldom needed

    _check_keys("roots.", config.roots, list(SOURCES))
    for agent in config.capture.exclude_agents:
        if not is_agent_name(agent):
            raise _ConfigError(
                f"capture.exclude_agents: {agent!r} is not one of {', '.join(SOURCES)},"
                " or custom:NAME for an app of your own"
            )


def _parse_table(name: str, table: dict[str, Any]) -> Any:
    if name == "roots":
        return table
    defaults = Config._field_defaults[name]
    _check_keys(f"{name}.", table, defaults._fields)
    for key, value in table.items():
        _check_value(f"{name}.{key}", value, getattr(defaults, key))
    return defaults._replace(**table)


def _check_keys(prefix: str, table: Mapping[str, Any], allowed: Sequence[str]) -> None:
    for key in table:
        if key not in allowed:
            raise _ConfigError(f"unknown key {prefix}{key}; allowed here: {', '.join(allowed)}")


def _check_value(key: str, value: Any, default: object) -> None:
    """Refuse a value that is not of the same kind as the key's default."""

    def is_text(item: object) -> bool:
        return isinstance(item, str) and bool(item.strip())

    if isinstance(default, bool):
        is_valid = isinstance(value, bool)
        allowed = "true or false"
    elif isinstance(default, int):
        is_valid = type(value) is int and value > 0
        allowed = "a whole number above 0"
    elif isinstance(default, str):
        is_valid = is_text(value) or value == default
        allowed = "a non-empty string"
    else:
        is_valid = isinstance(value, list) and all(map(is_text, value))
        allowed = 'a list of non-empty strings, as in ["one", "two"]'
    if not is_valid:
        raise _ConfigError(f"{key} must be {allowed}, not {value!r}")
