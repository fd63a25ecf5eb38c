"""A commit that a real agent makes is traced to its turn."""

import json

from tests.agents.checks import with_agents
from tests.agents.drivers import ClaudeCode, Codex
from tests.agents.protocols import Reply, call
from tests.checkouts import REFORMATTED, TOTAL

GIT = ("git", "-c", "user.name=Dev", "-c", "user.email=dev@example.com")


def write(agent, path):
    """Return the agent's call that creates a file, and the options that allow it and a command."""
    if isinstance(agent, Codex):
        added = "".join(f"+{line}\n" for line in TOTAL.splitlines())
        patch = f"*** Begin Patch\n*** Add File: {path.name}\n{added}*** End Patch"
        script = f"text(await tools.apply_patch({json.dumps(patch)}))"
        return Reply(tool="exec", arguments=script), agent.allow_shell
    return call("Write", file_path=str(path), content=TOTAL), ("--allowedTools", "Write,Bash")


@with_agents(ClaudeCode, Codex)
def test_a_commit_is_traced_to_its_turn_also_after_a_rebase_and_a_reformat(agent, machine):
    def blamed(*arguments):
        [found] = json.loads(machine.agent_memory("blame", *arguments, "--json"))["sessions"]
        assert (found["agent"], found["request"]) == (agent.runtime, "Add a total and commit it.")
        return found

    machine.run(*GIT, "switch", "-c", "trunk")
    machine.run(*GIT, "commit", "--allow-empty", "-m", "Start")
    machine.run(*GIT, "switch", "-c", "feature")
    file = machine.project / "cart.py"
    writing, options = write(agent, file)
    committing = agent.shell(f"git add cart.py && {' '.join(GIT)} commit -m 'Add a total'")
    exchange = agent.ask("Add a total and commit it.", writing, committing, options=options)
    machine.agent_memory("ingest", "--no-embed")
    turns = machine.wait_for_session(exchange)["turns"]
    wrote, committed = (turn["ref"] for turn in turns if turn["kind"] == "tool_call")

    found = blamed("--commit", "HEAD")
    assert (found["ref"], found["commit_ref"], found["share"]) == (wrote, committed, 1)
    assert "hash" in found["evidence"]

    machine.run(*GIT, "switch", "trunk")
    machine.run(*GIT, "commit", "--allow-empty", "-m", "Meanwhile")
    machine.run(*GIT, "rebase", "trunk", "feature")
    file.write_text(REFORMATTED)
    machine.run(*GIT, "commit", "-am", "Format")
    found = blamed("--commit", "HEAD~1")
    assert (found["ref"], found["commit_ref"], found["share"]) == (wrote, committed, 1)
    assert "message" in found["evidence"]
    found = blamed("cart.py:1-10")
    assert (found["ref"], found["share"]) == (wrote, 1)
    assert [commit["subject"] for commit in found["commits"]] == ["Add a total"]
