"""What the real Claude Code files inside tool calls and their results is found by search."""

import json
import os
import pty
import select
import subprocess
import termios
import threading
import time
from contextlib import contextmanager

from tests.agents.checks import with_agents
from tests.agents.drivers import ClaudeCode
from tests.agents.drivers.driver import KEY
from tests.agents.machine import HANG_SECONDS
from tests.agents.model import Exchange
from tests.agents.protocols import Reply, call
from tests.support import eventually

PROMPT = "Sort out the invoices."
UP = "\x1b[A"  # from the first choice, it goes round to the last, which is "No"
KEY_SECONDS = 0.5  # keys that come faster are taken for a paste
STREAMING = ("--input-format", "stream-json", "--output-format", "stream-json", "--verbose")


def converse(machine, calls, decide, *options):
    """Run a prompt to which the model makes these calls, and ingest the session.

    `decide` plays the person: it is given each request for permission, and returns the response.
    """
    machine.model.exchange = Exchange(PROMPT, "Done.", [*calls, Reply("Done.")])
    command = ["claude", "-p", *STREAMING, "--permission-prompt-tool", "stdio", *options]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        encoding="utf-8",
        cwd=machine.project,
        env=machine.environment,
    ) as claude:

        def send(**message):
            print(json.dumps(message), file=claude.stdin, flush=True)

        watchdog = threading.Timer(HANG_SECONDS, claude.kill)
        watchdog.start()
        try:
            send(type="user", message={"role": "user", "content": PROMPT})
            for event in map(json.loads, claude.stdout):
                if event["type"] == "control_request":
                    response = {"subtype": "success", "request_id": event["request_id"]}
                    response["response"] = decide(event["request"])
                    send(type="control_response", response=response)
                elif event["type"] == "result":
                    claude.stdin.close()
        finally:
            watchdog.cancel()
    machine.agent_memory("ingest", "--no-embed")


@contextmanager
def terminal(machine, *arguments):
    """Run the interactive screen. Yield functions that wait for a word on it and press keys."""
    trusted = {str(machine.project): {"hasTrustDialogAccepted": True}}
    settings = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": [KEY]}}
    machine.write(".claude.json", settings | {"projects": trusted})
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (40, 120))
    screen = bytearray()

    def watch(seconds):
        deadline = time.monotonic() + seconds
        while select.select([ours], [], [], max(0, deadline - time.monotonic()))[0]:
            screen.extend(os.read(ours, 65536))

    def wait_for(word):
        deadline = time.monotonic() + HANG_SECONDS
        while word.encode() not in screen:
            assert time.monotonic() < deadline, screen[-3000:].decode(errors="replace")
            watch(0.1)

    def press(*keys):
        for key in keys:
            watch(KEY_SECONDS)
            os.write(ours, key.encode())

    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    environment = machine.environment | {"TERM": "xterm-256color"}
    command = ["claude", *arguments]
    with subprocess.Popen(command, cwd=machine.project, env=environment, **streams) as claude:
        try:
            yield wait_for, press
        finally:
            claude.kill()
            os.close(ours)
            os.close(theirs)


def has_written(machine, text):
    """Return whether a transcript holds this text yet."""
    return any(text in path.read_text() for path in machine.home.glob(".claude/projects/*/*.jsonl"))


def kinds_found(machine, query):
    """Return the kind of each turn that a plain search finds."""
    found = machine.agent_memory("search", query, "--mode", "keyword", "--json")
    return [hit["kind"] for hit in json.loads(found)["hits"]]


@with_agents(ClaudeCode)
def test_a_question_and_its_answer_are_found(agent, machine):
    options = [
        {"label": "Monthly", "description": "Suits wholesalers"},
        {"label": "Weekly", "description": "Suits cafes"},
    ]
    question = {"question": "How often?", "header": "Billing", "multiSelect": False}
    ask = call("AskUserQuestion", questions=[question | {"options": options}])

    def answer(request):
        answers = {"How often?": "Fortnightly, to match the payroll"}
        return {"behavior": "allow", "updatedInput": request["input"] | {"answers": answers}}

    converse(machine, [ask], answer)
    assert kinds_found(machine, "wholesalers") == ["assistant"]
    assert kinds_found(machine, "fortnightly payroll") == ["user"]


@with_agents(ClaudeCode)
def test_feedback_on_a_rejected_call_is_found(agent, machine):
    write = call("Write", file_path=str(machine.project / "total.py"), content="total: float\n")
    exchange = machine.model.exchange = Exchange(PROMPT, "Done.", [write, Reply("Done.")])
    with terminal(machine, PROMPT, "--permission-mode", "default") as (wait_for, press):
        wait_for("Yes")
        press(UP, "\t", "Count whole pence, as the ledger does.", "\r")
        wait_for(exchange.answer)
        eventually(lambda: has_written(machine, exchange.answer), HANG_SECONDS)
    machine.agent_memory("ingest", "--no-embed")
    assert kinds_found(machine, "pence ledger") == ["user"]
    assert kinds_found(machine, "rejected") == []


@with_agents(ClaudeCode)
def test_a_proposed_plan_is_found_once(agent, machine):
    propose = call("ExitPlanMode", plan="# Number the invoices\n\nUse a gapless sequence.")

    def approve(request):
        return {"behavior": "allow", "updatedInput": request["input"]}

    converse(machine, [propose], approve, "--permission-mode", "plan")
    assert kinds_found(machine, "gapless sequence") == ["assistant"]
