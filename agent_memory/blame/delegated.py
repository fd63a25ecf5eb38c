"""Decides which task, if any, is behind a file's change when its sub-agent left no transcript."""

import os
import re
from collections.abc import Callable, Iterator, Sequence

from agent_memory.blame.repository import Commit
from agent_memory.recall.commit_hints import Delegation

_COMMITTING = re.compile(r"\bcommit(?:ted)?\b", re.IGNORECASE)
_VERB = "(?:create|write|rewrite|implement|modify|update|edit)"
# The text just before the name of a file that is to be written. "Write tests for" is no such text.
_ORDER = re.compile(
    rf"(?:^|[.:#*—-] |\*\*){_VERB}(?: (?:a new |the )?file)?[ :`*]+\Z"  # "Create `a.py`"
    rf"|\bfiles? to {_VERB}(?:\S*\.\w+|[\W\d])*+\Z",  # a list under "Files to modify"
    re.IGNORECASE | re.MULTILINE,
)
_ORDER_CHARS = 400  # in which to look for that text


def task_behind(
    commit: Commit,
    path: str,
    tasks: Sequence[Delegation],
    made_by_its_session: Callable[[Delegation], bool | None],
    previous_at: Callable[[], int],
) -> Delegation | None:
    """Return the last task with the best evidence that it changed a file in a commit.

    `made_by_its_session` returns None if no session is known to have made the commit.
    `previous_at` returns when the file was committed before.
    """

    def names_commit(task: Delegation) -> bool:
        return task.is_running and commit.id[:7] in task.task + task.report

    def was_to_write(task: Delegation) -> bool:
        starts = _mentions(path, task.task)
        is_ordered = any(_ORDER.search(task.task, max(0, at - _ORDER_CHARS), at) for at in starts)
        return is_ordered and task.at > previous_at() and bool(made_by_its_session(task))

    def was_to_commit(task: Delegation) -> bool:
        text = f"{task.task}\n{task.report}"
        if not (task.is_running and _COMMITTING.search(text) and list(_mentions(path, text))):
            return False
        return made_by_its_session(task) is not False

    rules = (names_commit, was_to_write, was_to_commit)
    return next((task for rule in rules for task in reversed(tasks) if rule(task)), None)


def _mentions(path: str, text: str) -> Iterator[int]:
    """Yield each place where a text names a file, by its whole path or by the end of that."""
    name = re.escape(os.path.basename(path))
    for found in re.finditer(rf"(?<![\w.-]){name}(?![\w-]|\.\w)", text):
        start = found.start()
        while start and not (text[start - 1].isspace() or text[start - 1] in "`'\"*"):
            start -= 1
        named = text[start : found.end()].lstrip("(@./")
        if f"/{path}".endswith(f"/{named}") or named.endswith(f"/{path}"):
            yield start
