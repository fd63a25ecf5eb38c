"""Decides which of some writes, if any, put each new line into a file.

A write explains a line if it has the line, did not merely keep it, and agrees with the file on
text around it that the file did not have before.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from typing import Literal, NamedTuple

from agent_memory.blame.text import MIN_CHARS, Run, Text, reduced
from agent_memory.recall.writes import Write

LONG_RUN_CHARS = 80  # so much text is not the same by chance
MAX_DRAFTS = 8
_MIN_PART_CHARS = 3
_MOSTLY = 0.8


@dataclass
class Versions:
    """A file before and after a change."""

    before: Text
    after: Text
    made_at: int  # when the change was first committed
    previous_at: Callable[[], int]  # when the file was committed before that
    earlier_since: Callable[[int], Iterator[Text]]  # its versions from a time until `before`


class WrittenText:
    """A write, prepared for comparing."""

    def __init__(self, write: Write, redacted_lines: Collection[str] = ()) -> None:
        """`redacted_lines` are the reduced lines that its stored text has only with a marker."""
        self.write = write
        self.redacted_lines = redacted_lines
        self.new = Text(write.new)

    @cached_property
    def old(self) -> Text:
        return Text(self.write.old)

    def adds(self, line: str) -> bool:
        """Return whether a reduced line is in the new text more often than in the old."""
        if self.new.lines.count(line) > self.old.lines.count(line):
            return line not in self.old.joined or self.new.joined != self.old.joined
        return self.new.joined.count(line) > self.old.joined.count(line)

    def rearranges(self, line: str) -> bool:
        """Return whether the write moved or indented a reduced line."""
        return line in self._rearranged

    @cached_property
    def _rearranged(self) -> set[str]:
        """The reduced lines of the new text that are not in their old place as they were."""
        old, new = self.old.spelled, self.new.spelled
        blocks = SequenceMatcher(None, old, new).get_matching_blocks()
        kept = {line for block in blocks for line in new[block.b : block.b + block.size]}
        return set(map(reduced, set(new) - kept))

    @cached_property
    def removed_lines(self) -> set[str]:
        """The reduced lines with a word that the write took out."""
        worded = self.old.with_words(range(len(self.old.lines)))
        return {self.old.lines[line] for line in worded}.difference(self.new.lines)

    @cached_property
    def parts(self) -> set[tuple[str, str]]:
        """The old and new text at each end of the write, where it may start or stop mid-line."""
        if not (self.old.lines and self.new.lines):
            return set()
        ends = {(self.old.lines[end], self.new.lines[end]) for end in (0, -1)}
        return {(old, new) for old, new in ends if old != new and len(new) >= _MIN_PART_CHARS}


class Match(NamedTuple):
    """A write that explains a line."""

    written: WrittenText
    text: str  # on which the write and the file agree
    kind: Literal["added", "part", "rearranged"] = "added"  # what it did to the line
    drafts: tuple[str, ...] = ()  # the refs of the earlier writes whose lines it replaced


def match_lines(
    versions: Versions,
    lines: Collection[int],
    writes: Collection[WrittenText],
    accepts: Callable[[Match], bool] = lambda _: True,
) -> dict[int, Match]:
    """Return the best match that `accepts` for each of these lines that has one."""
    lines = sorted(line for line in lines if versions.after.lines[line])
    found = defaultdict(list)
    for written in writes:
        for line, match in _matches(versions, lines, written):
            if accepts(match) and not _was_withdrawn(versions, line, match, writes):
                found[line].append(match)
    best = {line: _best(versions, matches) for line, matches in found.items()}
    drafts = {each: _drafts(each, writes) for each in {match.written for match in best.values()}}
    return {line: match._replace(drafts=drafts[match.written]) for line, match in best.items()}


def _was_withdrawn(
    versions: Versions, line: int, match: Match, writes: Collection[WrittenText]
) -> bool:
    """Return whether a short match is with a line that its session took out again.

    Someone else then wrote the same line. A long passage is still the session's if it comes back.
    """
    text, write = versions.after.lines[line], match.written.write
    if len(match.text) >= LONG_RUN_CHARS or text in versions.before.distinct_lines:
        return False
    since = [
        each
        for each in _same_session(match.written, writes)
        if each.write.path == write.path and write.at <= each.write.at <= versions.made_at
    ]
    left = sum(each.new.joined.count(text) - each.old.joined.count(text) for each in since)
    return left <= 0 and any(text in each.removed_lines for each in since)


def are_of_one_session(ref: str, other: str) -> bool:
    """Return whether two refs start with the tag of the same session."""
    return ref.partition("_")[0] == other.partition("_")[0]


def _same_session(written: WrittenText, writes: Collection[WrittenText]) -> list[WrittenText]:
    """Return those of some writes that the session of this one made."""
    return [each for each in writes if are_of_one_session(each.write.ref, written.write.ref)]


def _drafts(last: WrittenText, writes: Collection[WrittenText]) -> tuple[str, ...]:
    """Return the refs of the same session's writes that this one replaced, directly or not."""
    earlier = [each for each in _same_session(last, writes) if each.write.at < last.write.at]
    replaced = last.removed_lines
    refs = []
    for each in sorted(earlier, key=lambda each: -each.write.at):
        if any(each.adds(line) for line in replaced.intersection(each.new.lines)):
            refs.append(each.write.ref)
            replaced = replaced | each.removed_lines
    return tuple(reversed(refs[:MAX_DRAFTS]))


