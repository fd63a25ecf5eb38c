"""What each tool is called and what it takes, as a client lists it.

An agent waits for this list, so nothing here imports a use case, and the module that answers a tool
is loaded at its first call. Some choices are therefore spelled out again, and a test compares them.
"""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import Any

from agent_memory.core.budget import BYTES_PER_TOKEN
from agent_memory.mcp.tool import MAX_REPLY_BYTES, Arguments, Tool, ToolContext, text, texts
from agent_memory.memory.model import TYPES
from agent_memory.work.actions import ACTIONS, ARGUMENTS, Argument
from agent_memory.work.model import STEP_STATUSES

DEFAULT_TOKENS = 3000
MAX_TOKENS = MAX_REPLY_BYTES // BYTES_PER_TOKEN // 1000 * 1000  # a call for more gets this many
MESSAGES_AROUND = 3
ANCHOR_ARGUMENTS = {
    "attach": texts("Memory paths or task ids. Attach again to confirm after a change"),
    "detach": texts("Memory paths or task ids"),
    "same_as": text("The id of an ambiguous or gone anchor to point at ref"),
}
_STEP = {
    "type": "object",
    "properties": {
        "id": text(),
        "title": text(),
        "status": text() | {"enum": list(STEP_STATUSES)},
        "after": texts(),
    },
}


def _loaded_on_call(module: str, function: str = "run") -> Callable[[ToolContext, Arguments], str]:
    """Return a function that imports a module of this package, and calls a function of it."""

    def run(context: ToolContext, arguments: Arguments) -> str:
        answer = getattr(import_module(f"agent_memory.mcp.{module}"), function)
        reply: str = answer(context, arguments)
        return reply

    return run


def _work_schema(argument: Argument) -> dict[str, Any]:
    """Return the JSON schema of an argument of `work`."""
    schema = text(argument.hint)
    if argument.choices:
        return schema | {"enum": list(argument.choices)}
    kinds: dict[str, dict[str, Any]] = {
        "number": {"type": "integer"},
        "ids": texts(),
        "steps": {"type": "array", "items": _STEP},
    }
    return schema | kinds.get(argument.kind, {})


