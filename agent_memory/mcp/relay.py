"""Passes a client's lines to the SDK in `sdk_process`, and runs the calls that it sends back.

Each message is a tuple that starts with its kind:

    to the SDK                              from the SDK
    open, instructions, needs_roots
    line, the client's ("" is the end)      line, for the client
    answer, value  or  failure, reason      list  or  call, request id, ToolCall: one at a time
    probe                                   alive
                                            end
"""

import json
import select
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from agent_memory.mcp.channel import Channel
from agent_memory.mcp.dispatcher import SessionTools
from agent_memory.mcp.handshake import Json, parse_request
from agent_memory.mcp.tool import ToolCall
from agent_memory.runtime.shared_process import Connection, connect

ATTEMPTS = 3  # in a server's life. A process may be ending as we connect, or be killed later
PROBE_SECONDS = 15.0  # of silence while we wait for the SDK. After as long again, it is given up

_PROGRAM = "agent_memory.mcp.sdk_process"
_OPENING = ("initialize", "notifications/initialized")
_LOST = {"code": -32603, "message": "The call ran, but its reply was lost as the server restarted."}


def relay(channel: Channel, tools: SessionTools, instructions: str, sockets: Path) -> bool:
    """Serve the channel to its end through the shared SDK, and return whether that was possible.

    If not, the channel holds all that another SDK needs to carry on.
    """
    for _ in range(ATTEMPTS):
        with suppress(EOFError, OSError), closing(connect(sockets, _PROGRAM)) as sdk:
            try:
                sdk.send(("open", instructions, tools.needs_roots))
                with closing(_Relay(channel, tools, sdk)) as each:
                    each.run()
            except TimeoutError:  # the client has waited long enough
                sdk.retire_process()
                return False
            return True
    return False


class _Relay:
    """One connection to the SDK, and what it has been sent that another would have to be."""

    def __init__(self, channel: Channel, tools: SessionTools, sdk: Connection) -> None:
        self._channel = channel
        self._tools = tools
        self._sdk = sdk
        self._opening: dict[str, Json] = {}  # by method
        self._waiting: dict[object, Json] = {}  # the requests with no reply yet, by id
        self._started: set[object] = set()  # the ids of those whose tool was run
        self._worker: threading.Thread | None = None
        self._has_input_ended = False

    def run(self) -> None:
        """Relay until the SDK has finished. Raises EOFError or OSError if it is lost."""
        self._forward_lines()
        self._prepare_first_call()
        while True:
            match self._next_message():
                case ("line", line):
                    self._channel.write(line)
                    self._channel.flush()
                    self._settle(json.loads(line))
                case ("list",):
                    self._answer(self._tools.listing)
                case ("call", id, fields):
                    self._start_call(id, ToolCall(*fields))
                case ("end",):
                    self._waiting.clear()
                    return

    def close(self) -> None:
        """Put back on the channel what the next SDK must read. No call is ever run twice."""
        if self._worker:
            self._worker.join()
        for id in self._started & self._waiting.keys():
            del self._waiting[id]
            self._channel.write(json.dumps({"jsonrpc": "2.0", "id": id, "error": _LOST}) + "\n")
            self._channel.flush()
        opening = list(self._opening.values())
        waiting = list(self._waiting.values())
        for message in reversed(opening + [each for each in waiting if each not in opening]):
            self._channel.put_back(message, is_dealt_with=message not in waiting)

    def _next_message(self) -> Any:
        """Return the SDK's next message, and meanwhile forward the client's lines."""
        while not (self._waiting or self._has_input_ended):  # the SDK owes us nothing
            if self._wait_for_either(None):
                return self._sdk.receive()
        if not self._wait_for_sdk():
            self._sdk.send(("probe",))
            if not self._wait_for_sdk():
                raise TimeoutError
        return self._sdk.receive()

    def _wait_for_sdk(self) -> bool:
        """Return whether the SDK sends anything in PROBE_SECONDS, whatever the client sends."""
        deadline = time.monotonic() + PROBE_SECONDS
        while not self._wait_for_either(max(0, deadline - time.monotonic())):
            if time.monotonic() >= deadline:
                return False
        return True

    def _wait_for_either(self, seconds: float | None) -> bool:
        """Wait for the SDK or the client. Return True for the former, and forward the latter."""
        sources: list[Connection | Channel] = [self._sdk]
        if not self._has_input_ended:
            sources.append(self._channel)
        if self._sdk in select.select(sources, [], [], seconds)[0]:
            return True
        self._forward_lines()
        return False

    def _forward_lines(self) -> None:
        while not self._has_input_ended and self._channel.is_readable():
            line = self._channel.readline()
            self._has_input_ended = not line
            if message := parse_request(line):
                self._remember(message)
            self._sdk.send(("line", line))

    def _remember(self, message: Json) -> None:
        if message["method"] in _OPENING:
            self._opening[message["method"]] = message
        if "id" in message:
            self._waiting[message["id"]] = message
        elif message["method"] == "notifications/cancelled":  # which gets no reply
            with suppress(LookupError, TypeError):
                self._settle({"id": message["params"]["requestId"]})

    def _settle(self, reply: Json) -> None:
        """Forget the request that a message answers, if any."""
        if "method" not in reply:  # else it is the SDK's own request, with an id of its own
            self._started.discard(reply.get("id"))
            self._waiting.pop(reply.get("id"), None)

    def _prepare_first_call(self) -> None:
        """Get ready for a call that has come already, since the SDK may still be loading."""
        for request in self._waiting.values():
            if request["method"] == "tools/call":
                params = request.get("params", {})
                self._tools.prepare(params.get("name"), params.get("arguments"))
                return

    def _start_call(self, id: object, call: ToolCall) -> None:
        self._started.add(id)
        self._answer(lambda: tuple(self._tools.call(call)))

    def _answer(self, compute: Callable[[], object]) -> None:
        """Send the SDK a result from a thread, so that a slow call holds up no ping."""

        def work() -> None:
            try:
                answer = ("answer", compute())
            except Exception as error:  # a bug, which the SDK reports to the client
                traceback.print_exc()
                answer = ("failure", str(error))
            with suppress(OSError):  # `run` finds that the SDK is lost
                self._sdk.send(answer)

        self._worker = threading.Thread(target=work)
        self._worker.start()
