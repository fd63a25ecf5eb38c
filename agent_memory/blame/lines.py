"""Follows lines back through git's history, and through moves and formatters, to their writers."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from difflib import SequenceMatcher
from functools import cache
from typing import NamedTuple

from agent_memory.blame.matching import LONG_RUN_CHARS
from agent_memory.blame.repository import MAX_FILE_BYTES, Commit, Repository
from agent_memory.blame.text import MIN_CHARS, Run, Text
from agent_memory.blame.writers import Credit, Revision, Writers

MAX_MOVES = 6  # of one line
MAX_OTHER_FILES = 100  # from which a line may have moved


class Traced(NamedTuple):
    """What is known of one line."""

    commit: Commit | None  # that last changed it, or None if it is not committed
    credit: Credit | None = None


class _Source(NamedTuple):
    """A file from which lines may have moved."""

    path: str
    before: Text
    after: Text


class LineTracer:
    """Traces the lines of a checkout's files. Lines are counted from 0."""

    def __init__(self, repository: Repository, writers: Writers) -> None:
        self._repository = repository
        self._writers = writers
        self._read = cache(repository.read)

    def trace(self, commit: str | None, path: str, content: bytes, lines: range) -> list[Traced]:
        """Trace some lines of a file that has this content, in a commit or in the working tree."""
        text = Text.of(content)
        worded = text.with_words(range(len(text.lines)))
        neighbours = dict(_neighbours(lines, worded))
        wanted = {*lines, *(line for pair in neighbours.values() for line in pair)}
        if commit:
            traced = self._committed(commit, path, wanted, MAX_MOVES)
        else:
            traced = self._working(path, content, wanted)
        return [
            _by_neighbours(traced[line], [traced[each] for each in neighbours.get(line, ())])
            for line in lines
        ]

    def _working(self, path: str, content: bytes, lines: set[int]) -> dict[int, Traced]:
        head = self._repository.head
        committed = self._read(head, path) if head else None
        kept = _kept_lines(committed or b"", content)
        traced: dict[int, Traced] = {}
        if head and (old_lines := {line: kept[line] for line in lines if line in kept}):
            found = self._committed(head, path, set(old_lines.values()), MAX_MOVES)
            traced = {line: found[old] for line, old in old_lines.items()}
        former_path = None if committed is None else path
        revision = Revision(None, head, path, former_path, committed or b"", content)
        credits = self._credits(revision, lines - kept.keys(), MAX_MOVES)
        return {line: traced.get(line) or Traced(None, credits.get(line)) for line in lines}

    def _committed(self, commit: str, path: str, lines: set[int], moves: int) -> dict[int, Traced]:
        traced: dict[int, Traced] = {}
        for origin, numbers in self._repository.origins(commit, path, lines).items():
            parent = self._repository.parent_of(origin.commit)
            old = self._read(parent, origin.former_path) if parent and origin.former_path else None
            new = self._read(origin.commit.id, origin.path)
            revision = Revision(
                origin.commit, parent, origin.path, origin.former_path, old or b"", new or b""
            )
            credits = self._credits(revision, set(numbers.values()), moves)
            traced |= {
                now: Traced(origin.commit, credits.get(then)) for now, then in numbers.items()
            }
        return traced

    def _credits(self, revision: Revision, lines: set[int], moves: int) -> dict[int, Credit]:
        """Credit the lines that a revision added, and find who wrote those that it only moved."""
        lines = {line for line in lines if revision.after.lines[line]}
        if not lines:
            return {}
        credits = self._writers.of_lines(revision, lines)
        if revision.parent and moves:
            for line, (source, first) in self._moved(revision, lines, credits, moves).items():
                mover = credits.get(line)
                if mover and not (mover.is_whole_file and source == revision.former_path):
                    movers = (*first.movers, mover._replace(evidence="rearranged"))
                    first = first._replace(movers=movers)
                credits[line] = first
        return credits | self._writers.of_delegated(revision, lines - credits.keys())

    def _moved(
        self, revision: Revision, lines: set[int], credited: Collection[int], moves: int
    ) -> dict[int, tuple[str, Credit]]:
        """Return the former file and the credit of each line that was moved or reformatted.

        A line that a call is known to have written needs more text in common to count as moved.
        """
        own = _Source(revision.former_path or "", revision.before, revision.after)
        sources = [own, *self._other_files(revision)]
        formerly: dict[str, dict[int, int]] = defaultdict(dict)
        for line, (run, source) in _moved_runs(revision, sorted(lines), sources).items():
            enough = LONG_RUN_CHARS if line in credited else MIN_CHARS
            if len(run.text) >= min(enough, len(revision.after.joined)):
                formerly[source.path][line] = _former_line(revision.after, line, run, source.before)
        found = {}
        for path, numbers in formerly.items():
            traced = self._committed(revision.parent or "", path, set(numbers.values()), moves - 1)
            for line, old in numbers.items():
                credit = traced[old].credit
                if credit and credit.evidence != "rearranged":  # that call did not write it either
                    found[line] = (
                        path,
                        credit._replace(moved_in=(*credit.moved_in, revision.commit)),
                    )
        return found

    def _other_files(self, revision: Revision) -> list[_Source]:
        """Return the other files that were changed in the same commit, or since the last."""
        repository = self._repository
        if revision.commit:
            before, after = repository.diff(revision.parent or "", revision.commit.id)
        else:
            before, after = repository.touched_since_head(), {}
        paths = [path for path in before if path != revision.former_path][:MAX_OTHER_FILES]
        blobs = {tree[path] for path in paths for tree in (before, after) if path in tree}
        contents = repository.contents(blobs, MAX_FILE_BYTES) if blobs else {}
        sources = []
        for path in paths:
            old = contents.get(before[path], b"")
            new = (
                contents.get(after.get(path, ""))
                if revision.commit
                else repository.read_working(path)
            )
            lost = set(old.split(b"\n")).difference((new or b"").split(b"\n"))
            if any(each in revision.after.joined for each in _long_lines(lost)):
                sources.append(_Source(path, Text.of(old), Text.of(new)))
        return sources


