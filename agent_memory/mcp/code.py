"""The `code` tool."""

from agent_memory.core.errors import UserError
from agent_memory.mcp.tool import Arguments, Tool, ToolContext, text, texts
from agent_memory.team.client.refresh import KnowledgeRefresh


def _run(context: ToolContext, arguments: Arguments) -> str:
    return KnowledgeRefresh(context.store).answer(lambda: _answer(context, arguments))


def _answer(context: ToolContext, arguments: Arguments) -> str:
    # Loaded at the first call: most sessions make none.
    from agent_memory.code import impact, render, render_impact
    from agent_memory.code.knowledge import anchor, recall
    from agent_memory.code.service import Anchors

    action, ref = arguments["action"], arguments.get("ref", "")
    if not ref and action != "affected":
        raise UserError(f"`{action}` needs ref.")
    changes = {name: arguments[name] for name in _CHANGES if arguments.get(name)}
    if changes and action != "anchor":
        raise UserError(f"`{next(iter(changes))}` goes only with `anchor`. Nothing was changed.")
    with Anchors(context.store, context.caller) as anchors:
        if action == "anchor":
            return render.anchor_text(anchor(anchors, ref, **changes))
        if action == "recall":
            return render.recall_text(recall(anchors, ref))
        if action == "expand":
            return render_impact.expansion_text(impact.expand(anchors, ref))
        return render_impact.affected_text(impact.affected(anchors, ref))


_CHANGES = {
    "attach": texts("Memory paths or task ids; again to confirm after a change"),
    "detach": texts(),
    "same_as": text("The id of an ambiguous or gone anchor that ref is"),
}

CODE = Tool(
    "code",
    "Knowledge tied to this repository's code, which follows it through moves and renames."
    " `recall` before changing a symbol or file: its lessons, risks, decisions, tasks and the"
    " sessions that changed it. `anchor` attaches knowledge. `expand`: callers and callees."
    " `affected`: the impact of ref, of a task id, or with no ref of the working diff.",
    {
        "action": text() | {"enum": ["anchor", "recall", "expand", "affected"]},
        "ref": text("name, Class.name, path:name, path:line, GET /route, path, anchor id, or ."),
        **_CHANGES,
    },
    _run,
    required=("action",),
)