def _matches(
    versions: Versions, lines: list[int], written: WrittenText
) -> Iterator[tuple[int, Match]]:
    run = None
    is_evidence = False
    for line in lines:
        if not (run and line in run.lines):
            run = versions.after.shared_run(line, written.new)
            is_evidence = bool(run and _is_evidence(versions, written, run))
        text = versions.after.lines[line]
        if run and is_evidence and written.adds(text):
            yield line, Match(written, run.text)
        elif part := _replaced_part(versions, text, written):
            yield line, Match(written, part, "part")
        elif run and is_evidence and written.rearranges(text):
            yield line, Match(written, run.text, "rearranged")


def _is_evidence(versions: Versions, written: WrittenText, run: Run) -> bool:
    """Return whether a write that has a run of lines is the reason why the file has them now."""
    copies_before = versions.before.joined.count(run.text)
    if not copies_before and len(run.text) >= MIN_CHARS:
        return not _is_back_by_chance(versions, written, run)
    # The text is short, or the file had a copy already, which an older write may have made.
    is_distinct = len(run.text) >= MIN_CHARS or run.text == written.new.joined
    is_added = versions.after.joined.count(run.text) > copies_before
    return is_distinct and is_added and written.write.at > versions.previous_at()


def _is_back_by_chance(versions: Versions, written: WrittenText, run: Run) -> bool:
    """Return whether a small change only made the file look as an old write had left it.

    That happens when someone puts lines back in their former order, or a value back as it was.
    """
    had = versions.before.distinct_lines
    new = [line for each in run.lines if (line := versions.after.lines[each]) not in had]
    if sum(map(len, new)) >= LONG_RUN_CHARS or written.write.at > versions.previous_at():
        return False
    earlier = versions.earlier_since(written.write.at)
    return not any(new) or any(each.distinct_lines.issuperset(new) for each in earlier)


def _replaced_part(versions: Versions, line: str, written: WrittenText) -> str | None:
    """Return the part of a line that a write put there, if undoing that gives a former line."""
    for old, new in written.parts:
        if new in line and line not in versions.before.lines:
            formerly = (line.replace(new, old), line.replace(new, old, 1))
            was_there = any(each and each in versions.before.lines for each in formerly)
            is_long = len(new) >= 2 * MIN_CHARS and new not in versions.before.joined
            if (was_there or is_long) and written.write.at > versions.previous_at():
                return new
    return None


def _best(versions: Versions, matches: list[Match]) -> Match:
    """Choose the last write before the commit, among those with much text in common.

    A write of a whole file also holds what earlier writes added, and those keep their lines.
    """
    matches = [each for each in matches if each.written.write.at <= versions.made_at] or matches
    matches = [each for each in matches if each.kind != "rearranged"] or matches
    enough = min(LONG_RUN_CHARS, max(len(each.text) for each in matches) // 2)
    best, *earlier = sorted(
        (each for each in matches if len(each.text) >= enough),
        key=lambda each: -each.written.write.at,
    )
    for match in earlier:
        is_kept = len(match.text) >= _MOSTLY * min(len(match.written.new.joined), len(best.text))
        if (
            not best.written.write.old
            and is_kept
            and match.written.write.at > versions.previous_at()
        ):
            best = match
    return best
