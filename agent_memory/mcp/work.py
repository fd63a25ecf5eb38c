"""The `work` tool, whose schema is generated from `work/actions.py`."""

from typing import Any

from agent_memory.app.work import call
from agent_memory.core.budget import BYTES_PER_TOKEN, size
from agent_memory.core.errors import UserError
from agent_memory.core.text import format_block_quote
from agent_memory.mcp.tool import Arguments, Tool, ToolContext, text, texts
from agent_memory.work import render
from agent_memory.work.actions import ACTIONS, ARGUMENTS, Argument, unknown_action
from agent_memory.work.model import STEP_STATUSES, Data
from pipeline.refs import QUOTATION_NOTICE

_REPLY_BYTES = 3000 * BYTES_PER_TOKEN - 200  # leaves room for the notice and the last line
_STEP = {
    "type": "object",
    "properties": {
        "id": text(),
        "title": text(),
        "status": text() | {"enum": list(STEP_STATUSES)},
        "after": texts(),
    },
}


def _run(context: ToolContext, arguments: Arguments) -> str:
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


def _schema(argument: Argument) -> dict[str, Any]:
    """Return an argument's JSON Schema."""
    schema = text(argument.hint)
    if argument.choices:
        return schema | {"enum": list(argument.choices)}
    kinds: dict[str, dict[str, Any]] = {
        "number": {"type": "integer"},
        "ids": texts(),
        "steps": {"type": "array", "items": _STEP},
    }
    return schema | kinds.get(argument.kind, {})


WORK = Tool(
    "work",
    "Tasks that outlive this session, shared by all the user's agents. To carry one on without a"
    " brief, call resume_work first. To record work, create_task (title), then"
    " checkpoint_iteration (summary) after each attempt, or complete_task. Those two claim a free"
    " task; claim_task (task) reserves one sooner, and start_iteration is optional. block_task"
    " needs reason.",
    {"action": text() | {"enum": list(ACTIONS)}}
    | {name: _schema(each) for name, each in ARGUMENTS.items() if name != "force"},
    _run,
    required=("action",),
    destructive=True,
    checks_itself=True,
)
