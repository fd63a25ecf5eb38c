"""Summarizes a project's latest sessions for the start note: what was asked, and how it ended."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from agent_memory.core.budget import BudgetItem, fill, size
from agent_memory.core.text import one_line
from agent_memory.core.times import local_time
from agent_memory.recall.prompts import Question, is_request, question_for
from agent_memory.recall.relevant_sessions import Candidate, Workplace, candidates, choose
from agent_memory.store.context import StoreContext
from pipeline.projects import project_name
from pipeline.prompt_text import (
    is_chore,
    is_go_ahead,
    is_narration,
    is_thanks,
    without_boilerplate,
    words_of,
)
from sinks.effects import EffectRow
from sinks.history import History, ref_of
from sinks.rows import ABANDONED, SessionRow, TurnRow

ASK_BYTES = 300
OUTCOME_BYTES = 700
_PROMPTS_CONSIDERED = 10
_REPLIES_CONSIDERED = 30
_MIN_REPORT_CHARS = 600  # a shorter reply in the middle of the work only narrates it
_ENDING_CHARS = 200
_PASSAGE = slice(6, 26)  # the words by which a long text is known again
_CHARS_READ = 4000  # of each quoted turn


class Highlight(NamedTuple):
    """A turn that is worth quoting. A team server sends these fields as a list, in this order."""

    position: int
    label: str
    text: str
    max_bytes: int


class SessionSummary(NamedTuple):
    """A session with its first and last request, and its outcome."""

    session: SessionRow
    highlights: list[Highlight]
    has_substance: bool


def summarize_latest(
    history: History,
    projects: Sequence[str],
    own_session: str | None,
    count: int,
    place: Workplace,
) -> list[SessionSummary]:
    """Summarize the sessions of a project that matter most to a new one, the best first."""
    found = candidates(history, projects, own_session, place, count)
    return [
        SessionSummary(session, list(_highlights(history, session)), has_substance)
        for session, has_substance in choose(found, place, count)
    ]


def best_of(summaries: list[SessionSummary], place: Workplace, count: int) -> list[SessionSummary]:
    """Choose among several stores' summaries. Of two for one session, the later one is kept."""
    by_name = {each.session.name: each for each in summaries}
    found = [Candidate(each.session, each.has_substance) for each in by_name.values()]
    return [by_name[each.session.name] for each in choose(found, place, count)]


def without_repeats(summaries: list[SessionSummary], said: str) -> list[SessionSummary]:
    """Drop each highlight that repeats an earlier one, or what the note has already `said`."""
    seen = [" ".join(words_of(line)) for line in said.splitlines()]

    def is_new(highlight: Highlight) -> bool:
        words = words_of(highlight.text)
        whole = " ".join(words)
        # A plan that comes back as a request has lost its heading, so the start is passed over.
        passage = " ".join(words[_PASSAGE]) if len(words) >= _PASSAGE.stop else None
        is_repeat = any(whole == each or (passage and passage in each) for each in seen)
        seen.append(whole)
        return not (words and is_repeat)

    return [each._replace(highlights=list(filter(is_new, each.highlights))) for each in summaries]


def format_summaries(
    store: StoreContext,
    project: str,
    place: Workplace,
    summaries: list[SessionSummary],
    notice: str | None,
    room: int,
) -> list[str]:
    """Return lines that quote the summaries in at most `room` bytes, and end with the notice."""
    opening = (
        f"Where work on {one_line(project_name(project))[:60]} left off."
        " agent-memory's `replay` shows more of any ref."
    )
    summaries = [each for each in summaries if each.highlights]
    headings = [_heading(each.session, place, store) for each in summaries]
    notices = [notice] if notice and size(notice) < room else []
    room -= sum(size(line) + 1 for line in [opening, *notices])
    chosen = fill(_by_importance(summaries), room, headings)
    lines = [line for number, shown in chosen.items() for line in (headings[number], *shown)]
    return [opening, *lines, *notices] if lines else notices


def _heading(session: SessionRow, place: Workplace, store: StoreContext) -> str:
    agent = f"{session.author}'s {session.agent}" if session.author else session.agent
    branch = session.branch and f"branch {session.branch[:60]}"
    if branch and place.branch:
        branch = f"this {branch}" if session.branch == place.branch else f"other {branch}"
    activity = "may still be running" if store.state(session) == "active" else None
    facts = (agent, local_time(session.updated_at), branch, activity)
    return one_line(", ".join(filter(None, facts))) + ":"


def _by_importance(summaries: list[SessionSummary]) -> Iterator[tuple[BudgetItem, int]]:
    """Yield a little of every highlight, the best session first, and then more of each."""
    wanted = [
        (BudgetItem(section, each.position, each.label, each.text), each.max_bytes)
        for section, summary in enumerate(summaries)
        for each in summary.highlights
    ]
    for item, max_bytes in wanted:
        is_best = item.section == 0
        yield item, max_bytes // (2 if is_best else 3)
    yield from wanted


