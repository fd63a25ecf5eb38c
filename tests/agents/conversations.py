"""Reads the conversation in a request to any vendor's API, and checks how its calls are paired."""

import json
from typing import NamedTuple


class Item(NamedTuple):
    """A message, a call or a result."""

    kind: str  # user, assistant, call or result
    text: str
    id: str = ""  # which a call shares with its result


def conversation(request):
    """Return the items of a request in order, without its system prompt."""
    entries = request.get("messages") or request.get("input") or request["contents"]
    items = [item for entry in entries for item in _items(entry, entry.get("role"))]
    return [item for item in items if item.kind not in ("system", "developer") and item.text]


def assert_paired(items):
    """Assert that each call has an id of its own, and one result before anything more is said."""
    ids = [item.id for item in items if item.kind == "call"]
    assert len(ids) == len(set(ids))
    waiting = set()
    for item in items:
        if item.kind == "call":
            waiting.add(item.id)
        elif item.kind == "result":
            waiting.remove(item.id)
        else:
            assert not waiting, item
    assert not waiting


def _items(part, role):
    role = "assistant" if role == "model" else role
    kind = part.get("type", "")
    if call := part.get("functionCall"):
        yield Item("call", json.dumps(call), call["id"])
    elif result := part.get("functionResponse"):
        yield Item("result", json.dumps(result), result["id"])
    elif kind in ("tool_use", "function", "function_call", "custom_tool_call"):
        yield Item("call", json.dumps(part), part.get("call_id") or part["id"])
    elif role == "tool" or kind == "tool_result" or kind.endswith("_call_output"):
        id = part.get("tool_call_id") or part.get("tool_use_id") or part["call_id"]
        yield Item("result", json.dumps(part), id)
    else:
        content = part.get("content") or part.get("parts") or part.get("text") or []
        if isinstance(content, str):
            yield Item(role, content)
            content = []
        for each in [*content, *(part.get("tool_calls") or ())]:
            yield from _items(each, role)
