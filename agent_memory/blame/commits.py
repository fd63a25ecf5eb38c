"""Finds the calls behind a commit: those that wrote its lines, and the one that made it."""

from collections.abc import Iterator

from agent_memory.blame.attribution import CreditedLine
from agent_memory.blame.repository import MAX_FILE_BYTES, Commit, Repository
from agent_memory.blame.writers import Credit, Revision, Writers

# A few lines of a large commit may match by chance, or be all that was kept of a discarded attempt.
ENOUGH_SHARE = 0.15
ENOUGH_LINES, WITH_SHARE = 10, 0.05


def trace_commit(
    repository: Repository, writers: Writers, commit: Commit
) -> tuple[list[CreditedLine], Credit | None]:
    """Return a commit's lines with their writers, and the call that made it, if that is known.

    Its lines are those with a word that it added, and those removed from a file that gained none.
    A commit that only deletes or renames files has no lines, and goes to the command that did so.
    """
    lines = list(_lines_of(repository, writers, commit))
    maker = writers.of_commit(commit)
    if not (lines or maker):
        changed = (writers.of_file(commit, each) for each in repository.changes(commit.id))
        return [], next(filter(None, changed), None) or writers.of_subject(commit)
    known = sum(bool(line.credit) for line in lines)
    share = known / len(lines) if lines else 0
    if maker or share >= ENOUGH_SHARE or (known >= ENOUGH_LINES and share >= WITH_SHARE):
        return lines, maker
    return [line._replace(credit=None) for line in lines], writers.of_subject(commit)


def _lines_of(repository: Repository, writers: Writers, commit: Commit) -> Iterator[CreditedLine]:
    changes = [each for each in repository.changes(commit.id) if each.added or each.removed]
    blobs = {blob for each in changes for blob in (each.old_blob, each.new_blob)}
    contents = repository.contents(blobs, MAX_FILE_BYTES)
    for change in changes:
        if change.new_blob not in contents:  # deleted, too large, or a submodule
            continue
        revision = Revision(
            commit=commit,
            parent=next(iter(commit.parents), None),
            path=change.path,
            former_path=change.former_path if change.old_blob in contents else None,
            old_content=contents.get(change.old_blob, b""),
            new_content=contents[change.new_blob],
        )
        if lines := revision.after.with_words(change.added):
            credits = writers.of_lines(revision, lines)
            credits |= writers.of_delegated(revision, set(lines) - credits.keys())
        else:
            lines = revision.before.with_words(change.removed) if revision.former_path else []
            credits = writers.of_removals(revision, lines)
        yield from (CreditedLine(change.path, line, credits.get(line)) for line in lines)
