"""A real agent is shown the lesson attached to the code that it edits."""

import json

from tests.agents.checks import with_agents
from tests.agents.drivers import ClaudeCode, Codex, CopilotCli, GeminiCli, Grok
from tests.agents.protocols import Reply, call

LESSON = "Totals round half to even"
CODE = "def settle(account, entries):\n    return account.opening + sum(entries)  # one\n"
_PATCH = "*** Begin Patch\n*** Update File: {0}\n@@\n-{1}\n+{2}\n*** End Patch"


def edit(agent, path, old, new):
    """Return the agent's call that changes a comment, and the options that allow the call."""
    strings = {"file_path": str(path), "old_string": f"# {old}", "new_string": f"# {new}"}
    if isinstance(agent, Codex):
        line = CODE.splitlines()[1]
        patch = _PATCH.format(path.name, line.replace("one", old), line.replace("one", new))
        script = f"text(await tools.apply_patch({json.dumps(patch)}))"
        return Reply(tool="exec", arguments=script), agent.allow_shell
    if isinstance(agent, CopilotCli):
        return call("edit", path=str(path), old_str=old, new_str=new), ("--allow-all-tools",)
    if isinstance(agent, GeminiCli):
        return call("replace", **strings, instruction="Count"), ("--yolo",)
    if isinstance(agent, Grok):
        return call("search_replace", **strings), ("--always-approve",)
    return call("Edit", **strings), ("--allowedTools", "Edit")


@with_agents(ClaudeCode, Codex, Grok, CopilotCli, GeminiCli)
def test_the_model_hears_of_a_lesson_once_as_it_edits_code_that_has_moved(agent, machine):
    agent.set_up()
    (machine.project / "ledger.py").write_text(CODE)
    (machine.project / "lesson.md").write_text(LESSON)
    machine.agent_memory("memory", "edit", "a.md", "--from", "lesson.md", "--type", "lesson")
    machine.agent_memory("code", "anchor", "settle", "--attach", "a.md")
    books = (machine.project / "ledger.py").rename(machine.project / "books.py")

    first, options = edit(agent, books, "one", "two")
    second, _ = edit(agent, books, "two", "six")
    read = [call("Read", file_path=str(books))] if isinstance(agent, ClaudeCode) else []
    exchange = agent.ask("Change it twice.", *read, first, second, options=options)
    assert "# six" in books.read_text(), exchange.last_request[-1500:]
    assert exchange.last_request.count(f'on books.py, a lesson about settle: "{LESSON}"') == 1
