"""Gemini CLI: a log of edits to the model's context per session or sub-agent, under `tmp/`."""

from sources.gemini_cli.source import GeminiCli

__all__ = ["GeminiCli"]
