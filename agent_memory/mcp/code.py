"""The `code` tool: anchor, recall, expand and affected, for an agent."""

from collections.abc import Callable
from dataclasses import replace

from agent_memory.code.codegraph.program import find_program
from agent_memory.core.config import load_config
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.mcp.team_notice import reply_with_notice
from agent_memory.mcp.tool import Arguments, Tool, ToolContext, text, texts

_ANCHOR_ARGUMENTS = {
    "attach": texts("Memory paths or task ids. Attach again to confirm after a change"),
    "detach": texts("Memory paths or task ids"),
    "same_as": text("The id of an ambiguous or gone anchor to point at ref"),
}


def _run(context: ToolContext, arguments: Arguments) -> str:
    return reply_with_notice(lambda notify: _answer(context, arguments, notify))


def _answer(context: ToolContext, arguments: Arguments, notify: Callable[[str], None]) -> str:
    # Loaded at the first call: most sessions make none.
    from agent_memory.app.code import CodeActions
    from agent_memory.code import render, render_impact

    action = arguments["action"]
    ref = arguments.get("ref", "")
    if not ref and action != "affected":
        raise UserError(f"`{action}` needs ref.")
    changes = {name: arguments[name] for name in _ANCHOR_ARGUMENTS if arguments.get(name)}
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


def code_tool(home: Home) -> Tool:
    """Return the tool to list. It has `expand` and `affected` only if codegraph is installed."""
    try:
        find_program(load_config(home.config).code)
    except UserError:  # or the config is invalid, which each call will say
        return _WITHOUT_CODEGRAPH
    return CODE


_WITHOUT_CODEGRAPH = Tool(
    "code",
    "Ties knowledge to this repository's code, and follows it through moves and renames."
    " Before changing a symbol or file, `recall` its lessons, risks, decisions, tasks and the"
    " sessions that changed it. `anchor` attaches memories or tasks to it.",
    {
        "action": text() | {"enum": ["anchor", "recall"]},
        "ref": text("name, Class.name, path:name, path:line, GET /route, path, anchor id, or ."),
        **_ANCHOR_ARGUMENTS,
    },
    _run,
    required=("action",),
    destructive=True,
)
CODE = replace(
    _WITHOUT_CODEGRAPH,
    description=f"{_WITHOUT_CODEGRAPH.description} `expand` lists callers and callees."
    " `affected` gives the impact of ref, of a task id, or with no ref of the working diff.",
    parameters=_WITHOUT_CODEGRAPH.parameters
    | {"action": text() | {"enum": ["anchor", "recall", "expand", "affected"]}},
)
