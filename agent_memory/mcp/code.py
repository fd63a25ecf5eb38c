"""The `code` tool: anchor, recall, expand and affected, for an agent."""

from collections.abc import Callable

from agent_memory.app.code import CodeActions
from agent_memory.code import render, render_impact
from agent_memory.core.errors import UserError
from agent_memory.mcp.definitions import ANCHOR_ARGUMENTS
from agent_memory.mcp.team_notice import reply_with_notice
from agent_memory.mcp.tool import Arguments, ToolContext


def run(context: ToolContext, arguments: Arguments) -> str:
    """Run one action. Its reply ends with any notice about the team server."""
    return reply_with_notice(lambda notify: _answer(context, arguments, notify))


def _answer(context: ToolContext, arguments: Arguments, notify: Callable[[str], None]) -> str:
    action = arguments["action"]
    ref = arguments.get("ref", "")
    if not ref and action != "affected":
        raise UserError(f"`{action}` needs ref.")
    changes = {name: arguments[name] for name in ANCHOR_ARGUMENTS if arguments.get(name)}
    if changes and action != "anchor":
        raise UserError(f"`{next(iter(changes))}` goes only with `anchor`. Nothing was changed.")
    actions = CodeActions(context.store, context.caller, notify)
    if action == "anchor":
        return render.anchor_text(actions.anchor(ref, **changes))
    if action == "recall":
        return render.recall_text(actions.recall(ref))
    if action == "expand":
        return render_impact.expansion_text(actions.expand(ref))
    return render_impact.affected_text(actions.affected(ref))