def _highlights(history: History, session: SessionRow) -> Iterator[Highlight]:
    """Yield the last real request, the outcome, the last decision since, and the first request.

    Work that no reply reports on is shown by the files that it changed.
    """

    def highlight(turn: TurnRow, text: str, label: str, max_bytes: int) -> Highlight:
        return Highlight(
            position=turn.position,
            label=f"{ref_of(session, turn)} {label}",
            text=one_line(text[:_CHARS_READ]),
            max_bytes=max_bytes,
        )

    def ask(turn: TurnRow, text: str, question: Question | None, label: str) -> Highlight:
        text = question.with_answer if question else without_boilerplate(text)
        return highlight(turn, text, label, ASK_BYTES)

    prompts = list(history.messages_back(session, "user"))
    latest = list(history.texts(prompts[:_PROMPTS_CONSIDERED]))
    first = next(history.texts(prompts[-1:]), None)
    last: tuple[TurnRow, str, Question | None] | None = (*first, None) if first else None
    decision = None
    for turn, text in latest:
        question = question_for(history, session, turn.id, text)
        if is_request(text, question) and not is_chore(text):
            last = turn, text, question
            break
        if is_chore(text):
            decision = decision or ask(turn, text, None, "then asked")
        elif question and not is_go_ahead(text):
            decision = decision or ask(turn, text, question, "then answered")
    is_first = bool(last and first and last[0].id == first[0].id)
    if last:
        yield ask(*last, "asked" if is_first else "last asked")

    last_position = last[0].position if last else -1
    outcome = _outcome(history, session, _first_of_closing(latest, is_thanks))
    reported_at = outcome[0].position if outcome else -1
    chore = _first_of_closing(latest, lambda text: is_chore(text) or is_thanks(text))
    if outcome and decision and chore and chore.position <= decision.position < reported_at:
        # "Committed." answers the chore, and says nothing of the work.
        of_the_work = _outcome(history, session, chore)
        if of_the_work and of_the_work[0].position > last_position:
            decision = decision._replace(
                text=one_line(f"{decision.text} → {outcome[1][:ASK_BYTES]}")
            )
            outcome = of_the_work
    if outcome:
        is_earlier = reported_at < last_position
        label = "earlier outcome (the last ask has none)" if is_earlier else "outcome"
        yield highlight(*outcome, label, ASK_BYTES if is_earlier else OUTCOME_BYTES)
    if edits := _edits_after(history, session, reported_at):
        files = ", ".join(edit.target for edit in edits)
        yield highlight(edits[0].call, files, "unfinished, with changes to", ASK_BYTES)

    if decision and decision.position > last_position:
        yield decision
    if first and not is_first:
        yield ask(*first, None, "first asked")


def _first_of_closing(
    prompts: list[tuple[TurnRow, str]], is_closing: Callable[[str], bool]
) -> TurnRow | None:
    """Return the prompt from which on all are of a closing kind. `prompts` are newest first."""
    closing = [turn for turn, _ in takewhile(lambda prompt: is_closing(prompt[1]), prompts)]
    return closing[-1] if closing else None


def _outcome(
    history: History, session: SessionRow, before: TurnRow | None
) -> tuple[TurnRow, str] | None:
    """Return the last reply before a turn, or the end, that reports and does not just narrate."""
    turns = history.messages_back(session, "assistant", before)
    for turn, text in history.texts(list(islice(turns, _REPLIES_CONSIDERED))):
        if is_narration(text):
            continue
        is_report = len(text) >= _MIN_REPORT_CHARS and not is_narration(text[-_ENDING_CHARS:])
        if is_report or not _does_work_follow(history, turn):
            return turn, text
    return None


def _does_work_follow(history: History, reply: TurnRow) -> bool:
    """Return whether the agent went on to call a tool before the next prompt."""
    following = f"""SELECT kind FROM turns WHERE session = ? AND position > ?
                    AND kind IN ('user', 'tool_call') AND flags & {ABANDONED} = 0
                    ORDER BY position LIMIT 1"""
    return ("tool_call",) in history.sql.rows(following, reply.session, reply.position)


def _edits_after(history: History, session: SessionRow, position: int) -> list[EffectRow]:
    """Return the last edit of each file that was changed after a position, the latest first."""
    if position == session.last_position:
        return []
    edits = [
        each
        for each in history.effects.of([session.id])
        if each.action == "edit"
        and each.call.position > position
        and not each.call.flags & ABANDONED
    ]
    by_file: dict[str, EffectRow] = {}
    for edit in reversed(edits):
        if edit.target not in by_file and not history.effects.has_failed(edit):
            by_file[edit.target] = edit
    return list(by_file.values())
