"""Cursor, the CLI and the editor: a transcript per chat, with no ids and no directory in it."""

from sources.cursor.source import Cursor

__all__ = ["Cursor"]
