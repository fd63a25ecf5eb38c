"""Finds the writes, and the `git commit`, behind one change to a checkout."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Literal, NamedTuple

from agent_memory.blame.delegated import task_behind
from agent_memory.blame.matching import (
    LONG_RUN_CHARS,
    Match,
    Versions,
    WrittenText,
    are_of_one_session,
    match_lines,
)
from agent_memory.blame.records import Records
from agent_memory.blame.redacted import with_redacted_lines
from agent_memory.blame.repository import Commit, FileChange, Repository
from agent_memory.blame.text import MIN_CHARS, Text, reduced
from agent_memory.recall.commit_hints import Delegation
from agent_memory.recall.file_edits import NO_LIMIT, places_of
from agent_memory.recall.made_commits import MadeCommit
from agent_memory.recall.writes import Write
from pipeline.clock import MINUTE

CLOCK_SLACK = MINUTE  # between the machine that ran a session and the one that committed
FEW_WRITES = 30
MANY_WRITES = 500
PASSAGE_CHARS = 400  # less text than this, such as imports, may be in two files by chance

Evidence = Literal[
    "edit", "command", "part", "rearranged", "neighbours", "removal", "delegated", "hash",
    "message", "subject", "file", "redacted",
]  # fmt: skip


class Credit(NamedTuple):
    """A tool call that is credited with a line or a commit, and what that rests on."""

    ref: str
    evidence: Evidence
    commit: Commit | None  # that first held the call's work, or None if none has yet
    drafts: tuple[str, ...] = ()  # the refs of earlier calls whose text this one replaced
    moved_in: tuple[Commit | None, ...] = ()  # or was reformatted. None is the working tree
    movers: tuple["Credit", ...] = ()  # the calls that later moved the line, in order
    is_whole_file: bool = False  # the call does not show which of its lines were there already


@dataclass
class Revision:
    """One file before and after a commit, or at HEAD and in the working tree."""

    commit: Commit | None
    parent: str | None
    path: str
    former_path: str | None  # None for a new file
    old_content: bytes
    new_content: bytes

    @cached_property
    def before(self) -> Text:
        return Text.of(self.old_content)

    @cached_property
    def after(self) -> Text:
        return Text.of(self.new_content)


class Writers:
    """Answers for one checkout. It keeps what it has fetched, so use it for one question."""

    def __init__(self, repository: Repository, records: Records, aliases: dict[str, str]) -> None:
        self._repository = repository
        self._records = records
        self._aliases = aliases
        places = places_of(repository.root, aliases)
        self._projects = [project for project, inside in places if project and not inside]
        self._prepared = cache(WrittenText)
        self._recent_edits = cache(partial(records.recent_edits, self._projects))
        self._shell_writes = cache(partial(records.recent_shell_writes, self._projects))
        self._recent_commits = cache(partial(records.recent_commits, self._projects))
        self._commits_around = cache(records.commits_around)
        self._delegations = cache(partial(records.delegations_at, self._projects))
        self._was_checkout = cache(self._made_a_commit_here)
        self._last_changed = cache(repository.last_changed)
        self._read = cache(repository.read)
        self._text_of = cache(Text.of)

    def of_lines(self, revision: Revision, lines: Collection[int]) -> dict[int, Credit]:
        """Return the call that added each of these new lines, where one is known."""
        commit = revision.commit
        if commit and commit.is_bots and not self.of_commit(commit):
            return {}  # a session may have tried the same change, but this one is the bot's
        versions = self._versions(revision, revision.before, revision.after)
        credits: dict[int, Credit] = {}
        wanted = {line for line in lines if revision.after.lines[line]}
        for writes, is_own_path in self._candidates(revision) if wanted else ():

            def accepts(match: Match, is_own_path: bool = is_own_path) -> bool:
                return is_own_path or self._may_be_this_file(revision, match)

            restored = [with_redacted_lines(each, versions) for each in writes]
            for line, match in match_lines(versions, wanted, restored, accepts).items():
                credits[line] = Credit(
                    ref=match.written.write.ref,
                    evidence=_evidence(match, revision.after.lines[line]),
                    commit=commit,
                    drafts=match.drafts,
                    is_whole_file=not match.written.write.old,
                )
            if not (wanted := wanted - credits.keys()):
                break
        return credits

    def of_removals(self, revision: Revision, lines: Collection[int]) -> dict[int, Credit]:
        """Return the call that removed each of these former lines, where one is known."""
        if not lines or (revision.commit and revision.commit.is_bots):
            return {}
        versions = self._versions(revision, before=revision.after, after=revision.before)
        undone = [
            WrittenText(each.write._replace(old=each.write.new, new=each.write.old))
            for each in self._writes_to(revision, FEW_WRITES)
            if each.write.at > versions.previous_at()
        ]
        return {
            line: Credit(match.written.write.ref, "removal", revision.commit)
            for line, match in match_lines(versions, lines, undone).items()
        }

    def of_delegated(self, revision: Revision, lines: Collection[int]) -> dict[int, Credit]:
        """Credit lines to a task whose sub-agent left no transcript, where one is behind them."""
        commit = revision.commit
        if not (lines and commit) or commit.is_bots:
            return {}

        def made_by_its_session(task: Delegation) -> bool | None:
            maker = self.of_commit(commit)
            return are_of_one_session(maker.ref, task.ref) if maker else None

        tasks = self._delegations(commit.authored_at)
        previous_at = partial(self._previous_at, revision)
        task = task_behind(commit, revision.path, tasks, made_by_its_session, previous_at)
        return dict.fromkeys(lines, Credit(task.ref, "delegated", commit)) if task else {}

    def of_file(self, commit: Commit, change: FileChange) -> Credit | None:
        """Return the shell command that deleted or renamed a file as a commit does."""
        if commit.is_bots or not commit.parents:
            return None
        since = self._last_changed(commit.parents[0], change.former_path) - 1000
        for write in sorted(self._shell_writes(_latest(commit)), key=lambda each: -each.at):
            if write.at > since and _deletes_or_renames(write, change):
                return Credit(write.ref, "file", commit)
        return None

    def of_subject(self, commit: Commit) -> Credit | None:
        """Return the turn in which an agent wrote a commit's subject before it was made."""
        if commit.is_bots:
            return None
        ref = self._records.writer_of_subject(self._projects, commit.authored_at, commit.subject)
        return Credit(ref, "subject", commit) if ref else None

    def of_commit(self, commit: Commit) -> Credit | None:
        """Return the `git commit` that made a commit, or that made it before it was rebased."""
        times = dict.fromkeys([commit.authored_at, commit.committed_at])
        made = [each for at in times for each in self._recent_commits(at + CLOCK_SLACK)]
        for each in made:
            if _has_hash(each, commit):
                return Credit(each.ref, "hash", commit)
        subject = reduced(commit.subject)
        for each in reversed(made):
            is_then = each.at - CLOCK_SLACK <= commit.authored_at <= each.ended_at + CLOCK_SLACK
            has_subject = (
                reduced(each.subject) == subject if each.id else subject in reduced(each.command)
            )
            if subject and is_then and has_subject:
                return Credit(each.ref, "message", commit)
        # A session may have begun in another folder, such as one that holds several checkouts.
        around = (each for at in times for each in self._commits_around(at))
        maker = next((each for each in around if _has_hash(each, commit)), None)
        return Credit(maker.ref, "hash", commit) if maker else None

    def _previous_at(self, revision: Revision) -> int:
        """Return when a file was committed before a revision, or 0 if it is new."""
        if not (revision.parent and revision.former_path):
            return 0
        return self._last_changed(revision.parent, revision.former_path) - 1000

    def _versions(self, revision: Revision, before: Text, after: Text) -> Versions:
        def earlier_since(at: int) -> Iterator[Text]:
            if revision.parent and revision.former_path:
                contents = self._repository.versions_since(
                    revision.parent, revision.former_path, at
                )
                yield from map(self._text_of, contents)

        made_at = revision.commit.authored_at if revision.commit else NO_LIMIT
        return Versions(before, after, made_at, partial(self._previous_at, revision), earlier_since)

    def _candidates(self, revision: Revision) -> Iterator[tuple[list[WrittenText], bool]]:
        """Yield ever wider sets of writes, each with whether all are to the file's own path."""
        few = self._writes_to(revision, FEW_WRITES)
        yield few, True
        if few and len(many := self._writes_to(revision, MANY_WRITES)) > len(few):
            yield many, True
        # A new file may have been written under any name, and renamed before it was committed.
        name = os.path.basename(revision.path) if revision.former_path else ""
        recent = [
            *self._recent_edits(_until(revision), name),
            *self._shell_writes(_until(revision)),
        ]
        yield [self._prepared(each) for each in recent if each.old or each.new], False
        yield self._writes_in_lost_folders(revision), True

    def _writes_to(self, revision: Revision, limit: int) -> list[WrittenText]:
        writes: list[Write] = []
        for path in dict.fromkeys(filter(None, [revision.path, revision.former_path])):
            places = places_of(os.path.join(self._repository.root, path), self._aliases)
            writes += self._records.writes_to(places, _until(revision), limit)
        return list(map(self._prepared, writes))

    def _writes_in_lost_folders(self, revision: Revision) -> list[WrittenText]:
        """Return the writes to a file in checkouts of this repository that have gone."""
        path, until = revision.path, _until(revision)
        folders = filter(self._was_checkout, self._records.lost_folders_with(path, until))
        places = [(folder, path) for folder in folders]
        writes = self._records.writes_to(places, until, MANY_WRITES) if places else []
        return list(map(self._prepared, writes))

    def _made_a_commit_here(self, project: str) -> bool:
        """Return whether a project's sessions made a commit that this repository has."""
        made = self._records.recent_commits([project], NO_LIMIT)
        known = self._repository.known_commits(each.id for each in made)
        return any(_has_hash(each, commit) for commit in known for each in made)

    def _may_be_this_file(self, revision: Revision, match: Match) -> bool:
        """Return whether a write to some path is where this file's text came from.

        It is if much of the write is here, as after a rename. But text that was committed where it
        was written, or is still there, was moved or copied here.
        """
        write = match.written.write
        if any(_is_same_file(write, own) for own in (revision.path, revision.former_path) if own):
            return True
        if not write.path:
            return match.kind == "part" or len(match.text) >= LONG_RUN_CHARS
        if len(match.text) < min(LONG_RUN_CHARS, len(revision.after.joined)):
            return False
        if len(match.text) < PASSAGE_CHARS and not _has_half(revision.after, match.written.new):
            return False
        if os.path.isabs(write.path) or write.path.startswith(".."):
            return True
        commit, parent, repository = revision.commit, revision.parent, self._repository
        there = self._read(commit.id, write.path) if commit else repository.read_working(write.path)
        was_committed = parent and self._last_changed(parent, write.path) > write.at
        return not (was_committed or match.text in self._text_of(there).joined)


