"""Answers a client's opening requests without the SDK, which takes about a second to import.

Agents ask the model without a server's tools and instructions if these come late. Only ordinary
requests in known versions are answered here, and the first of any other kind is left for the SDK.
A test compares these answers with the SDK's own, in every version that it speaks.
"""

import json
from collections.abc import Sequence
from typing import Any

from agent_memory import __version__
from agent_memory.connect.agent import NAME
from agent_memory.mcp.channel import Channel
from agent_memory.mcp.tool import Tool

Json = dict[str, Any]

INITIALIZE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
STATELESS_VERSIONS = ("2026-07-28",)  # these have no `initialize`: each request names its version
QUIET_SECONDS = 1.0  # of silence after `tools/list`. The SDK then loads, ready for the first call

_RESERVED = "io.modelcontextprotocol/"  # the prefix of the protocol's own keys in `_meta`
_SERVER = {"name": NAME, "version": __version__}
_STATELESS_FIELDS = {
    "resultType": "complete",
    "cacheScope": "private",
    "ttlMs": 0,
    "_meta": {f"{_RESERVED}serverInfo": _SERVER},
}


class Handshake:
    """The start of one connection. What the SDK must know of it is replayed on the channel."""

    def __init__(self, channel: Channel, instructions: str, tools: Sequence[Tool]) -> None:
        self._channel = channel
        self._about = {
            "capabilities": {"tools": {"listChanged": False}},
            "instructions": instructions,
        }
        self._listing = {"tools": [tool.listing for tool in tools]}
        self._first_method: str | None = None  # it decides which versions the connection speaks

    def run(self) -> None:
        """Answer until a message needs the SDK, or the client has the tools and falls silent."""
        timeout = None
        while message := parse_request(self._channel.peek(timeout)):
            method = message["method"]
            if "id" not in message and method == "notifications/initialized":
                self._channel.replay(message)
            elif "id" in message and (result := self._result(method, message.get("params", {}))):
                self._reply(message, result)
            else:
                return
            self._channel.skip()
            if method == "tools/list":
                timeout = QUIET_SECONDS

    def _reply(self, request: Json, result: Json) -> None:
        reply = {"jsonrpc": "2.0", "id": request["id"], "result": result}
        self._channel.write(json.dumps(reply, separators=(",", ":")) + "\n")
        self._channel.flush()
        if self._first_method is None:
            self._first_method = request["method"]
            self._channel.replay(request)

    def _result(self, method: str, params: Json) -> Json | None:
        """Return a request's result, or None if it is for the SDK to answer."""
        meta = params.get("_meta", {})
        if method == "initialize":
            version = params.get("protocolVersion")
            is_known = version in INITIALIZE_VERSIONS and self._first_method is None
            if is_known and _is_client(params.get("clientInfo"), params.get("capabilities")):
                return self._about | {"protocolVersion": version, "serverInfo": _SERVER}
            return None
        if params.get("cursor") is not None:
            return None
        if self._first_method == "initialize":
            is_ordinary = method == "tools/list" and f"{_RESERVED}protocolVersion" not in meta
            return self._listing if is_ordinary else None
        return self._stateless_result(method, meta)

    def _stateless_result(self, method: str, meta: Json) -> Json | None:
        client = meta.get(f"{_RESERVED}clientInfo", {"name": "", "version": ""})  # it is optional
        is_known = meta.get(f"{_RESERVED}protocolVersion") in STATELESS_VERSIONS
        if not (is_known and _is_client(client, meta.get(f"{_RESERVED}clientCapabilities"))):
            return None
        if method == "server/discover":
            return self._about | {"supportedVersions": STATELESS_VERSIONS} | _STATELESS_FIELDS
        return self._listing | _STATELESS_FIELDS if method == "tools/list" else None


def parse_request(line: bytes | str) -> Json | None:
    """Return a line as a well-formed request or notification, or else None."""
    try:
        message = json.loads(line if isinstance(line, str) else line.decode())
        if message.get("params", {}) is None:  # the SDK takes a null for a missing field
            del message["params"]
        if message.get("params", {}).get("_meta", {}) is None:
            del message["params"]["_meta"]
        is_well_formed = (
            message["jsonrpc"] == "2.0"
            and isinstance(message["method"], str)
            and type(message.get("id", 0)) in (int, str)
            and isinstance(message.get("params", {}).get("_meta", {}), dict)
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    return message if is_well_formed else None


def _is_client(info: object, capabilities: object) -> bool:
    """Return whether a client's description and capabilities have the usual shape."""
    return (
        isinstance(info, dict)
        and all(isinstance(info.get(key), str) for key in ("name", "version"))
        and isinstance(capabilities, dict)
        and all(isinstance(each, dict) for each in capabilities.values())
    )
