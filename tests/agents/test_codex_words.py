"""What the person and the real Codex say outside prompts and replies is found by search."""

import json
import subprocess
from contextlib import contextmanager
from itertools import count

from tests.agents.checks import with_agents
from tests.agents.drivers import Codex
from tests.agents.model import Exchange
from tests.agents.protocols import Reply
from tests.support import ingest, search


class Thread:
    """A thread of `codex app-server`, with this class in the place of the person's screen."""

    def __init__(self, machine, server):
        self._machine, self._server, self._ids = machine, server, count(1)
        client = {"name": "tests", "version": "1"}
        self._request("initialize", clientInfo=client, capabilities={"experimentalApi": True})
        started = self._request("thread/start", cwd=str(machine.project), sandbox="read-only")
        self._id, self._model = started["thread"]["id"], started["model"]

    def say(self, prompt, *replies, response=None, mode="default"):
        """Run a turn, giving `response` to each request of Codex's. Return their methods."""
        self._machine.model.exchange = Exchange(prompt, "", list(replies))
        self._request(
            "turn/start",
            threadId=self._id,
            input=[{"type": "text", "text": prompt}],
            approvalPolicy="on-request",
            collaborationMode={"mode": mode, "settings": {"model": self._model}},
        )
        asked = []
        while (message := self._receive()).get("method") != "turn/completed":
            if "id" in message:
                asked.append(message["method"])
                self._send(id=message["id"], result=response)
        return asked

    def _request(self, method, **params):
        self._send(id=next(self._ids), method=method, params=params)
        while "method" in (message := self._receive()):
            pass
        assert "result" in message, message
        return message["result"]

    def _send(self, **message):
        print(json.dumps(message), file=self._server.stdin, flush=True)

    def _receive(self):
        return json.loads(self._server.stdout.readline())


@contextmanager
def open_thread(machine):
    """Yield a new thread, and store it once Codex has exited."""
    with subprocess.Popen(
        ["codex", "app-server"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=machine.project,
        env=machine.environment,
    ) as server:
        yield Thread(machine, server)
        server.communicate()
    ingest()


def kinds_found(query):
    return [hit.kind for hit in search(query)]


@with_agents(Codex)
def test_a_question_its_answer_and_a_plan_are_each_found_once(agent, machine):
    options = [{"label": name, "description": "A queue."} for name in ("Redis", "Kafka")]
    question = {"id": "queue", "header": "Queue", "question": "Which broker?", "options": options}
    answer = {"answers": {"queue": {"answers": ["user_note: Neither, poll the outbox."]}}}
    with open_thread(machine) as thread:
        asked = thread.say(
            "Design the mailer.",
            Reply(tool="request_user_input", arguments={"questions": [question]}),
            Reply("Here it is.\n<proposed_plan>\n# Mailer\nAdd a dispatcher.\n</proposed_plan>"),
            response=answer,
            mode="plan",
        )
    assert asked == ["item/tool/requestUserInput"]
    assert kinds_found("broker") == kinds_found("dispatcher") == ["assistant"]
    assert kinds_found("outbox") == ["user"]


@with_agents(Codex)
def test_what_the_person_says_on_rejecting_a_call_is_found(agent, machine):
    """Codex has no field for feedback: it ends the turn, and takes the next prompt."""
    command = {"cmd": "touch x", "sandbox_permissions": "require_escalated", "justification": "?"}
    call = Reply(tool="exec", arguments=f"text(await tools.exec_command({json.dumps(command)}))")
    with open_thread(machine) as thread:
        asked = thread.say("Tidy up.", call, response={"decision": "cancel"})
        thread.say("No, the auditors need that folder.", Reply("Understood."))
    assert asked == ["item/commandExecution/requestApproval"]
    assert kinds_found("auditors") == ["user"]
