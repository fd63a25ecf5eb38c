"""Renders the results of work actions as text, for agents and people."""

from collections.abc import Iterator
from typing import Any

from agent_memory.core.budget import excerpt, size
from agent_memory.core.text import format_block_quote, format_count, one_line
from agent_memory.work.model import FAILURES_TO_ESCALATE, OPEN, Data

BRIEF_BYTES = 6000

_REASONS = {
    "named": "you asked for it",
    "held": "you hold it",
    "interrupted": "an earlier session of yours left it unfinished",
    "taken_over": "an earlier session left it unfinished, so this one has taken it over"
    " (if you are here for something else, leave it alone)",
    "expired": "its holder's lease has expired",
    "ready": "it is the most urgent of those that can start, and then the oldest",
    "held_elsewhere": "it is under way in another session, and nothing else can start",
    "blocked": "nothing else can start",
}
_DONE = {
    "create_task": "Created",
    "update_plan": "Updated",
    "claim_task": "Claimed",
    "heartbeat": "Renewed the lease on",
    "start_iteration": "Started work on",
    "checkpoint_iteration": "Checkpointed",
    "abandon_iteration": "Abandoned an attempt at",
    "block_task": "Blocked",
    "unblock_task": "Unblocked",
    "release_task": "Released",
    "complete_task": "Completed",
    "cancel_task": "Cancelled",
}
_ESCALATE = (
    f"ESCALATE: the last {FAILURES_TO_ESCALATE} iterations all failed. Ask the person, or change"
    " the approach, before trying again."
)
_CUT = "Cut here. show_task has the rest."
_MARKS = {"pending": "[ ]", "done": "[x]", "skipped": "[-]"}


def confirmation(action: str, result: Data) -> str:
    """Return what a write did, and how to go on."""
    task = result["task"]
    lines = [f"{_DONE[action]} {task['id']} ({_facts(task)})."]
    if iteration := result["iteration"]:
        lines.append(f"Iteration {iteration['number']}: {iteration['outcome']}.")
    if removed := result.get("removed_steps"):
        lines += ["The new plan replaced the old one, and removed these steps:"]
        lines += map(_step, removed)
    pending = [step for step in task["steps"] if step["status"] == "pending"]
    if pending and action == "complete_task":
        lines += ["These steps were still pending, and are not marked as done:"]
        lines += map(_step, pending)
    if task["status"] in OPEN:
        if result["escalate"]:
            lines.append(_ESCALATE)
        lines.append(_lease(task))
        if result["next_steps"]:
            lines.append(f"Steps that can start: {', '.join(result['next_steps'])}.")
        lines.append(_allowed(result))
    return "\n".join(lines)