def _has_half(file: Text, written: Text) -> bool:
    """Return whether a file has at least half of a text, in any order."""
    shared = sum(len(line) for line in written.lines if line in file.joined)
    return 2 * shared >= len(written.joined)


def _has_hash(made: MadeCommit, commit: Commit) -> bool:
    return bool(made.id) and commit.id.startswith(made.id)


def _is_same_file(write: Write, path: str) -> bool:
    """Return whether a write is to a path, perhaps in a worktree that has gone.

    A shell may have been left in a folder below the session's, and then shows only a path's end.
    """
    if os.path.isabs(write.path):
        return write.path.endswith(f"/{path}")
    return write.path == path or (write.through_shell and path.endswith(f"/{write.path}"))


def _deletes_or_renames(write: Write, change: FileChange) -> bool:
    """Return whether a command did to a file, or to a folder above it, what a commit did."""
    is_within = f"{change.path}/".startswith(f"{write.path}/")
    if change.path != change.former_path:
        return is_within and f"{change.former_path}/".startswith(f"{write.moved_from}/")
    return is_within and change.is_deletion and not (write.new or write.moved_from)


def _latest(commit: Commit) -> int:
    return max(commit.authored_at, commit.committed_at) + CLOCK_SLACK


def _until(revision: Revision) -> int:
    return _latest(revision.commit) if revision.commit else NO_LIMIT


def _evidence(match: Match, line: str) -> Evidence:
    if line in match.written.redacted_lines:
        return "redacted"
    if match.kind != "added":
        return match.kind
    if len(line) < MIN_CHARS and match.text != line:
        return "neighbours"
    return "command" if match.written.write.through_shell else "edit"
