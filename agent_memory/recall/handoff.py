"""Writes a handoff brief: quotations from a session, from which another agent can carry on.

No model takes part.
"""

from collections import Counter
from collections.abc import Iterator
from datetime import tzinfo
from itertools import islice, takewhile, zip_longest

from agent_memory.core.budget import BYTES_PER_TOKEN, BudgetItem, fill, size
from agent_memory.core.quotation_marks import as_quotation
from agent_memory.core.text import format_count, one_line
from agent_memory.core.times import local_time
from agent_memory.recall.conversation import Said, read_conversation
from agent_memory.recall.prompts import prompts_from_parent
from pipeline.prompt_text import is_chore
from sinks.effects import EffectRow
from sinks.history import History, ref_of
from sinks.rows import ABANDONED, PRUNED, SessionRow, TurnRow

DEFAULT_TOKENS = 1500
MIN_TOKENS = 300
MAX_COMMANDS = 10
LEADING_DIRECTIONS = 6  # corrections and decisions that come before files and commands
OUTPUT_LINES = 4  # agents end a failed command's output with a line or two of their own
LINE_CHARS = 160
SHORT_BYTES = 240  # for an entry that is not one of the main three

_HEADINGS = ("Asked", "Corrected and decided", "Concluded", "Files changed", "Last commands")
_ASKED, _DIRECTED, _CONCLUDED, _FILES, _COMMANDS = range(len(_HEADINGS))
_OUTCOMES = {True: "failed", False: "succeeded", None: "no result recorded"}
_HEADING_BYTES = 36  # on average, with a count


def brief(
    history: History, session: SessionRow, tokens: int = DEFAULT_TOKENS, zone: tzinfo | None = None
) -> str:
    """Return a session's brief. Even with a newline after it, it is never longer than `tokens`."""
    content = _BriefContent(history, session, zone)
    opening = _opening(session, zone)
    closing = content.closing()
    frame = size(as_quotation(opening + closing)) + len(_HEADINGS) * _HEADING_BYTES
    room = tokens * BYTES_PER_TOKEN - frame
    chosen = fill(content.by_importance(room), room)
    lines = [opening]
    for section, (heading, total) in enumerate(zip(_HEADINGS, content.totals(), strict=True)):
        if shown := chosen.get(section):
            share = f" ({len(shown):,} of {total:,})" if len(shown) < total else ""
            lines += ["", f"{heading}{share}:", *shown]
    return as_quotation("\n".join([*lines, "", closing]))


def _opening(session: SessionRow, zone: tzinfo | None) -> str:
    branch = session.branch and f"branch {session.branch}"
    active = f"last active {local_time(session.updated_at, zone=zone)}"
    # A teammate's directory says less than the project does.
    place = session.project if session.author else session.cwd or session.project
    facts = (session.author and f"by {session.author}", place, branch, active)
    line = one_line(f"Handoff of {session.name}: {', '.join(filter(None, facts))}")
    return line.encode()[:SHORT_BYTES].decode(errors="ignore")


