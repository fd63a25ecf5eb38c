"""The `work` tool."""

from typing import Any

from agent_memory.app.work import call
from agent_memory.core.budget import BYTES_PER_TOKEN, size
from agent_memory.core.errors import UserError
from agent_memory.core.text import quoted
from agent_memory.mcp.tool import Arguments, Tool, ToolContext, text, texts
from agent_memory.work import render
from agent_memory.work.actions import ACTIONS, ARGUMENTS, Argument, unknown_action
from agent_memory.work.model import STEP_STATUSES, Data
from pipeline.refs import QUOTATION_NOTICE

_REPLY_BYTES = 3000 * BYTES_PER_TOKEN - 200  # leaves room for the notice and the last line
_PLAIN = ("title", "priority", "reason", "status", "limit", "offset", "lease_seconds", "tests")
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
    given = dict(arguments)
    action = given.pop("action", None)
    try:
        if action not in list(ACTIONS):
            raise unknown_action(action)
        result = call(context.store, context.caller, action, given)
    except UserError as error:
        raise UserError(f"{error.code}: {error}", error.code, **error.details) from None
    if not ACTIONS[action].reads_only:
        return render.written(action, result)
    if not context.sees_memory:
        result |= {"lessons": []}
    if action == "list_tasks":
        shown = _board(result, given.get("offset") or 0)
    else:
        shown = render.brief(result) if action == "resume_work" else _history(result)
    return "\n".join([QUOTATION_NOTICE, shown, *render.caveats(result)])


def _board(result: Data, offset: int) -> str:
    rows = [quoted(" | ".join(filter(None, render.board_row(task)))) for task in result["tasks"]]
    lines = _first(rows, _REPLY_BYTES)
    left = result["more"] + len(rows) - len(lines)
    cut = [f"{left:,} more: offset={offset + len(lines)}"] * bool(left)
    return "\n".join([f"In all: {render.tally(result['counts'])}.", *lines, *cut])


def _history(result: Data) -> str:
    """If it is too long, its start and its latest events."""
    lines = "\n".join(render.history(result)).split("\n")
    if len(_first(lines, _REPLY_BYTES)) < len(lines):
        cut = f"Cut here. `agent-memory work show_task {result['task']['id']}` prints it all."
        ending = _first(lines[::-1], _REPLY_BYTES // 3)[::-1]
        lines = [*_first(lines, 2 * _REPLY_BYTES // 3), cut, *ending]
    return "\n".join(lines)


def _first(lines: list[str], room: int) -> list[str]:
    for count, line in enumerate(lines):
        if (room := room - size(line) - 1) < 0:
            return lines[:count]
    return lines


def _schema(name: str, argument: Argument) -> dict[str, Any]:
    schema = text(None if name in _PLAIN else argument.help)
    if argument.choices:
        return schema | {"enum": list(argument.choices)}
    kinds: dict[str, dict[str, Any]] = {
        "number": {"type": "integer"},
        "ids": texts(),
        "steps": {"type": "array", "items": _STEP, "description": "The whole plan"},
    }
    return schema | kinds.get(argument.kind, {})


_NEEDS = "; ".join(f"{name} needs {each.needs[0]}" for name, each in ACTIONS.items() if each.needs)

WORK = Tool(
    "work",
    "Tasks that outlive this session, shared by all the user's agents. Unless you were given a"
    " brief, call resume_work first: it says where work stopped, and claims nothing. Then"
    " claim_task, start_iteration, checkpoint_iteration after each attempt, and complete_task."
    f" Task, version and epoch default to what you hold. {_NEEDS}.",
    {"action": text() | {"enum": list(ACTIONS)}}
    | {name: _schema(name, each) for name, each in ARGUMENTS.items() if name != "force"},
    _run,
    required=("action",),
    checks_itself=True,
)
