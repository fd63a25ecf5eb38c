"""OpenCode: sessions in JSON files, in V1's tables or in V2's, all read as V2 has them."""

from sources.opencode.source import OpenCode

__all__ = ["OpenCode"]
