"""Tests of the `serve` command as a real process, and of the MCP SDK's own client against it."""

import os
import re
import signal
import socket
import subprocess
from contextlib import contextmanager

import httpx2
import pytest
from mcp import Client
from mcp.client.oauth import InMemoryOAuthStore, OAuthApp
from mcp.client.streamable_http import streamable_http_client

from tests.agent_memory.server.assistant import Assistant
from tests.support import COMMAND, Conversation, eventually, ingest, run, run_json


@contextmanager
def serve(*options, **popen):
    """Run `agent-memory serve` on a free port, and yield its process."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([COMMAND, "serve", "--port", "0", *options], **pipes, **popen) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.anyio
async def test_the_official_client_goes_from_registration_to_revocation(home, tmp_path):
    Conversation(home, "talk").say("Where do jobs go?", "Into a Postgres queue.")
    ingest()
    opener = tmp_path / "browser"
    opener.write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened')
    opener.chmod(0o700)
    with serve("--open", env=os.environ | {"BROWSER": str(opener)}) as server:
        link = server.stdout.readline().strip()
        url = link.partition("/sign-in")[0]
        browser = httpx2.Client(base_url=url, timeout=60)
        browser.get(run_json("serve", "link")["link"])
        to_tick = [["work:write"], ["history:write"]]  # the second time is a step up, to save

        async def consent(auth, challenge):
            request = await auth.start_authorization(challenge)
            page = browser.get(request.url, follow_redirects=True)
            csrf = re.search(r'name="csrf" value="(\w+)"', page.text)[1]
            ticked = re.findall(r'value="([\w:]+)" checked', page.text) + to_tick.pop(0)
            form = {"csrf": csrf, "decision": "allow", "scope": ticked}
            await auth.finish_authorization(browser.post(page.url, data=form).headers["location"])

        app = OAuthApp(
            "Chat",
            store=InMemoryOAuthStore(),
            redirect_uri="https://assistant.example/{issuer_hash}/callback",
            authorization_handler=consent,
        )
        auth = app.auth(f"{url}/mcp", user_id="owner")
        async with (
            httpx2.AsyncClient(auth=auth, timeout=60) as http,
            Client(streamable_http_client(f"{url}/mcp", http_client=http)) as client,
        ):
            found = await client.call_tool("search", {"query": "postgres"})
            ref = {"id": found.structured_content["results"][0]["id"]}
            fetched = await client.call_tool("fetch", ref)
            assert "Where do jobs" in fetched.structured_content["text"]
            assert "Postgres queue" in (await client.call_tool("replay", ref)).content[0].text
            first = await auth.get_tokens()
            second = await auth.refresh()
            assert first.refresh_token != second.refresh_token
            messages = [{"role": "user", "text": "Name the walrus"}]
            saved = await client.call_tool("save_conversation", {"messages": messages})
            assert not saved.is_error
            found = await client.call_tool("search", {"query": "walrus"})
            assert "web-chat" in found.structured_content["results"][0]["title"]
            second = await auth.get_tokens()
            assert "work:write" in second.scopes
        await auth.delete_tokens()
        bearer = {"Authorization": f"Bearer {second.access_token}"}
        assert browser.post("/mcp", headers=bearer).status_code == 401
        assert eventually(lambda: [*tmp_path.glob("opened")])[0].read_text().strip() == link
        server.send_signal(signal.SIGINT)
        printed, log = server.communicate()
    assert (server.returncode, printed, len(log.splitlines())) == (130, "", 2)


def test_the_owner_lists_and_revokes_clients_from_the_command_line(site):
    assistant = Assistant(site, "Chat\x1b[2J").connect("history:read")
    assert assistant.status() == 200
    [client] = run_json("serve", "clients")["clients"]
    assert (client["id"], client["scopes"]) == (assistant.id, ["history:read"])
    assert client["used_at"]
    assert run("serve", "revoke", assistant.id).stdout == "Revoked Chat[2J.\n"
    assert assistant.status() == 401


def test_serve_says_why_it_cannot_start():
    assert "--public-url" in run("serve", "--host", "192.0.2.1", check=False).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is in use" in run("serve", "--port", taken.getsockname()[1], check=False).stderr
