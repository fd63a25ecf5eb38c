"""The `work` tool, which runs the actions of `work/actions.py`."""

from agent_memory.app.work import call
from agent_memory.core.budget import BYTES_PER_TOKEN, size
from agent_memory.core.errors import UserError
from agent_memory.core.text import format_block_quote
from agent_memory.mcp.tool import Arguments, ToolContext
from agent_memory.work import render
from agent_memory.work.actions import ACTIONS, unknown_action
from agent_memory.work.model import Data
from pipeline.refs import QUOTATION_NOTICE

_REPLY_BYTES = 3000 * BYTES_PER_TOKEN - 200  # leaves room for the notice and the last line


def run(context: ToolContext, arguments: Arguments) -> str:
    """Run one action, and return its confirmation or what it read."""
    request = dict(arguments)
    action = request.pop("action", None)
    try:
        if action not in list(ACTIONS):  # a list, since a model may send something unhashable
            raise unknown_action(action)
        result = call(context.store, context.caller, action, request)
    except UserError as error:
        raise UserError(f"{error.code}: {error}", error.code, **error.details) from None
    if not ACTIONS[action].reads_only:
        return render.confirmation(action, result)
    if not context.sees_memory:
        result |= {"lessons": []}
    if action == "list_tasks":
        shown = _board(result, request.get("offset") or 0)
    elif action == "resume_work":
        shown = render.brief(result)
    else:
        shown = _history(result)
    return "\n".join([QUOTATION_NOTICE, shown, *render.caveats(result)])


def _board(result: Data, offset: int) -> str:
    """Return as many tasks as fit in a reply, and the offset of the rest."""
    rows = [
        format_block_quote(" | ".join(filter(None, render.board_row(task))))
        for task in result["tasks"]
    ]
    shown = _lines_that_fit(rows, _REPLY_BYTES)
    lines = [f"In all: {render.status_counts(result['counts'])}.", *shown]
    remaining = result["more"] + len(rows) - len(shown)
    if remaining:
        lines.append(f"{remaining:,} more: offset={offset + len(shown)}")
    return "\n".join(lines)


def _history(result: Data) -> str:
    """Return a task's history, or if that is too long, its start and its latest events."""
    lines = "\n".join(render.history(result)).split("\n")
    if len(_lines_that_fit(lines, _REPLY_BYTES)) < len(lines):
        cut = f"Cut here. `agent-memory work show_task {result['task']['id']}` prints it all."
        ending = _lines_that_fit(lines[::-1], _REPLY_BYTES // 3)[::-1]
        lines = [*_lines_that_fit(lines, 2 * _REPLY_BYTES // 3), cut, *ending]
    return "\n".join(lines)


def _lines_that_fit(lines: list[str], max_bytes: int) -> list[str]:
    used = 0
    for count, line in enumerate(lines):
        used += size(line) + 1
        if used > max_bytes:
            return lines[:count]
    return lines
