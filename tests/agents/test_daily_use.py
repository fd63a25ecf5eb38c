"""With the watcher running, Claude Code and Codex are told what helps, and lose nothing."""

import subprocess

import pytest

from agent_memory.core.home import Home
from tests.agents.checks import EARLIER_PROMPT, START_NOTE, store_earlier_session, with_agents
from tests.agents.drivers import ClaudeCode, Codex
from tests.agents.test_work import has_expired, new_task, work, work_calls
from tests.support import eventually, git

OWN = "(earlier in this session)"
STEPS = ["Add a column", "Fill the column", "Drop the floats"]

both_agents = with_agents(ClaudeCode, Codex)


@pytest.fixture(autouse=True)
def watcher(machine, agent):
    """Connect the agent, and run the watcher."""
    agent.set_up()
    if isinstance(agent, Codex):
        agent.wait_longer_for_servers()
    command = [machine.program, "ingest", "--watch"]
    with subprocess.Popen(command, env=machine.environment, cwd=machine.home) as process:
        eventually(lambda: Home().log.exists() and "Caught up" in Home().log.read_text(), 120)
        yield
        process.terminate()


def run_until_done(agent, name, command):
    """Return the replies that run a command and save its output, however long it takes."""
    run = agent.shell(f"({command}) > {name}.part 2>&1; mv {name}.part {name}")
    wait = agent.shell(f"until [ -e {name} ]; do sleep 0.2; done")  # Codex may not wait for it
    return [run, wait]


def quotations(request):
    """Return the lines of a request that our tools or notes quote."""
    return [line for line in request.replace("\\n", "\n").splitlines() if line.startswith("> ")]


@both_agents
def test_a_search_leaves_out_the_callers_context_until_it_is_compacted(agent, machine):
    store_earlier_session(machine)
    search = f"{machine.program} search invoice"
    # As the person, to wait until the watcher has stored the prompt.
    captured = (
        f"until env -i AGENT_MEMORY_HOME={Home().folder} {search} | grep -q purple; do :; done"
    )
    first = agent.ask(
        "Make the invoice purple.",
        *run_until_done(agent, "found", f"{captured}; {search}"),
        *agent.use("search", query="invoice"),
        options=agent.allow_shell,
    )
    from_shell = (machine.project / "found").read_text()
    assert EARLIER_PROMPT in from_shell
    assert "purple" not in from_shell
    assert first.last_request.count(EARLIER_PROMPT) == 2  # in the start note, and as a hit
    assert not [line for line in quotations(first.last_request) if "purple" in line]

    session = machine.wait_for_session(first)["native_id"]
    agent.compact(session)
    captured = captured.replace("purple", "colour")
    later = agent.ask(
        "Which invoice colour did I want?",
        *run_until_done(agent, "waited", captured),
        *agent.use("search", query="invoice"),
        options=agent.allow_shell,
        session=session,
    )
    _, label, hits = later.last_request.partition(OWN)
    assert label, later.last_request[-2000:]
    assert "purple" in quotations(hits)[0]
    assert not [line for line in quotations(later.last_request) if "colour" in line]


@both_agents
def test_the_start_note_in_a_worktree_is_about_its_half_done_work(agent, machine):
    main = machine.project
    git("-C", main, "commit", "--allow-empty", "-m", "Start")
    git("-C", main, "worktree", "add", "-b", "coupons", "../coupons")
    worktree = machine.home / "coupons"

    def ask_in(folder, *arguments, **options):
        machine.project = folder
        machine.environment["PWD"] = str(folder)
        exchange = agent.ask(*arguments, **options)
        machine.wait_for_session(exchange)
        return exchange

    commands = [agent.shell(f"echo {number} >> coupon.py") for number in range(3)]
    half_done = ask_in(worktree, "Add coupons to the cart.", *commands, options=agent.allow_shell)
    for number in range(3):
        ask_in(main, f"What is 2+{number}?")
    _, _, note = ask_in(worktree, "Where were we?").requests[0].partition(START_NOTE)
    note, _, _ = note.partition("(End of quotation.)")
    assert quotations(note) == [f"> {half_done.prompt}", f"> {half_done.answer}"]
    assert "this branch coupons" in note
    assert "`search` when" in note


@both_agents
def test_an_unrelated_session_yields_the_task_that_it_took_over(agent, machine):
    id = new_task(machine)
    agent.ask("Begin.", *work_calls(agent, {"action": "claim_task", "task": id}))
    eventually(lambda: has_expired(machine, id))
    as_person = f"env -i AGENT_MEMORY_HOME={Home().folder} {machine.program} work"
    claim = f"{as_person} show_task {id}; {as_person} claim_task {id}"
    unrelated = agent.ask(
        "What is 2+2?", *run_until_done(agent, "claim", claim), options=agent.allow_shell
    )
    assert "has taken it over" in unrelated.requests[0]
    before, _, after = (machine.project / "claim").read_text().partition(f"Claimed {id}")
    assert "It is provisional" in before
    assert "Lease: yours" in after
    lease = work(machine, "show_task", id)["task"]["lease"]
    assert (lease["live"], lease["session"]) == (True, None)


@both_agents
def test_work_is_recorded_in_two_calls_loses_no_step_and_is_found(agent, machine):
    exchange = agent.ask(
        "Record it.",
        *work_calls(
            agent,
            {"action": "create_task", "title": "Store cents", "steps": STEPS},
            {"action": "checkpoint_iteration", "summary": "The migration deadlocks"},
            {"action": "update_plan", "steps": [{"id": "1", "status": "done"}]},
            {"action": "update_plan", "steps": STEPS[:2]},
            {"action": "complete_task"},
        ),
        *agent.use("search", query="deadlock"),
    )
    assert [line.split('"')[0] for line in quotations(exchange.last_request)][-3:] == [
        "> [ ] 3. Drop the floats",
        "> [ ] 2. Fill the column",
        "> Store cents: The migration deadlocks",
    ], exchange.last_request[-3000:]
    [task] = work(machine, "list_tasks", "--status", "all")["tasks"]
    assert [step["status"] for step in task["steps"]] == ["done", "pending"]
    assert task["status"] == "completed"
