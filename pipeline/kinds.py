"""The kinds of turn, of relation between sessions, and of effect."""

from typing import Literal, get_args

Kind = Literal["user", "assistant", "thinking", "tool_call", "tool_result", "context"]
Relation = Literal["fork", "subagent"]
Action = Literal["edit", "run", "fetch"]

KINDS: tuple[Kind, ...] = get_args(Kind)
MESSAGE_KINDS: frozenset[Kind] = frozenset({"user", "assistant"})

# The text of the `context` turn with which every source marks a compaction: from there on, the
# model no longer has what came before. It is what Claude Code itself writes.
COMPACTED = "Conversation compacted"