class _BriefContent:
    """Everything that a brief could say. Text is read only for the entries that are used."""

    def __init__(self, history: History, session: SessionRow, zone: tzinfo | None) -> None:
        self._history = history
        self._zone = zone
        self._session = session
        self._sessions = {each.id: each for each in history.with_subagents([session])}
        conversation = read_conversation(history, session)
        self._last = conversation.last
        self._prompts = conversation.prompts
        self._conclusions = conversation.conclusions
        requests = [said for said in self._prompts if said.is_request]
        telling = [said for said in requests if not is_chore(said.text)] or self._prompts[:1]
        self._main_requests = [*telling[-1:], *telling[:-1][:1]]
        self._directions = self._find_directions()
        directing = {item.place for item in self._directions}
        self._other_requests = [
            said
            for said in reversed(requests)
            if said not in self._main_requests and said.turn.position not in directing
        ]
        self._commands: list[EffectRow] = []
        self._files: dict[str, list[EffectRow]] = {}  # the last to be changed comes last
        for effect in history.effects.of(self._sessions):
            self._add_effect(effect)

    def _find_directions(self) -> list[BudgetItem]:
        """Return the corrections, constraints and decisions, newest first.

        A prompt that was sent twice comes once. A mere interruption comes after the explicit ones.
        What is in a long prompt may have been pasted with it, so it comes last.
        """

        def importance(said: Said) -> tuple[bool, bool, int]:
            return said.is_long, not said.is_explicit, -said.turn.position

        directions: dict[str, BudgetItem] = {}
        for said in sorted(self._prompts, key=importance):
            is_quoted_anyway = said in self._main_requests and not said.is_long
            if not is_quoted_anyway and (direction := said.direction):
                directions.setdefault(direction, self._prompt(_DIRECTED, said, direction))
        return list(directions.values())

    def _add_effect(self, effect: EffectRow) -> None:
        if effect.call.flags & ABANDONED:
            return
        if effect.action == "run" and effect.call.session == self._session.id:
            self._commands.append(effect)
        elif effect.action == "edit" and not self._history.effects.has_failed(effect):
            path = effect.target + (f" (in {effect.project})" if effect.project else "")
            self._files[path] = [*self._files.pop(path, []), effect]

    def totals(self) -> list[int]:
        """Return how many entries each section could have."""
        return [
            len(self._prompts),
            len(self._directions),
            len(self._conclusions),
            len(self._files),
            len(self._commands),
        ]

    def closing(self) -> str:
        """Return the brief's last lines, which say how to read more."""
        last = ref_of(self._session, self._last) if self._last else "REF"
        is_unanswered = self._last is not None and self._last.kind == "user"
        warning = "The last request has no reply.\n" if is_unanswered else ""
        more = f"More: replay any ref, as in `agent-memory replay {last} --tools`."
        return warning + more

    def by_importance(self, room: int) -> Iterator[tuple[BudgetItem, int]]:
        """Yield the entries, most important first, each with the bytes that it may take.

        The main three are the last request, the last conclusion and the first request. They come
        several times, and grow while there is room, but only after the person's corrections. A long
        request, which is mostly pasted, grows last and never takes more than a third.
        """
        requests = [self._prompt(_ASKED, said, said.quotation) for said in self._main_requests]
        asked = (self._prompt(_ASKED, said, said.quotation) for said in self._other_requests)
        directions = iter(self._directions)
        concluded = self._replies(self._conclusions_by_importance())
        conclusion = list(islice(concluded, 1))
        files = self._changed_files()
        commands = islice(self._last_commands(), MAX_COMMANDS)
        modest = min(2 * SHORT_BYTES, room // 12)
        yield from ((entry, room // 8) for entry in [*requests[:1], *conclusion, *requests[1:]])
        yield from ((entry, modest) for entry in islice(directions, LEADING_DIRECTIONS))
        latest_work: list[Iterator[BudgetItem]] = [islice(commands, 3), islice(files, 8)]
        yield from _interleave(latest_work, min(3 * SHORT_BYTES, room // 8))
        yield from ((entry, room // 4) for entry in conclusion)
        yield from ((entry, modest) for entry in directions)
        yield from _interleave([files, asked, concluded, commands], SHORT_BYTES)
        yield from ((entry, room // 4) for entry in requests)
        yield from ((entry, room) for entry in [*self._directions, *conclusion])
        yield from ((entry, room // 3) for entry in requests)

    def _conclusions_by_importance(self) -> list[TurnRow]:
        """Return the conclusions newest first, but the work's own before that of committing it."""
        newest_first = self._conclusions[::-1]
        closing_chores = list(takewhile(lambda said: is_chore(said.text), reversed(self._prompts)))
        if closing_chores:
            end = closing_chores[-1].turn.position
            for turn in [turn for turn in newest_first if turn.position < end][:1]:
                newest_first.remove(turn)
                newest_first.insert(0, turn)
        return newest_first

    def _prompt(self, section: int, said: Said, text: str) -> BudgetItem:
        remark = local_time(said.turn.at, zone=self._zone)
        if said.turn.ref in prompts_from_parent(self._history, self._session):
            remark += ", from its parent agent"
        return BudgetItem(section, said.turn.position, self._cite(said.turn, remark), text)

    def _replies(self, turns: list[TurnRow]) -> Iterator[BudgetItem]:
        for turn, text in self._history.texts(turns):
            label = self._cite(turn, local_time(turn.at, zone=self._zone))
            yield BudgetItem(_CONCLUDED, turn.position, label, text)

    def _changed_files(self) -> Iterator[BudgetItem]:
        for place, (path, edits) in reversed(list(enumerate(self._files.items()))):
            label = self._cite(edits[-1].call, format_count(len(edits), "edit"))
            yield BudgetItem(_FILES, place, label, path)

    def _last_commands(self) -> Iterator[BudgetItem]:
        per_call = Counter(command.call.id for command in self._commands)
        for place, command in reversed(list(enumerate(self._commands))):
            failed = self._history.effects.has_failed(command)
            lines = [f"$ {_truncate(one_line(command.target))}"]
            if failed and per_call[command.call.id] == 1:  # else the output may be another's
                lines += self._end_of_output(command.call)
            label = self._cite(command.call, _OUTCOMES[failed])
            yield BudgetItem(_COMMANDS, place, label, "\n".join(lines))

    def _end_of_output(self, call: TurnRow) -> list[str]:
        result = self._history.effects.result_of(call)
        if result is None or result.flags & PRUNED:
            return []
        [(_, output)] = self._history.texts([result])
        return [_truncate(line) for line in output.splitlines() if line.strip()][-OUTPUT_LINES:]

    def _cite(self, turn: TurnRow, remark: str) -> str:
        return f"{ref_of(self._sessions[turn.session], turn)} {remark}"


def _truncate(line: str) -> str:
    return line[:LINE_CHARS] + "…" if len(line) > LINE_CHARS else line


def _interleave(
    sections: list[Iterator[BudgetItem]], max_bytes: int
) -> Iterator[tuple[BudgetItem, int]]:
    """Yield one entry from each section in rotation."""
    for entries in zip_longest(*sections):
        yield from ((entry, max_bytes) for entry in entries if entry)
