"""Grok: a folder per session, with the conversation in `updates.jsonl`, streamed in chunks."""

from sources.grok.source import Grok

__all__ = ["Grok"]
