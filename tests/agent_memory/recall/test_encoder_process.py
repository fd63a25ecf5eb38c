"""MCP servers share one process that runs the embedding model, for as long as they need it."""

import os
import socket
import stat
from contextlib import AsyncExitStack
from multiprocessing import connection

import numpy as np
import psutil
import pytest
from mcp import Client

from agent_memory.core.home import Home
from agent_memory.mcp.server import build_server
from agent_memory.recall.encoder_client import EncoderClient
from pipeline.embedding.model import DEFAULT_MODEL, GRAPH, ModelUnavailableError, model_folder
from tests.support import Conversation, eventually, run

QUERY = "why was the sum wrong? \ud800"


@pytest.fixture
def folder(model):
    return model_folder(Home().models, DEFAULT_MODEL)


@pytest.fixture
def encoder(folder):
    """The model, loaded in this process."""
    from pipeline.embedding.encoder import shared_encoder

    return shared_encoder(folder)


def processes(folder):
    """Return the running processes that serve a model's folder."""
    everyone = psutil.process_iter(["cmdline"])
    program = ["agent_memory.recall.encoder_process", str(folder)]
    return [each for each in everyone if (each.info["cmdline"] or [])[-2:] == program]


def test_clients_share_one_private_process_that_ends_with_the_last(folder, encoder):
    sockets = Home().sockets
    first, second = EncoderClient(folder, sockets), EncoderClient(folder, sockets)
    assert np.array_equal(first.encode_query(QUERY), encoder.encode_query(QUERY))
    assert np.array_equal(second.encode_passages(["a", "b"]), encoder.encode_passages(["a", "b"]))
    [process] = processes(folder)
    [path] = (each for each in sockets.iterdir() if each.is_socket())
    assert [stat.S_IMODE(each.stat().st_mode) for each in (sockets, path)] == [0o700, 0o600]

    del first  # which started it
    second.encode_query(QUERY)
    assert processes(folder) == [process]

    process.kill()
    eventually(lambda: not process.is_running())
    assert np.array_equal(second.encode_query(QUERY), encoder.encode_query(QUERY))
    assert len(processes(folder)) == 1

    del second
    eventually(lambda: not processes(folder))
    assert not path.exists()


def test_an_idle_process_ends_though_a_client_is_connected(encoder):
    from agent_memory.recall import encoder_process  # needs the model's libraries

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(Home().folder / "s"))
        listener.listen()
        with connection.Client(listener.getsockname()) as client:
            encoder_process.serve(listener, encoder, idle_seconds=0)
            with pytest.raises(EOFError):
                client.recv_bytes()


def test_a_store_that_cannot_hold_a_socket_is_searched_all_the_same(folder, encoder):
    too_long_for_a_socket = Home().folder / ("x" * 120)
    client = EncoderClient(folder, too_long_for_a_socket)
    assert np.array_equal(client.encode_query(QUERY), encoder.encode_query(QUERY))
    assert not processes(folder)


def test_a_damaged_model_is_reported_with_its_cause(folder):
    os.unlink(folder / GRAPH)  # which is a link to the file of all the tests
    (folder / GRAPH).write_text("damaged")
    with pytest.raises(ModelUnavailableError, match="missing or damaged"):
        EncoderClient(folder, Home().sockets).encode_query(QUERY)


@pytest.mark.anyio
async def test_mcp_servers_search_by_meaning_through_it(home, folder):
    Conversation(home, "s", home).say("The invoice total is off by a cent.")
    run("ingest")
    async with AsyncExitStack() as stack:
        for _ in range(2):
            client = await stack.enter_async_context(Client(build_server(Home(), None, "general")))
            found = await client.call_tool("search", {"query": "wrong sum", "mode": "semantic"})
            assert "invoice total" in found.content[0].text
        assert len(processes(folder)) == 1
