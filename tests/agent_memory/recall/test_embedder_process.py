"""MCP servers share one process for the model and the vectors, for as long as they need it."""

import os
import socket
import stat
import sys
from contextlib import closing
from types import ModuleType

import psutil
import pytest

from agent_memory.core.home import Home
from agent_memory.recall import embedder_client, embedder_process
from agent_memory.recall.embedder import LocalEmbedder
from agent_memory.recall.embedder_client import SharedEmbedder
from agent_memory.recall.service import Filters, SearchService
from agent_memory.runtime import shared_process
from agent_memory.runtime.locks import Lock
from agent_memory.runtime.shared_process import Listener
from pipeline.embedding.model import DEFAULT_MODEL, GRAPH, ModelUnavailableError, model_folder
from sinks.index import Model
from tests.support import Conversation, call_tool, eventually, owner_store, run

QUERY = "why was the sum wrong? \ud800"
MODEL = Model(1, DEFAULT_MODEL, None)


@pytest.fixture
def local(model):
    return LocalEmbedder(Home().models)


def processes():
    """Return the running processes that serve this test's store."""
    everyone = psutil.process_iter(["cmdline"])
    program = [embedder_process.__name__, str(Home().folder)]
    return [each for each in everyone if (each.info["cmdline"] or [])[-2:] == program]


def test_clients_share_one_private_process_that_ends_with_the_last(local):
    sockets = Home().sockets
    first, second = SharedEmbedder(Home()), SharedEmbedder(Home())
    assert first.encode_query(MODEL, QUERY) == local.encode_query(MODEL, QUERY)
    assert second.encode_passages(MODEL, ["a", "b"]) == local.encode_passages(MODEL, ["a", "b"])
    [process] = processes()
    [path] = (each for each in sockets.iterdir() if each.is_socket())
    assert [stat.S_IMODE(each.stat().st_mode) for each in (sockets, path)] == [0o700, 0o600]

    del first  # which started it
    second.encode_query(MODEL, QUERY)
    assert processes() == [process]

    process.kill()
    eventually(lambda: not process.is_running())
    assert second.encode_query(MODEL, QUERY) == local.encode_query(MODEL, QUERY)
    assert len(processes()) == 1

    del second
    eventually(lambda: not processes())
    assert not path.exists()


@pytest.mark.parametrize(("idle_seconds", "is_upgraded"), [(0, False), (600, True)])
def test_a_process_with_a_client_ends_when_idle_or_upgraded(
    tmp_path, monkeypatch, idle_seconds, is_upgraded
):
    module = ModuleType("installed")
    module.__file__ = str(tmp_path / "installed.py")
    monkeypatch.setitem(sys.modules, "installed", module)
    (tmp_path / "installed.py").write_text("old")
    with socket.socket(socket.AF_UNIX) as listening, socket.socket(socket.AF_UNIX) as client:
        listening.bind(str(tmp_path / "s"))
        listening.listen()
        client.connect(listening.getsockname())
        with closing(Listener(listening)) as listener:
            if is_upgraded:
                (tmp_path / "new.py").write_text("new")
                (tmp_path / "new.py").replace(module.__file__)
            embedder_process.serve(listener, embedder_process.Answers(Home()), idle_seconds)
    assert not (tmp_path / "s").exists()


def test_a_process_that_ends_leaves_the_socket_of_the_one_that_replaced_it(tmp_path):
    path = tmp_path / "sockets/s"
    with shared_process.listen(path) as old:
        listener = Listener(old)
        with shared_process.listen(path):
            listener.close()
            assert path.is_socket()


def test_a_stuck_process_is_not_offered_to_later_clients(local, monkeypatch):
    path = Home().sockets / "stuck"
    monkeypatch.setattr(shared_process, "PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(
        embedder_client, "connect", lambda *_, variant: shared_process._connect_to(path)
    )
    with shared_process.listen(path):
        assert SharedEmbedder(Home()).encode_query(MODEL, QUERY) == local.encode_query(MODEL, QUERY)
        assert not path.exists()


def test_a_server_that_is_suspended_while_it_starts_a_process_holds_up_no_other(monkeypatch):
    monkeypatch.setattr(shared_process, "LOCK_SECONDS", 0.01)
    Home().sockets.mkdir(parents=True)
    with Lock(Home().sockets / "lock") as lock:
        lock.wait()
        with pytest.raises(TimeoutError):
            shared_process.connect(Home().sockets, embedder_process.__name__)


def test_a_store_that_cannot_hold_a_socket_is_searched_all_the_same(local):
    Home().sockets.write_text("not a folder")
    assert SharedEmbedder(Home()).encode_query(MODEL, QUERY) == local.encode_query(MODEL, QUERY)
    assert not processes()


def test_a_damaged_model_is_reported_with_its_cause(model):
    graph = model_folder(Home().models, DEFAULT_MODEL) / GRAPH
    graph.unlink()  # which is a link to the file of all the tests
    graph.write_text("damaged")
    with pytest.raises(ModelUnavailableError, match="missing or damaged"):
        SharedEmbedder(Home()).encode_query(MODEL, QUERY)


def test_searches_through_it_find_what_others_do(home, model, monkeypatch):
    for name, text in [("shop", "The invoice total is off by a cent."), ("bank", "Fix the sum.")]:
        os.mkdir(home / name)
        Conversation(home, name, home / name).say(text, "Rounding each line caused the error.")
    run("ingest")
    call_tool("memory", command="create", path="/memories/a.md", file_text="Sum in whole cents.")

    def found(store):
        filters = [Filters(), Filters(project="shop"), Filters(role="user", session="bank")]
        results = (SearchService(store).search("wrong sum", each, "semantic") for each in filters)
        return [[(hit.snippet, hit.score) for hit in each.ranked] for each in results]

    with owner_store() as shared, owner_store() as own:
        shared.shares_model = True
        with monkeypatch.context() as patch:
            patch.setattr(SharedEmbedder, "_or_here", lambda _, answer, __: answer)  # no fallback
            through_process = found(shared)
        assert through_process == found(own)
        assert [len(each) for each in through_process] == [5, 3, 1]
