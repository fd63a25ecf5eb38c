"""Searching teammates' commands and errors, on both of a server's databases."""

from agent_memory.server import team_api
from sinks.rows import FORGOTTEN
from sinks.tools.index import Term, ToolIndex
from tests import support
from tests.agent_memory.team.histories import Space, session, turn
from tests.agent_memory.team.task_member import on_sqlite
from tests.support import Conversation

ERROR = "/home/ana/shop/pool.py:41: no such table: baskets"
AGAIN = "/home/bo/src/pool.py:7: no such table: baskets"


def share_a_failure(server):
    ana, bo = server.machine("ana"), server.machine("bo")
    talk = Conversation(ana.home, "ana", ana.clone()).say("Run the tests")
    talk.call("Bash", {"command": "pytest"}, ERROR, failed=True)
    talk.call("Bash", {"command": "git commit"}, "[main 4be91c07d2] Add baskets")
    talk.call("Read", {"file_path": "zoo.py"}, "wombats")
    with ana:
        support.ingest()
    ana.share()
    ana.exchange()
    return ana, bo


def test_a_member_finds_a_teammates_error_commit_and_file(server):
    ana, bo = share_a_failure(server)
    result = bo.run_json("search", "--in", "tools", AGAIN, "--project", "shop", "--since", "2026")
    hit = result["hits"][0]
    assert (hit["author"], hit["command"], hit["failed"]) == ("ana", "pytest", True)
    assert (hit["next"][0]["text"], result["weak"]) == ("$ git commit", False)
    with bo:
        assert "$ git commit" in support.call_tool("search", query="4be91c0", **{"in": "all"})
        assert 'in="tools"' in support.call_tool("search", query=AGAIN, mode="keyword")
        assert "zoo.py" not in support.call_tool("search", query="wombats", **{"in": "tools"})
        assert "zoo.py" in support.call_tool("search", query="wombats", scan=True)
    with ana:
        assert support.call_tool("search", query=AGAIN, **{"in": "tools"}).count("$ pytest") == 1


@on_sqlite
def test_an_older_server_leaves_this_machines_results(server, monkeypatch):
    ana, _ = share_a_failure(server)
    monkeypatch.delitem(team_api.OPERATIONS, "search_tools")
    result = ana.run_json("search", "--in", "tools", AGAIN)
    assert result["hits"][0]["command"] == "pytest"
    assert "may be older" in result["notice"]


def test_words_leave_the_servers_index_with_their_text(backend):
    space = Space(backend)

    def held():
        space.replica.scrub()
        with space.reading() as history:
            count = history.tool_index().count
            return {word for word in ("helm", "hunter2", "redacted") if count(Term(word), 9)}

    def send(output, flags=0):
        call = turn(2, "" if flags else "helm", "tool_call", call=7, flags=flags)
        space.receive(session("one", "Deploy", call, turn(3, output, "tool_result", call=7)))

    send("password hunter2")
    assert held() == {"helm", "hunter2"}
    send("password [REDACTED:password]")
    assert held() == {"helm", "redacted"}
    send("password [REDACTED:password]", FORGOTTEN)
    assert held() == {"redacted"}
    space.replica.remove("ana", ["codex:one"])
    assert held() == set()


def test_a_server_indexes_what_an_earlier_version_stored(backend, monkeypatch):
    space = Space(backend)
    with monkeypatch.context() as earlier:
        earlier.setattr(ToolIndex, "update", lambda *_: False)
        space.receive(session("one", "Deploy", turn(2, "helm", "tool_call")))
    assert not space.replica.index_tool_use()
    with space.reading() as history:
        assert history.tool_index().count(Term("helm"), 9) == 1
