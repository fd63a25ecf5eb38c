"""Codex: a thread is one or more rollout files, which may be archived or compressed."""

from sources.codex.source import Codex

__all__ = ["Codex"]
