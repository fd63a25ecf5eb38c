"""Antigravity CLI: a log of steps per conversation, and two indexes that say where each was."""

from sources.antigravity.source import Antigravity

__all__ = ["Antigravity"]
