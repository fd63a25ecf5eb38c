"""Results as text, for agents and people. All of it is made from the data that `Work.do` gives."""

from collections.abc import Iterator
from typing import Any

from agent_memory.core.budget import excerpt, size
from agent_memory.core.text import counted, one_line, quoted
from agent_memory.work.model import FAILURES_TO_ESCALATE, OPEN, Data

BRIEF_BYTES = 6000

_REASONS = {
    "named": "you asked for it",
    "held": "you hold it",
    "interrupted": "an earlier session of yours left it unfinished",
    "taken_over": "an earlier session left it unfinished, so this one has taken it over"
    " (release_task, if you are here for something else)",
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


def written(action: str, result: Data) -> str:
    """What a write did, and how to go on."""
    task, iteration = result["task"], result["iteration"]
    lines = [f"{_DONE[action]} {task['id']} ({_facts(task)})."]
    if iteration:
        lines.append(f"Iteration {iteration['number']}: {iteration['outcome']}.")
    if task["status"] in OPEN:
        lines += [_ESCALATE] * result["escalate"] + [_lease(task)]
        if result["next_steps"]:
            lines.append(f"Steps that can start: {', '.join(result['next_steps'])}.")
        lines.append(_allowed(result))
    return "\n".join(lines)


def brief(result: Data, room: int = BRIEF_BYTES) -> str:
    """Within `room` bytes, but the task and its lease are always there."""
    if not (task := result["task"]):
        return f"No open task here ({tally(result['counts'])}). create_task adds one."
    head = [
        f"Task {task['id']} ({_facts(task)}), chosen because {_REASONS[result['reason']]}:",
        excerpt(one_line(task["title"]), max(80, room // 8)),
        _lease(task),
        *[_ESCALATE] * result["escalate"],
    ]
    room -= sum(size(line) + 1 for line in head) + size(_CUT)
    sections = list(_sections(result, max(120, room // 12)))
    shown: list[list[str]] = [[] for _ in sections]
    # A line from each in turn, so that a long plan does not crowd out the last attempt.
    for depth in range(max(len(lines) for _, lines in sections)):
        for kept, (heading, lines) in zip(shown, sections, strict=True):
            if len(kept) == depth < len(lines):
                entry = f"{heading}\n{lines[0]}" if heading and not depth else lines[depth]
                if size(entry) < room:
                    room -= size(entry) + 1
                    kept.append(entry)
    is_cut = sum(map(len, shown)) < sum(len(lines) for _, lines in sections)
    return "\n".join([*head, *(line for kept in shown for line in kept), *[_CUT] * is_cut])


def history(result: Data) -> list[str]:
    """A task in full. The audit trail comes last."""
    task = result["task"]
    lines = [f"Task {task['id']} ({_facts(task)}):", quoted(task["title"])]
    lines += [_lease(task)] * (task["status"] in OPEN) + [_ESCALATE] * result["escalate"]
    sections = {
        "Goal:": [quoted(task["goal"])] * bool(task["goal"]),
        "Depends on:": [", ".join(task["depends_on"])] * bool(task["depends_on"]),
        "Blockers:": [quoted(each["reason"]) for each in task["blockers"]],
        "Plan:": list(map(_step, task["steps"])),
        "Code, as last seen:": _code(result),
        "Iterations:": [_iteration(each, 20_000) for each in result["iterations"]],
        "Audit trail:": list(map(_event, result["events"])),
    }
    return lines + [line for name, body in sections.items() if body for line in ("", name, *body)]


def board_row(task: Data) -> list[str]:
    lease, steps = task["lease"], task["steps"]
    status = "waiting" if task["waiting_for"] and task["status"] == "pending" else task["status"]
    holder = ""
    if lease:
        agent = (lease["session"] or "").partition(":")[0]
        holder = ", ".join(filter(None, [lease["owner"], agent, "expired" * (not lease["live"])]))
    done = sum(step["status"] != "pending" for step in steps)
    progress = f"{done}/{len(steps)}" if steps else ""
    return [task["id"], status, task["priority"], progress, holder, one_line(task["title"])]


def caveats(result: Data) -> list[str]:
    """That the team server was out of reach, if it was."""
    return [one_line(result["notice"])] if "notice" in result else []


def tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{n:,} {status}" for status, n in counts.items() if n) or counted(0, "task")


def _sections(result: Data, most: int) -> Iterator[tuple[str, list[str]]]:
    task = result["task"]
    steps = {step["id"]: step for step in task["steps"]}
    how = "Use agent-memory's `work` tool, or the command `agent-memory work`."
    yield "", [f"{_allowed(result)} {how}"] * bool(result["allowed"])
    yield "Waits for:", [", ".join(task["waiting_for"][:10])] * bool(task["waiting_for"])
    yield "Blockers:", [excerpt(each["reason"], most) for each in reversed(task["blockers"])]
    yield "Next steps:", [_step(steps[id]) for id in result["next_steps"][:5]]
    recent = [_iteration(each, most) for each in reversed(result["iterations"])]
    yield "Recent iterations, newest first (`replay` shows their turns):", recent
    yield "Goal:", [excerpt(task["goal"], 2 * most)] if task["goal"] else []
    yield "Its code, as last seen (`code` `recall` has what is known of it):", _code(result)
    yield "Plan:", list(map(_step, steps.values())) * (len(steps) > len(result["next_steps"][:5]))
    lessons = list(map(_lesson, result["lessons"]))
    yield "Lessons that may apply:", [quoted(one_line(line)) for line in lessons]
    others = [f"{each['id']} ({each['status']}): {each['title']}" for each in result["others"]]
    yield f"Other tasks (in all: {tally(result['counts'])}):", [quoted(one_line(o)) for o in others]


def _code(result: Data) -> list[str]:
    return [quoted(one_line(f"{each['ref']} ({each['anchor']})")) for each in result["code"]]


def _facts(task: Data) -> str:
    return f"{task['status']}, {task['priority']} priority, version {task['version']}"


def _lease(task: Data) -> str:
    if not (lease := task["lease"]):
        return "Lease: none; it is not claimed."
    whose = "yours" if lease["yours"] else f"with {_who(lease['owner'], lease['session'])}"
    until = "until" if lease["live"] else "expired at"
    return f"Lease: {whose}, epoch {lease['epoch']}, {until} {lease['expires_at']}."


def _allowed(result: Data) -> str:
    return f"Allowed next: {', '.join(result['allowed'])}."


def _who(identity: str, session: str | None) -> str:
    return one_line(f"{identity} ({session})" if session else identity)


def _step(step: Data) -> str:
    after = f" (after {', '.join(step['after'])})" if step["after"] else ""
    return quoted(one_line(f"{_MARKS[step['status']]} {step['id']}. {step['title']}{after}"))


def _iteration(iteration: Data, most: int) -> str:
    turns, commit = iteration["turns"], iteration["commit"]
    facts = [
        f"{iteration['number']}. {iteration['outcome']}",
        iteration["step"] and f"step {iteration['step']}",
        f"by {_who(iteration['owner'], iteration['session'])}",
        commit and f"at {(iteration['branch'] or 'commit')[:60]} {commit[:8]}",
        turns and f"turns {turns['first']} to {turns['last']}",
    ]
    labels = {"summary": "", "tests": "Tests: ", "next_action": "Next: "}
    said = [excerpt(label + iteration[k], most) for k, label in labels.items() if iteration[k]]
    return "\n".join([one_line(", ".join(filter(None, facts))), *said])


def _event(event: Data) -> str:
    details, former = event["details"], event["details"].get("from")
    facts: list[Any] = [
        f"{event['at']} {event['action']} by {_who(event['identity'], event['session'])}",
        former and f"from {_who(former['owner'], former['session'])}",
        "forced" * ("force" in details),
        f"version {event['version']}, epoch {event['epoch']}",
        "iteration" in details and f"iteration {details['iteration']} {details['outcome']}",
        "changed" in details and f"changed {' and '.join(details['changed'])}",
    ]
    said = [quoted(details[key]) for key in ("reason", "summary", "tests") if details.get(key)]
    return "\n".join([one_line(", ".join(filter(None, facts))), *said])


def _lesson(lesson: Data) -> str:
    source = f", from {lesson['author']}" if "author" in lesson else ""
    return f"{lesson['path']} ({lesson['type']}{source}): {lesson['summary']}"