def brief(result: Data, max_bytes: int = BRIEF_BYTES) -> str:
    """Return the result of `resume_work` within `max_bytes`. The task and its lease always stay."""
    task = result["task"]
    if not task:
        return f"No open task here ({status_counts(result['counts'])}). create_task adds one."
    lines = [
        f"Task {task['id']} ({_facts(task)}), chosen because {_REASONS[result['reason']]}:",
        excerpt(one_line(task["title"]), max(80, max_bytes // 8)),
        _lease(task),
    ]
    if result["escalate"]:
        lines.append(_ESCALATE)
    room = max_bytes - sum(size(line) + 1 for line in lines) - size(_CUT)
    sections = list(_brief_sections(result, excerpt_bytes=max(120, room // 12)))
    entries = _entries_that_fit(sections, room)
    lines += entries
    if len(entries) < sum(map(len, sections)):
        lines.append(_CUT)
    return "\n".join(lines)


def history(result: Data) -> list[str]:
    """Return the result of `show_task` in full. The audit trail comes last."""
    task = result["task"]
    lines = [f"Task {task['id']} ({_facts(task)}):", format_block_quote(task["title"])]
    if task["status"] in OPEN:
        lines.append(_lease(task))
    if result["escalate"]:
        lines.append(_ESCALATE)
    sections = {
        "Goal:": [format_block_quote(task["goal"])] if task["goal"] else [],
        "Depends on:": [", ".join(task["depends_on"])] if task["depends_on"] else [],
        "Blockers:": [format_block_quote(each["reason"]) for each in task["blockers"]],
        "Plan:": list(map(_step, task["steps"])),
        "Code, as last seen:": _code(result),
        "Iterations:": [_iteration(each, 20_000) for each in result["iterations"]],
        "Audit trail:": list(map(_event, result["events"])),
    }
    for heading, body in sections.items():
        if body:
            lines += ["", heading, *body]
    return lines


def board_row(task: Data) -> list[str]:
    """Return a task's id, status, priority, progress, holder and title."""
    status = "waiting" if task["waiting_for"] and task["status"] == "pending" else task["status"]
    holder = ""
    if lease := task["lease"]:
        agent, _, _ = (lease["session"] or "").partition(":")
        parts = [lease["owner"], agent, "" if lease["live"] else "expired"]
        holder = ", ".join(filter(None, parts))
    steps = task["steps"]
    done = sum(step["status"] != "pending" for step in steps)
    progress = f"{done}/{len(steps)}" if steps else ""
    return [task["id"], status, task["priority"], progress, holder, one_line(task["title"])]


def caveats(result: Data) -> list[str]:
    """Return the result's notice as a line, if it has one, such as that it may be out of date."""
    return [one_line(result["notice"])] if "notice" in result else []


def status_counts(counts: dict[str, int]) -> str:
    """Return the number of tasks with each status, as in "2 pending, 1 completed"."""
    return ", ".join(f"{n:,} {status}" for status, n in counts.items() if n) or format_count(
        0, "task"
    )


def _entries_that_fit(sections: list[list[str]], room: int) -> list[str]:
    """Return the first entries of each section, as many as fit in `room` bytes.

    The sections take turns, so that a long plan does not crowd out the last attempt.
    """
    shown: list[list[str]] = [[] for _ in sections]
    for index in range(max(map(len, sections))):
        for kept, entries in zip(shown, sections, strict=True):
            has_next = len(kept) == index and index < len(entries)
            if has_next and size(entries[index]) < room:
                room -= size(entries[index]) + 1
                kept.append(entries[index])
    return [entry for kept in shown for entry in kept]


def _brief_sections(result: Data, excerpt_bytes: int) -> Iterator[list[str]]:
    """Yield the entries of each section of a brief, in order. A section may have none."""
    task = result["task"]
    steps = {step["id"]: step for step in task["steps"]}
    next_steps = [_step(steps[id]) for id in result["next_steps"][:5]]
    blockers = [excerpt(each["reason"], excerpt_bytes) for each in reversed(task["blockers"])]
    recent = [_iteration(each, excerpt_bytes) for each in reversed(result["iterations"])]
    lessons = [format_block_quote(one_line(_lesson(each))) for each in result["lessons"]]
    others = [
        format_block_quote(one_line(f"{each['id']} ({each['status']}): {each['title']}"))
        for each in result["others"]
    ]
    if result["allowed"]:
        how = "Use agent-memory's `work` tool, or the command `agent-memory work`."
        yield [f"{_allowed(result)} {how}"]
    if task["waiting_for"]:
        yield _section("Waits for:", [", ".join(task["waiting_for"][:10])])
    yield _section("Blockers:", blockers)
    yield _section("Next steps:", next_steps)
    yield _section("Recent iterations, newest first (`replay` shows their turns):", recent)
    if task["goal"]:
        yield _section("Goal:", [excerpt(task["goal"], 2 * excerpt_bytes)])
    yield _section(
        "Its code, as last seen (`code` `recall` has what is known of it):", _code(result)
    )
    rest = [line for line in map(_step, steps.values()) if line not in next_steps]
    yield _section("The rest of the plan:" if next_steps else "Plan:", rest)
    yield _section("Lessons that may apply:", lessons)
    yield _section(f"Other tasks (in all: {status_counts(result['counts'])}):", others)


def _section(heading: str, entries: list[str]) -> list[str]:
    """Join a heading to its first entry, so that it is never shown alone."""
    if not entries:
        return []
    first, *rest = entries
    return [f"{heading}\n{first}", *rest]


def _code(result: Data) -> list[str]:
    return [
        format_block_quote(one_line(f"{each['ref']} ({each['anchor']})")) for each in result["code"]
    ]


def _facts(task: Data) -> str:
    return f"{task['status']}, {task['priority']} priority, version {task['version']}"


def _lease(task: Data) -> str:
    lease = task["lease"]
    if not lease:
        return "Lease: none; it is not claimed."
    whose = "yours" if lease["yours"] else f"with {_who(lease['owner'], lease['session'])}"
    until = "until" if lease["live"] else "expired at"
    line = f"Lease: {whose}, epoch {lease['epoch']}, {until} {lease['expires_at']}."
    if lease["live"] and lease.get("provisional"):
        line += " It is provisional until its holder acts on the task."
    return line


def _allowed(result: Data) -> str:
    return f"Allowed next: {', '.join(result['allowed'])}."


def _who(identity: str, session: str | None) -> str:
    return one_line(f"{identity} ({session})" if session else identity)


def _step(step: Data) -> str:
    after = f" (after {', '.join(step['after'])})" if step["after"] else ""
    return format_block_quote(
        one_line(f"{_MARKS[step['status']]} {step['id']}. {step['title']}{after}")
    )


def _iteration(iteration: Data, excerpt_bytes: int) -> str:
    turns = iteration["turns"]
    commit = iteration["commit"]
    facts = [
        f"{iteration['number']}. {iteration['outcome']}",
        iteration["step"] and f"step {iteration['step']}",
        f"by {_who(iteration['owner'], iteration['session'])}",
        commit and f"at {(iteration['branch'] or 'commit')[:60]} {commit[:8]}",
        turns and f"turns {turns['first']} to {turns['last']}",
    ]
    labels = {"summary": "", "tests": "Tests: ", "next_action": "Next: "}
    report = [
        excerpt(label + iteration[k], excerpt_bytes) for k, label in labels.items() if iteration[k]
    ]
    return "\n".join([one_line(", ".join(filter(None, facts))), *report])


def _event(event: Data) -> str:
    details = event["details"]
    former = details.get("from")
    facts: list[Any] = [
        f"{event['at']} {event['action']} by {_who(event['identity'], event['session'])}",
        former and f"from {_who(former['owner'], former['session'])}",
        "force" in details and "forced",
        f"version {event['version']}, epoch {event['epoch']}",
        "iteration" in details and f"iteration {details['iteration']} {details['outcome']}",
        "changed" in details and f"changed {' and '.join(details['changed'])}",
    ]
    report = [
        format_block_quote(details[key])
        for key in ("reason", "summary", "tests")
        if details.get(key)
    ]
    if removed := details.get("removed_steps"):
        facts.append("removed these steps:")
        report += map(_step, removed)
    return "\n".join([one_line(", ".join(filter(None, facts))), *report])


def _lesson(lesson: Data) -> str:
    source = f", from {lesson['author']}" if "author" in lesson else ""
    return f"{lesson['path']} ({lesson['type']}{source}): {lesson['summary']}"
