"""The `sync` tool: what the command does, and a way for an agent to read entries one by one."""

from collections.abc import Iterable
from typing import Any

from agent_memory.app.markdown_sync import SyncActions
from agent_memory.core.budget import length_that_fits
from agent_memory.core.text import format_block_quote
from agent_memory.markdown_sync.render import OUT_OF_SYNC, Report, unread_entry_lines
from agent_memory.markdown_sync.service import UnreadEntry
from agent_memory.mcp.team_notice import reply_with_notice
from agent_memory.mcp.tool import Arguments, ToolContext, required_arguments
from agent_memory.memory.render import VIEW_BYTES
from pipeline.refs import QUOTATION_NOTICE

_QUOTED_BYTES = VIEW_BYTES - 1000  # the rest is for our own lines
_HOW_TO_READ = (
    "`record` each thing in it that a later session should know, worded to stand alone, then say"
    " `done`. Your records replace its note, and those of its earlier text unless you repeat them."
)
_ON_CONFLICT = "Ask the user which side to keep in each conflict, then `resolve` it."


class _Call:
    """One call of the tool. Each public method answers one action."""

    def __init__(self, actions: SyncActions, arguments: Arguments) -> None:
        self._actions = actions
        self._arguments = arguments
        self._cursor = int(arguments.get("cursor", 0))

    def import_notes(self) -> str:
        return self._render_report(self._actions.import_notes(), "conflict", "behind")

    def status(self) -> str:
        return self._render_report(self._actions.status(), *OUT_OF_SYNC)

    def retirement(self) -> str:
        report = self._actions.status()
        lines = [*report.retirement(), *report.problems()]
        return "\n".join([*self._quote_page(lines, "retirement"), report.retirement_summary()])

    def resolve(self) -> str:
        entry, keep = self._require("entry", "keep")
        report = self._actions.resolve([entry], keep)
        return f"Kept the {keep}'s side.\n{self._render_report(report, 'conflict')}"

    def next(self) -> str:
        return self._render_next(self._actions.next_entry())

    def record(self) -> str:
        entry, memory_text, memory_type = self._require("entry", "text", "type")
        code_refs = self._arguments.get("anchors", ())
        memory, anchor_sentence = self._actions.record(entry, memory_text, memory_type, code_refs)
        return (
            f"Recorded {memory.path} ({memory.type}, id {memory.id}).{anchor_sentence}"
            " `record` more, or `done`."
        )

    def done(self) -> str:
        [entry] = self._require("entry")
        self._cursor = 0  # it was a position in the finished entry
        return self._render_next(self._actions.next_entry(finished_id=entry))

    def _render_next(self, unread: UnreadEntry | Report) -> str:
        if isinstance(unread, Report):
            return f"No entry is left to read.\n{self._render_report(unread, 'conflict')}"
        page = self._quote_page(unread_entry_lines(unread), "next")
        position = f'That is entry="{unread.entry.id}", the first of {unread.remaining:,} to read.'
        return "\n".join([*page, f"{position} {_HOW_TO_READ}"])

    def _render_report(self, report: Report, *states: str) -> str:
        is_full_status = states == OUT_OF_SYNC
        details = [*report.problems(), *report.details(*states)]
        if is_full_status:
            details += report.missing_lines()
        lines = [*self._quote_page(details, "status", with_cursor=is_full_status), report.summary()]
        if report.has_conflicts:
            lines.append(_ON_CONFLICT)
        return "\n".join(lines)

    def _quote_page(self, lines: Iterable[str], action: str, with_cursor: bool = True) -> list[str]:
        """Quote as much of the text after the cursor as fits.

        If some is cut, the last line names the `action` that gives the rest. `with_cursor` says
        that the action gives these same lines, so that a cursor into them is valid.
        """
        rest = "\n".join(lines)[self._cursor :]
        if not rest:
            return []
        length = length_that_fits(rest, _QUOTED_BYTES)
        if length == len(rest):
            return [QUOTATION_NOTICE, format_block_quote(rest)]
        last_newline = rest.rfind("\n", length // 2, length)
        if last_newline >= 0:
            length = last_newline + 1
        cursor = f", cursor={self._cursor + length}" if with_cursor else ""
        return [
            QUOTATION_NOTICE,
            format_block_quote(rest[:length]),
            f'Cut. More: action="{action}"{cursor}',
        ]

    def _require(self, *names: str) -> list[Any]:
        return required_arguments(self._arguments, self._arguments["action"], *names)


_ACTIONS = {
    "import": _Call.import_notes,
    "status": _Call.status,
    "retirement": _Call.retirement,
    "resolve": _Call.resolve,
    "next": _Call.next,
    "record": _Call.record,
    "done": _Call.done,
}


def run(context: ToolContext, arguments: Arguments) -> str:
    """Run one action. Its reply ends with any notice about the team server."""
    answer = _ACTIONS[arguments["action"]]
    return reply_with_notice(
        lambda notify: answer(_Call(SyncActions(context.store, context.caller, notify), arguments))
    )
