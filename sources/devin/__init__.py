"""Devin: one SQLite database, in which each session is a forest of message nodes."""

from sources.devin.source import Devin

__all__ = ["Devin"]
