"""The `sync` tool: what the command does, and a way for an agent to read entries one by one."""

from collections.abc import Iterable
from functools import partial
from typing import Any, get_args

from agent_memory.code.attachments import attaching
from agent_memory.core.budget import length_that_fits
from agent_memory.core.text import one_line, quoted
from agent_memory.markdown_sync.render import UNSETTLED, Report
from agent_memory.markdown_sync.service import Side, Sync
from agent_memory.markdown_sync.states import Item
from agent_memory.mcp.tool import Arguments, Tool, ToolContext, needed, text, texts
from agent_memory.memory.model import TYPES
from agent_memory.memory.render import VIEW_BYTES
from agent_memory.team.client.refresh import KnowledgeRefresh
from pipeline.refs import QUOTATION_NOTICE

_QUOTED_BYTES = VIEW_BYTES - 1000  # the rest is for our own lines
_HOW_TO_READ = (
    "`record` each thing in it that a later session should know, worded to stand alone, then say"
    " `done`. Your records replace its note, and those of its earlier text unless you repeat them."
)
_ON_CONFLICT = "Ask the user which side to keep in each conflict, then `resolve` it."


class _Actions:
    def __init__(self, context: ToolContext, arguments: Arguments) -> None:
        self._sync = Sync(context.store, context.caller)
        self._arguments = arguments
        self._attaching = partial(
            attaching, context.store, context.caller, arguments.get("anchors", ())
        )

    def import_notes(self) -> str:
        return self._report(Report(self._sync, self._sync.import_notes()), "conflict", "behind")

    def status(self) -> str:
        return self._report(Report(self._sync), *UNSETTLED)

    def retirement(self) -> str:
        report = Report(self._sync)
        lines = [*report.retirement(), *report.problems()]
        return "\n".join([*self._quotation(lines, "retirement"), report.retirement_summary()])

    def resolve(self) -> str:
        entry, keep = self._need("entry", "keep")
        self._sync.resolve([entry], keep)
        return f"Kept the {keep}'s side.\n{self._report(Report(self._sync), 'conflict')}"

    def next(self) -> str:
        unread = [item for item in self._sync.survey().items if item.is_unread]
        if not unread:
            return f"No entry is left to read.\n{self._report(Report(self._sync), 'conflict')}"
        id = unread[0].entry.id
        return "\n".join(
            [
                *self._quotation(self._handed(unread[0]), "next"),
                f'That is entry="{id}", the first of {len(unread):,} to read. {_HOW_TO_READ}',
            ]
        )

    def record(self) -> str:
        with self._attaching() as attach:
            memory = self._sync.record(*self._need("entry", "text", "type"))
            said = f"Recorded {memory.path} ({memory.type}, id {memory.id}).{attach(memory.id)}"
        return f"{said} `record` more, or `done`."

    def done(self) -> str:
        self._sync.finish(*self._need("entry"))
        self._arguments.pop("cursor", None)
        return self.next()

    def _handed(self, item: Item) -> list[str]:
        lines = [one_line(f"From {item.entry.file}:"), item.entry.text]
        for held in item.held:
            if held.memory and not held.holding.is_note and not held.fate:
                when = "already" if held in item.recorded else "from its earlier text"
                if self._sync.memories.visible([held.memory]):
                    lines.append(f"Recorded {when} ({held.memory.type}): {held.text}")
        return lines

    def _report(self, report: Report, *states: str) -> str:
        is_whole = states == UNSETTLED
        lines = [
            *report.problems(),
            *report.details(*states),
            *(report.losses() if is_whole else ()),
        ]
        advice = [_ON_CONFLICT] * any(line.state == "conflict" for line in report.lines)
        quotation = self._quotation(lines, "status", continues=is_whole)
        return "\n".join([*quotation, report.summary(), *advice])

    def _quotation(self, lines: Iterable[str], action: str, continues: bool = True) -> list[str]:
        """If it is cut, `action` gives the rest: with a cursor, if it `continues` these lines."""
        start = int(self._arguments.get("cursor", 0))
        if not (rest := "\n".join(lines)[start:]):
            return []
        length = length_that_fits(rest, _QUOTED_BYTES)
        if length == len(rest):
            return [QUOTATION_NOTICE, quoted(rest)]
        length = rest.rfind("\n", length // 2, length) + 1 or length
        cursor = f", cursor={start + length}" * continues
        return [QUOTATION_NOTICE, quoted(rest[:length]), f'Cut. More: action="{action}"{cursor}']

    def _need(self, *names: str) -> list[Any]:
        return needed(self._arguments, self._arguments["action"], *names)


_ACTIONS = {
    "import": _Actions.import_notes,
    "status": _Actions.status,
    "retirement": _Actions.retirement,
    "resolve": _Actions.resolve,
    "next": _Actions.next,
    "record": _Actions.record,
    "done": _Actions.done,
}


def _run(context: ToolContext, arguments: Arguments) -> str:
    action = _ACTIONS[arguments["action"]]
    return KnowledgeRefresh(context.store).answer(lambda: action(_Actions(context, arguments)))


SYNC = Tool(
    "sync",
    "Imports this repository's Markdown memory files, never editing them. `import` makes a note of"
    " each section. Or `next` hands you one entry: `record` each typed fact in it, then `done`."
    " `retirement` lists entries that memory superseded.",
    {
        "action": text() | {"enum": list(_ACTIONS)},
        "entry": text(),
        "type": text() | {"enum": list(TYPES)},
        "text": text(),
        "anchors": texts("Code that it is about"),
        "keep": text() | {"enum": list(get_args(Side))},
        "cursor": {"type": "integer", "minimum": 0},
    },
    _run,
    required=("action",),
)
