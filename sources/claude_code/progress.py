"""Reads what a sub-agent edited and ran from the `progress` records in its parent's transcript.

They repeat the sub-agent's own transcript, so they are read only if that is missing. Its other
calls only look things up, and what they found is in its report.
"""

import os

from pipeline.model import SubagentCopy
from pipeline.text import digest
from sources.effects import effects_of
from sources.lines import Record
from sources.recorder import Recorder
from sources.values import from_rfc3339, mapping, output_text, sequence

_MAX_OPEN_CALLS = 64


def is_only_copy(record: Record, path: str) -> bool:
    """Return whether a record in the file at `path` is of a sub-agent that has no transcript."""
    if not (agent := mapping(record.get("data")).get("agentId")):
        return False
    project, name = os.path.dirname(path), f"agent-{agent}.jsonl"
    places = (f"{_owner(record)}/subagents/{name}", name)
    return not any(os.path.exists(f"{project}/{place}") for place in places)


def _owner(record: Record) -> str:
    """Return the id of the session that started a record's sub-agent."""
    return str(mapping(record.get("forkedFrom", record)).get("sessionId"))


def add_work(record: Record, out: Recorder, open_calls: list[int]) -> None:
    """Add a record's edits and commands, and their results.

    `open_calls` has the digests of the ids of those that still lack a result. The keys and
    times are those of the sub-agent's own records, so that `forget` finds both.
    """
    inner = mapping(record["data"].get("message"))
    uuid = inner.get("uuid") or record["uuid"]
    out.at = from_rfc3339(inner.get("timestamp")) or out.at
    blocks = sequence(mapping(inner.get("message")).get("content"))
    for number, block in enumerate(map(mapping, blocks)):
        key = digest(f"{uuid}/{number}")
        copy = SubagentCopy(key, str(record["data"]["agentId"]), _owner(record), out.at)
        if block.get("type") == "tool_use":
            call_id, tool, arguments = block["id"], block["name"], block.get("input")
            if effects_of(key, tool, arguments):
                out.add_call(key, call_id, tool, arguments)
                out.changes.append(copy)
                open_calls.append(digest(call_id))
                del open_calls[:-_MAX_OPEN_CALLS]
        elif (call_id := block.get("tool_use_id")) and digest(call_id) in open_calls:
            open_calls.remove(digest(call_id))
            text = output_text(block.get("content"))
            out.add_result(key, call_id, text, bool(block.get("is_error")))
            out.changes.append(copy)
