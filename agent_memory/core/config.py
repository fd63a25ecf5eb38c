"""`config.toml`. Each class is a table, and each of its fields a key."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from agent_memory.core.errors import UserError

PROFILE_NAMES = ("coding", "general")
PROFILE_VARIABLE = "AGENT_MEMORY_PROFILE"
MAX_LEASE_SECONDS = 7 * 86400

_PATH_START = re.compile(r"[~$]|\.\.?(/|$)")
_USUAL_MEMORY_PATHS = (
    ".claude/agent-memory", ".claude/memory", ".serena/memories", "memory-bank", "memory",
    "MEMORY.md",
)  # fmt: skip


class CaptureConfig(NamedTuple):
    only_projects: Sequence[str] = ()
    exclude_projects: Sequence[str] = ()
    exclude_paths: Sequence[str] = ()
    exclude_agents: Sequence[str] = ()
    quiet_minutes: int = 30


class PrivacyConfig(NamedTuple):
    sealed_projects: Sequence[str] = ()
    patterns: Sequence[str] = ()


class EmbeddingConfig(NamedTuple):
    enabled: bool = True
    model: str = "intfloat/e5-small-v2"


class NotesConfig(NamedTuple):
    start: bool = True
    sessions: int = 3
    max_tokens: int = 600
    before_fetch: bool = True
    before_edit: bool = True


class SyncConfig(NamedTuple):
    paths: Sequence[str] = _USUAL_MEMORY_PATHS


class McpConfig(NamedTuple):
    profile: str = "coding"
    runtime: str = ""  # for a server whose command names none


class WorkConfig(NamedTuple):
    agent_id: str = ""  # the person's login name
    lease_seconds: int = 300
    stop_prompt: bool = True


class CodeConfig(NamedTuple):
    codegraph: str = "codegraph"
    timeout_seconds: int = 10


class Config(NamedTuple):
    capture: CaptureConfig = CaptureConfig()
    privacy: PrivacyConfig = PrivacyConfig()
    embedding: EmbeddingConfig = EmbeddingConfig()
    notes: NotesConfig = NotesConfig()
    sync: SyncConfig = SyncConfig()
    mcp: McpConfig = McpConfig()
    work: WorkConfig = WorkConfig()
    code: CodeConfig = CodeConfig()
    roots: Mapping[str, Sequence[str]] = {}  # further folders, by runtime

    @property
    def has_work(self) -> bool:
        """Whether the profile, as a hook can know it, is one with tasks."""
        return (os.environ.get(PROFILE_VARIABLE) or self.mcp.profile) != "general"


class _Wrong(Exception):  # noqa: N818
    pass


def load_config(path: Path) -> Config:
    if not os.path.lexists(path):
        return Config()
    import tomllib  # slow to import, and a start hook with no config can do without

    try:
        return _config(tomllib.loads(path.read_text("utf-8-sig")), path.parent)
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, _Wrong) as error:
        raise UserError(f"{path}: {error}") from None


def _config(document: dict[str, Any], folder: Path) -> Config:
    _check_keys("", document, Config._fields)
    for name, table in document.items():
        if not isinstance(table, dict):
            raise _Wrong(f"{name} must be a table, as in [{name}]")
    config = Config(**{name: _table(name, table) for name, table in document.items()})
    if config.embedding.model.startswith(("~", "./", "../")):  # a folder, wherever we are run from
        model = os.path.normpath(folder / os.path.expanduser(config.embedding.model))
        config = config._replace(embedding=config.embedding._replace(model=model))
    for pattern in config.privacy.patterns:
        try:
            re.compile(pattern)
        except re.error as error:
            raise _Wrong(
                f"privacy.patterns: {pattern!r} is no regular expression: {error}"
            ) from None
    if config.mcp.profile not in PROFILE_NAMES:
        raise _Wrong(
            f"mcp.profile must be {' or '.join(PROFILE_NAMES)}, not {config.mcp.profile!r}"
        )
    if config.work.lease_seconds > MAX_LEASE_SECONDS:
        raise _Wrong(f"work.lease_seconds must be at most {MAX_LEASE_SECONDS}, which is a week")
    _check_places(config)
    if config.roots or config.capture.exclude_agents:
        _check_agents(config)
    return config


def _check_places(config: Config) -> None:
    """Hooks, the service and a shell each start elsewhere, so a relative path would mislead."""
    capture = config.capture
    projects = {
        "capture.only_projects": capture.only_projects,
        "capture.exclude_projects": capture.exclude_projects,
        "privacy.sealed_projects": config.privacy.sealed_projects,
    }
    paths: dict[str, Sequence[str]] = {
        key: [p for p in named if _PATH_START.match(p)] for key, named in projects.items()
    }
    paths["capture.exclude_paths"] = [p for p in capture.exclude_paths if not p.startswith("*")]
    paths["code.codegraph"] = [config.code.codegraph] if "/" in config.code.codegraph else []
    for runtime, folders in config.roots.items():
        _check_value(f"roots.{runtime}", folders, [])
        paths[f"roots.{runtime}"] = folders
    for key, named in paths.items():
        for path in named:
            if not os.path.expanduser(path).startswith("/"):
                raise _Wrong(f"{key}: the path {path!r} must start with / or ~/")
    for path in config.sync.paths:
        if path.startswith(("/", "~")) or ".." in path.split("/"):
            raise _Wrong(f"sync.paths: {path!r} must be within a repository, as in docs/notes")


def _check_agents(config: Config) -> None:
    from sources.registry import SOURCES, is_agent_name  # slow, and most searches can do without

    _check_keys("roots.", config.roots, list(SOURCES))
    for agent in config.capture.exclude_agents:
        if not is_agent_name(agent):
            raise _Wrong(
                f"capture.exclude_agents: {agent!r} is not one of {', '.join(SOURCES)},"
                " or custom:NAME for an app of your own"
            )


def _table(name: str, table: dict[str, Any]) -> Any:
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
            raise _Wrong(f"unknown key {prefix}{key}; allowed here: {', '.join(allowed)}")


def _check_value(key: str, value: Any, default: object) -> None:
    def is_text(item: object) -> bool:
        return isinstance(item, str) and bool(item.strip())

    if isinstance(default, bool):
        fits, allowed = isinstance(value, bool), "true or false"
    elif isinstance(default, int):
        fits, allowed = type(value) is int and value > 0, "a whole number above 0"
    elif isinstance(default, str):
        fits, allowed = is_text(value) or value == default, "a non-empty string"
    else:
        fits = isinstance(value, list) and all(map(is_text, value))
        allowed = 'a list of non-empty strings, as in ["one", "two"]'
    if not fits:
        raise _Wrong(f"{key} must be {allowed}, not {value!r}")