SEARCH = Tool(
    "search",
    "Search past sessions of all the user's agents, memories and tasks: decisions, fixes, earlier"
    " work. Give a hit's ref to `replay` as its id. With no query, it lists recent sessions.",
    {
        "query": text('A question, words, an identifier, a path or a "quoted phrase"'),
        "in": text("tools: commands, their output and errors")
        | {"enum": ["messages", "tools", "all"]},
        "scan": {
            "type": "boolean",
            "description": "Slower: also read files and long output in tools",
        },
        "project": text(
            "A project's name, remote or directory; . is the current one. Default: all"
        ),
        "agent": text("Such as claude-code or codex"),
        "branch": text(),
        "role": text() | {"enum": ["user", "assistant", "memory"]},
        "session": text(),
        "file": text(
            "Search only sessions that changed this path. With no query, list them and why."
            " path:12 or path:12-20 gives the conversation that wrote those lines"
        ),
        "commit": text("List the sessions behind a commit or range. With file: its revision"),
        "since": text("A time such as 2026-03-01, tuesday, last week or 7d"),
        "until": text(),
        "recap": text("A time. Sums up what was done then, in place of a query"),
        "mode": text() | {"enum": ["hybrid", "keyword", "semantic"]},
        "limit": {"type": "integer", "minimum": 1, "maximum": 10_000, "default": 10},
        "local": {"type": "boolean", "description": "Leave out the team server's history"},
        "cursor": text(),
    },
    _loaded_on_call("history", "search"),
    read_only=True,
)
REPLAY = Tool(
    "replay",
    "Read a past session, around one turn or from its start.",
    {
        "id": text(
            "A turn's id (a ref, such as k3f9_a8c2m0xq), a session's id, `last`, or a memory's path"
            " for its source"
        ),
        "around": {
            "type": "integer",
            "minimum": 0,
            "default": MESSAGES_AROUND,
            "description": "Messages on each side of the turn",
        },
        "thinking": {"type": "boolean"},
        "tools": {"type": "boolean", "description": "Include tool calls and output"},
        "handoff": {"type": "boolean", "description": "Return a brief for carrying on the work"},
        "max_tokens": {
            "type": "integer",
            "minimum": 200,
            "default": DEFAULT_TOKENS,
            "description": f"Up to {MAX_TOKENS}",
        },
        "cursor": text("The cursor from a reply that was cut short"),
    },
    _loaded_on_call("history", "replay"),
    required=("id",),
    synonyms={"ref": "id", "session": "id"},
    read_only=True,
)
MEMORY = Tool(
    "memory",
    "Read and write memories, which all the user's agents share and later sessions are shown."
    " /memories/ applies everywhere and /memories/projects/<key>/ to one project; view /memories"
    " for this project's key. Save what a later session should know, one topic to a file, with the"
    " gist in the first line. `link` sets only the type, links and anchors.",
    {
        "command": text()
        | {"enum": ["view", "create", "str_replace", "insert", "delete", "rename", "link"]},
        "path": text("Such as /memories/style.md"),
        "view_range": {"type": "array", "items": {"type": "integer"}},
        "offset": {"type": "integer", "minimum": 0},
        "file_text": text(),
        "old_str": text(),
        "new_str": text(),
        "insert_line": {"type": "integer"},
        "insert_text": text(),
        "old_path": text(),
        "new_path": text(),
        "type": text() | {"enum": list(TYPES)},
        "cites": texts("Refs of the turns that it rests on"),
        "supersedes": texts("Memory paths, as for the next two"),
        "supports": texts(),
        "contradicts": texts(),
        "anchors": texts("Code that it is about: names, path:line, routes or files"),
    },
    _loaded_on_call("memory"),
    required=("command",),
    destructive=True,
)
WORK = Tool(
    "work",
    "Tasks that outlive this session, shared by all the user's agents. To carry one on without a"
    " brief, call resume_work first. To record work, create_task (title), then"
    " checkpoint_iteration (summary) after each attempt, or complete_task. Those two claim a free"
    " task; claim_task (task) reserves one sooner, and start_iteration is optional. block_task"
    " needs reason.",
    {"action": text() | {"enum": list(ACTIONS)}}
    | {name: _work_schema(each) for name, each in ARGUMENTS.items() if name != "force"},
    _loaded_on_call("work"),
    required=("action",),
    destructive=True,
    checks_itself=True,
)
CODE_WITHOUT_CODEGRAPH = Tool(
    "code",
    "Ties knowledge to this repository's code, and follows it through moves and renames."
    " Before changing a symbol or file, `recall` its lessons, risks, decisions, tasks and the"
    " sessions that changed it. `anchor` attaches memories or tasks to it.",
    {
        "action": text() | {"enum": ["anchor", "recall"]},
        "ref": text("name, Class.name, path:name, path:line, GET /route, path, anchor id, or ."),
        **ANCHOR_ARGUMENTS,
    },
    _loaded_on_call("code"),
    required=("action",),
    destructive=True,
)
CODE = replace(
    CODE_WITHOUT_CODEGRAPH,
    description=f"{CODE_WITHOUT_CODEGRAPH.description} `expand` lists callers and callees."
    " `affected` gives the impact of ref, of a task id, or with no ref of the working diff.",
    parameters=CODE_WITHOUT_CODEGRAPH.parameters
    | {"action": text() | {"enum": ["anchor", "recall", "expand", "affected"]}},
)
SYNC = Tool(
    "sync",
    "Imports this repository's Markdown memory files, never editing them. `import` makes a note of"
    " each section. Or read them yourself: `next` gives one entry; `record` (entry, type, text)"
    " each fact in it; then `done` (entry). `status` shows what differs from memory, `resolve`"
    " (entry, keep) ends a conflict, and `retirement` lists what memory superseded.",
    {
        "action": text()
        | {"enum": ["import", "status", "retirement", "resolve", "next", "record", "done"]},
        "entry": text("An entry's id, from `next` or `status`"),
        "type": text() | {"enum": list(TYPES)},
        "text": text("The fact, worded to stand alone"),
        "anchors": texts("Code that the fact is about"),
        "keep": text() | {"enum": ["file", "memory"]},
        "cursor": {"type": "integer", "minimum": 0},
    },
    _loaded_on_call("sync"),
    required=("action",),
    destructive=True,
)
