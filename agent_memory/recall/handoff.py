"""A brief from which another agent can carry on, quoted from the session with no model's help."""

from collections import Counter
from collections.abc import Iterator
from datetime import tzinfo
from itertools import islice, takewhile, zip_longest

from agent_memory.core.budget import BYTES_PER_TOKEN, BudgetItem, fill, size
from agent_memory.core.quotation_marks import as_quotation
from agent_memory.core.text import counted, one_line
from agent_memory.core.times import local_time
from agent_memory.recall.prompts import is_go_ahead, is_thanks
from pipeline.kinds import MESSAGE_KINDS
from sinks.effects import EffectRow
from sinks.history import History, ref_of
from sinks.rows import ABANDONED, INHERITED, PRUNED, SessionRow, TurnRow

DEFAULT_TOKENS = 1500
MIN_TOKENS = 300
MAX_COMMANDS = 10
OUTPUT_LINES = 4  # agents end a failed command's output with a line or two of their own
LINE_CHARS = 160
SHORT = 240  # bytes for an entry that is not one of the main three

_HEADINGS = ("Asked", "Concluded", "Files changed", "Last commands")
_OUTCOMES = {True: "failed", False: "succeeded", None: "no result recorded"}
_HEADING_BYTES = 45


def brief(
    history: History, session: SessionRow, tokens: int = DEFAULT_TOKENS, zone: tzinfo | None = None
) -> str:
    """Never longer than `tokens`, with a newline after it."""
    material = _Material(history, session, zone)
    opening, closing = _opening(session, zone), material.closing()
    frame = size(as_quotation(opening + closing)) + len(_HEADINGS) * _HEADING_BYTES
    room = tokens * BYTES_PER_TOKEN - frame
    chosen = fill(material.by_importance(room), room)
    lines = [opening]
    for number, (heading, total) in enumerate(zip(_HEADINGS, material.totals(), strict=True)):
        if shown := chosen.get(number):
            share = f" ({len(shown):,} of {total:,})" * (len(shown) < total)
            lines += ["", f"{heading}{share}:", *shown]
    return as_quotation("\n".join([*lines, "", closing]))


def _opening(session: SessionRow, zone: tzinfo | None) -> str:
    branch = session.branch and f"branch {session.branch}"
    active = f"last active {local_time(session.updated_at, zone=zone)}"
    # A teammate's directory says less than the project does.
    place = session.project if session.author else session.cwd or session.project
    facts = (session.author and f"by {session.author}", place, branch, active)
    line = one_line(f"Handoff of {session.name}: {', '.join(filter(None, facts))}")
    return line.encode()[:SHORT].decode(errors="ignore")


