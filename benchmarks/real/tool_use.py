"""Measures the search of tool use, and the note after a failure, on a real project's sessions."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from statistics import mean

from agent_memory.core.budget import BYTES_PER_TOKEN, size
from agent_memory.recall.tools.fix_note import fix_note
from agent_memory.recall.tools.fixes import find_fix, in_project
from benchmarks.bench import Bench
from benchmarks.figures import Figure, Result
from benchmarks.ranking import Dataset
from benchmarks.real.published import PublishedHistory
from benchmarks.real.questions import Question, ask, hit_rates
from pipeline.error_lines import errors_in
from sinks.history import History, ref_of
from sinks.rows import SessionRow
from sinks.sqlite.database import connect
from sinks.sqlite.history import SqliteHistory
from sinks.tools.uses import ToolUse, tool_turns, uses_of, with_texts

TARGETS = (0.90, 0.97)
FOREIGN_QUESTIONS = 100  # from each dataset
LINE_LENGTHS = range(30, 201)
NOTES_FILE = "failure-notes.txt"

# Not the product's own test of an error line, so that the questions are not fitted to it.
_SAYS_ERROR = re.compile(r"\b(?:error|fatal|panic|undefined|cannot|not found|denied)\b", re.I)

Command = tuple[SessionRow, ToolUse]


def run(bench: Bench) -> Result:
    """Search for each error as it would read another day, and replay the failures in time order.

    The notes are written to a file in the work folder, for someone to judge.
    """
    published = PublishedHistory(bench)
    product = published.product
    with closing(connect(product.store.history)) as db:
        history = SqliteHistory(db)
        commands = _commands(history)
        failures = [(session, use) for session, use in commands if use.failed]
        notes = list(_replay(history, failures))
    answers = ask(product, _error_questions(commands), "--in", "tools")
    weak = mean(each.result["weak"] for each in answers if each.is_within(5))
    figures = [
        *hit_rates("Error lines", answers, TARGETS),
        Figure("Weak though answered", weak, at_most=0.05),
    ]
    for dataset in map(Dataset.read, bench.datasets):
        texts = [each["text"] for some in dataset.conversations for each in some["questions"]]
        results = product.search_all(texts[:FOREIGN_QUESTIONS], "--in", "tools")
        weak = mean(result["weak"] for result in results)
        figures.append(Figure(f"Weak for {dataset.name}", weak, at_least=0.9))
    longest = max((size(note) for _, note in notes), default=0)
    figures += [
        Figure("Failed commands", len(failures)),
        Figure("Those that get a note", len(notes)),
        Figure("The longest note", longest / BYTES_PER_TOKEN, "tokens", at_most=100),
    ]
    (bench.work / NOTES_FILE).write_text("".join(f"{case}\n{note}\n\n" for case, note in notes))
    return Result(figures, f"{published.label}. {len(answers)} error lines")


def _commands(history: History) -> list[Command]:
    """Return every shell command with its output, oldest first."""
    sessions = {session.id: session for session in history.sessions()}
    uses = uses_of(history, tool_turns(history, f"session {history.sql.among}", list(sessions)))
    read = with_texts(history, (use for use in uses if use.command))
    return [(sessions[use.turn.session], use) for use in sorted(read, key=lambda use: use.turn.at)]


def _error_questions(commands: list[Command]) -> list[Question]:
    """Return each failure's first error line, which any session that printed it answers."""
    printed_by = defaultdict(set)
    asked = set()
    for session, use in commands:
        lines = (" ".join(line.split()) for line in use.output.splitlines())
        errors = [
            _on_another_day(line)
            for line in lines
            if len(line) in LINE_LENGTHS and _SAYS_ERROR.search(line) and "REDACTED" not in line
        ]
        asked.update(errors[:1] if use.failed else [])
        for error in errors:
            printed_by[error].add(session.native_id)
    return [Question(error, printed_by[error]) for error in sorted(asked)]


def _on_another_day(line: str) -> str:
    """Return a line with other numbers, and with its absolute paths in another directory."""
    moved = re.sub(r"(?<![\w.])/\S*/", "/opt/elsewhere/", line)
    return re.sub(r"\b[0-9]+\b", "63", moved)


def _replay(history: History, failures: list[Command]) -> Iterator[tuple[str, str]]:
    """Yield each failure that would have had a note from what came before it, and that note."""
    had: dict[int, set[str]] = defaultdict(set)
    for session, use in failures:
        command = use.command or ""
        errors = errors_in(use.output, command)
        new = {key: line for key, line in errors.items() if key not in had[session.id]}
        had[session.id] |= errors.keys()
        earlier = in_project(history, {session.project or ""}, session.name)
        if fix := find_fix(history, replace(earlier, until=use.turn.at), command, new):
            yield (
                "\n".join([f"{ref_of(session, use.turn)} $ {command}", *new.values()]),
                fix_note(fix),
            )