def _long_lines(lines: Iterable[bytes]) -> list[str]:
    return [line for line in Text.of(b"\n".join(lines)).lines if len(line) >= MIN_CHARS // 2]


def _moved_runs(
    revision: Revision, lines: list[int], sources: list[_Source]
) -> dict[int, tuple[Run, _Source]]:
    """Return, for each line that has one, the longest run around it that a source had before."""
    found: dict[int, tuple[Run, _Source]] = {}
    for source in sources:
        run = None
        for line in lines:
            if not (run and line in run.lines):
                run = _moved_run(revision, line, source)
            if run and (line not in found or len(run.text) > len(found[line][0].text)):
                found[line] = run, source
    return found


def _moved_run(revision: Revision, line: int, source: _Source) -> Run | None:
    """Return the run of lines around one that a file had before. A copy has not moved."""
    run = revision.after.shared_run(line, source.before)
    if not run:
        return None
    lost = source.before.joined.count(run.text) - source.after.joined.count(run.text)
    return run if lost >= (0 if source.after is revision.after else 1) else None


def _former_line(text: Text, line: int, run: Run, former: Text) -> int:
    """Return the former line that held the middle of this one."""
    return former.line_at(text.starts[line] + len(text.lines[line]) // 2 + run.shift)


def _kept_lines(old: bytes, new: bytes) -> dict[int, int]:
    """Return the old number of each line that is unchanged."""
    before, after = (
        [line.removesuffix(b"\r") for line in each.removesuffix(b"\n").split(b"\n")] if each else []
        for each in (old, new)
    )
    if before == after:
        return {line: line for line in range(len(after))}
    blocks = SequenceMatcher(None, before, after).get_matching_blocks()
    return {block.b + each: block.a + each for block in blocks for each in range(block.size)}


def _neighbours(lines: Collection[int], worded: list[int]) -> Iterator[tuple[int, list[int]]]:
    """Yield each line that has no word, with the nearest lines above and below that have one."""
    for line in set(lines).difference(worded):
        place = bisect_left(worded, line)
        yield line, worded[max(0, place - 1) : place + 1]


def _by_neighbours(line: Traced, neighbours: list[Traced]) -> Traced:
    """Give a blank line or a bracket the credit of the lines that were committed with it."""
    alongside = [each for each in neighbours if each.commit == line.commit]
    credits = [each.credit for each in alongside or neighbours]
    agree = alongside or (len(credits) == 2 and len({each and each.ref for each in credits}) == 1)
    if line.credit or not (agree and all(credits) and credits[0]):
        return line
    return line._replace(credit=credits[0]._replace(evidence="neighbours"))