class _Material:
    """All that a brief could say. Text is read only for the entries that are asked for."""

    def __init__(self, history: History, session: SessionRow, zone: tzinfo | None) -> None:
        self._history = history
        self._zone = zone
        self._session = session
        self._family = {each.id: each for each in history.with_subagents([session])}
        said = self._messages_less_thanks()
        self._last = said[-1] if said else None
        self._prompts = [turn for turn in said if turn.kind == "user"] or self._task()
        self._conclusions = [  # the last reply to each prompt
            turn
            for turn, following in zip_longest(said, said[1:])
            if turn.kind == "assistant" and (following is None or following.kind == "user")
        ]
        self._commands: list[EffectRow] = []
        self._files: dict[str, list[EffectRow]] = {}  # the last to be changed comes last
        for effect in history.effects.of(self._family):
            self._take(effect)

    def _messages_less_thanks(self) -> list[TurnRow]:
        """Closing courtesies would pass for the last request and its conclusion."""
        outline = self._history.outline(self._session, {*MESSAGE_KINDS, "tool_call"})
        turns = [turn for turn in outline if not turn.flags & ABANDONED]
        # A "great" that led to more work was no goodbye.
        since_work = takewhile(lambda turn: turn.kind != "tool_call", turns[:0:-1])
        for prompt, text in self._history.texts(t for t in since_work if t.kind == "user"):
            if not is_thanks(text):
                break
            del turns[turns.index(prompt) :]
        return [turn for turn in turns if turn.kind in MESSAGE_KINDS]

    def _task(self) -> list[TurnRow]:
        """Some agents give a sub-agent its task as context."""
        is_subagent = self._session.relation == "subagent"
        context = self._history.outline(self._session, ["context"]) if is_subagent else []
        return [turn for turn in context if not turn.flags & (ABANDONED | INHERITED)][:1]

    def _take(self, effect: EffectRow) -> None:
        if effect.call.flags & ABANDONED:
            return
        if effect.action == "run" and effect.call.session == self._session.id:
            self._commands.append(effect)
        elif effect.action == "edit" and not self._history.effects.has_failed(effect):
            path = effect.target + (f" (in {effect.project})" if effect.project else "")
            self._files[path] = [*self._files.pop(path, []), effect]

    def totals(self) -> list[int]:
        return [len(self._prompts), len(self._conclusions), len(self._files), len(self._commands)]

    def closing(self) -> str:
        last = ref_of(self._session, self._last) if self._last else "REF"
        is_unanswered = self._last in self._prompts
        note = "The last request has no reply.\n" if is_unanswered else ""
        more = f"More: replay any ref, as in `agent-memory replay {last} --tools`."
        return note + more

    def by_importance(self, room: int) -> Iterator[tuple[BudgetItem, int]]:
        asked = (e for e in self._messages(0, self._prompts[::-1]) if not is_go_ahead(e.text))
        concluded = self._messages(1, self._conclusions[::-1])
        files, commands = self._changed_files(), islice(self._last_commands(), MAX_COMMANDS)
        main = [*islice(asked, 1), *islice(concluded, 1), *self._messages(0, self._prompts[:1])]
        yield from ((entry, room // 8) for entry in main)
        yield from _in_turn([islice(commands, 3), islice(files, 8)], min(3 * SHORT, room // 8))
        yield from ((entry, room // 4) for entry in main)
        yield from _in_turn([files, asked, concluded, commands], SHORT)
        yield from ((entry, room) for entry in main)

    def _messages(self, section: int, turns: list[TurnRow]) -> Iterator[BudgetItem]:
        for turn, text in self._history.texts(turns):
            yield BudgetItem(
                section, turn.position, self._cite(turn, local_time(turn.at, zone=self._zone)), text
            )

    def _changed_files(self) -> Iterator[BudgetItem]:
        for place, (path, edits) in reversed(list(enumerate(self._files.items()))):
            yield BudgetItem(
                2, place, self._cite(edits[-1].call, counted(len(edits), "edit")), path
            )

    def _last_commands(self) -> Iterator[BudgetItem]:
        per_call = Counter(command.call.id for command in self._commands)
        for place, command in reversed(list(enumerate(self._commands))):
            failed = self._history.effects.has_failed(command)
            lines = [f"$ {_cut(one_line(command.target))}"]
            if failed and per_call[command.call.id] == 1:  # else the output may be another's
                lines += self._end_of_output(command.call)
            yield BudgetItem(
                3, place, self._cite(command.call, _OUTCOMES[failed]), "\n".join(lines)
            )

    def _end_of_output(self, call: TurnRow) -> list[str]:
        result = self._history.effects.result_of(call)
        if result is None or result.flags & PRUNED:
            return []
        [(_, output)] = self._history.texts([result])
        return [_cut(line) for line in output.splitlines() if line.strip()][-OUTPUT_LINES:]

    def _cite(self, turn: TurnRow, note: str) -> str:
        return f"{ref_of(self._family[turn.session], turn)} {note}"


def _cut(line: str) -> str:
    return line[:LINE_CHARS] + "…" * (len(line) > LINE_CHARS)


def _in_turn(sections: list[Iterator[BudgetItem]], most: int) -> Iterator[tuple[BudgetItem, int]]:
    for entries in zip_longest(*sections):
        yield from ((entry, most) for entry in entries if entry)
