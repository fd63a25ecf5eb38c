"""Reads tool calls together with their results and effects."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from operator import attrgetter
from typing import NamedTuple

from sinks.effects import MAX_TURNS_TO_RESULT
from sinks.history import History
from sinks.rows import FAILED, FORGOTTEN, PRUNED, SELECT_TURNS, TurnRow
from sinks.tools import excerpts

TOOL_KINDS = ("tool_call", "tool_result")
IS_TOOL_TURN = f"kind IN {TOOL_KINDS} AND flags & {FORGOTTEN} = 0"
PORTION_BYTES = 8 << 20

StoredEffect = tuple[str, str, bool | None]  # its action, its target, and whether it failed
EffectsByCall = Mapping[int, list[StoredEffect]]


class ToolUse(NamedTuple):
    """A tool call and its result, one of which may be missing. `with_texts` loads their text."""

    turn: TurnRow  # the result if there is one, and otherwise the call
    call: TurnRow | None
    result: TurnRow | None
    failed: bool
    command: str | None  # the start of the shell command that it ran
    edited: list[str]
    call_text: str = ""
    output: str = ""

    def indexed_text(self) -> str:
        return excerpts.indexed_text(
            self.call_text, self.output, self.command, self.edited, self.failed
        )


def tool_turns(history: History, where: str, *parameters: object) -> list[TurnRow]:
    """Return the calls and results that meet a condition, which may end with ORDER BY or LIMIT."""
    sql = f"{SELECT_TURNS} WHERE {IS_TOOL_TURN} AND {where}"
    return [TurnRow(*row) for row in history.sql.rows(sql, *parameters)]


def uses_of(
    history: History, turns: Iterable[TurnRow], known: EffectsByCall | None = None
) -> list[ToolUse]:
    """Pair calls and results, in order. A result's call is looked up if it is not among them.

    So are the effects of a call whose id is not in `known`.
    """
    calls: dict[tuple[int, int], TurnRow] = {}
    pairs: dict[TurnRow, TurnRow | None] = {}  # the call of each result, or of itself
    for turn in sorted(turns, key=attrgetter("session", "position")):
        if turn.kind == "tool_call":
            calls[turn.session, turn.call] = pairs[turn] = turn
            continue
        call = None
        if turn.call and (call := calls.get((turn.session, turn.call)) or _call_of(history, turn)):
            pairs.pop(call, None)
        pairs[turn] = call
    known = known or {}
    effects = _effects_of(history, [c.id for c in pairs.values() if c and c.id not in known])
    effects.update(known)
    return [_use(turn, call, effects[call.id] if call else []) for turn, call in pairs.items()]


def with_texts(
    history: History, uses: Iterable[ToolUse], only_indexed: bool = False
) -> Iterator[ToolUse]:
    """Yield copies of the uses that have their text, reading a few megabytes at a time.

    `only_indexed` skips any output that the index leaves out.
    """
    portion: list[ToolUse] = []
    size = 0
    for use in uses:
        portion.append(use)
        size += use.turn.size
        if size >= PORTION_BYTES:
            yield from _read(history, portion, only_indexed)
            portion = []
            size = 0
    yield from _read(history, portion, only_indexed)


def _read(history: History, uses: list[ToolUse], only_indexed: bool) -> Iterator[ToolUse]:
    texts: dict[TurnRow, str] = {}
    # A turn that has just been stored still has its text.
    owners = {
        turn: use
        for use in uses
        for turn in (use.call, use.result)
        if turn and not turn.text and turn.size and not turn.flags & PRUNED
    }

    def text_of(turn: TurnRow | None) -> str:
        return (turn.text or texts.get(turn, "")) if turn else ""

    def wanted() -> Iterator[TurnRow]:
        # In stored order, so each block is unpacked once, and a call is read before its result.
        for turn in sorted(owners, key=attrgetter("block", "start")):
            use = owners[turn]
            is_left_out = (
                only_indexed
                and turn is use.result
                and not excerpts.has_indexed_output(
                    text_of(use.call), use.command, use.edited, use.failed
                )
            )
            if not is_left_out:
                yield turn

    for turn, text in history.texts(wanted()):
        texts[turn] = text
    for turn, call, result, failed, command, edited, _, _ in uses:
        output = excerpts.with_line_breaks(text_of(result))
        yield ToolUse(turn, call, result, failed, command, edited, text_of(call), output)


def _call_of(history: History, result: TurnRow) -> TurnRow | None:
    where = """session = ? AND position BETWEEN ? AND ? AND call = ? AND kind = 'tool_call'
               ORDER BY position DESC LIMIT 1"""
    first = result.position - MAX_TURNS_TO_RESULT
    found = tool_turns(history, where, result.session, first, result.position, result.call)
    return found[0] if found else None


def _effects_of(history: History, calls: list[int]) -> dict[int, list[StoredEffect]]:
    effects = defaultdict(list)
    sql = f"""SELECT turn, action, target, failed FROM effects WHERE turn {history.sql.among}
              ORDER BY {history.sql.arrival}"""
    for call, action, target, failed in history.sql.rows(sql, calls):
        effects[call].append((action, target, failed))
    return effects


def _use(turn: TurnRow, call: TurnRow | None, effects: list[StoredEffect]) -> ToolUse:
    failed = bool(turn.flags & FAILED)
    command = None
    edited = []
    for action, target, has_failed in effects:
        failed |= bool(has_failed)
        if action == "edit":
            edited.append(target)
        elif action == "run":
            command = command or target
    return ToolUse(turn, call, None if turn is call else turn, failed, command, edited)
