"""Tests that a member reads this machine's history and the team's as one."""

import json
import os
import shutil
import socket
from datetime import timedelta

import pytest
from click.testing import CliRunner

from agent_memory.accounts.members import Members
from agent_memory.app.hook_context.session_start import start_note
from agent_memory.cli import blame, handoff, replay, search
from agent_memory.core.errors import UserError
from agent_memory.memory.service import Memories
from agent_memory.team.client import settings
from agent_memory.team.client.http import TeamClient
from agent_memory.team.server import maintenance
from agent_memory.team.server import search as server_search
from pipeline.refs import QUOTATION_NOTICE
from sinks.sqlite.session_copies import copies_of
from tests import support
from tests.agent_memory.team.task_member import on_sqlite
from tests.support import START, Conversation

COMMANDS = {
    command.name: command
    for command in (
        search.search,
        search.sessions,
        replay.replay,
        blame.blame,
        handoff.handoff,
        handoff.resume,
    )
}
SHOP = "git.example.com/acme/shop"


def cli(machine, name, *arguments, stdin=None):
    """Run a command on a machine, and return click's result."""
    with machine:
        arguments = list(map(str, arguments))
        return CliRunner().invoke(COMMANDS[name], arguments, stdin, catch_exceptions=False)


def cli_json(machine, *arguments):
    """Run a command with `--json` on a machine, and return its parsed output."""
    return json.loads(cli(machine, *arguments, "--json").stdout)


def search_hits(machine, *arguments):
    """Return the author and snippet of each hit of a search."""
    return [
        (hit["author"], hit["snippet"]) for hit in cli_json(machine, "search", *arguments)["hits"]
    ]


def call_tool(machine, name, **arguments):
    """Call an MCP tool on a machine, and return its text."""
    with machine:
        return support.call_tool(name, **arguments)


def conversation_on(machine, id, project="shop", **options):
    """Start a conversation in a machine's clone of a project."""
    folder = machine.home / project
    return Conversation(
        machine.home, id, folder if folder.exists() else machine.clone(project), **options
    )


def capture(machine):
    with machine:
        support.ingest()


def share_and_upload(server, machine, project="shop", scope="team"):
    """Capture a machine's sessions, share a project, and store its sessions on the server."""
    capture(machine)
    share = machine.share(project, scope)
    saved = settings.load(machine.store)
    member = Members(server.backend.accounts).find_key(saved.key).member
    space = "team" if scope == "team" else member.id
    with support.owner_store(machine.store.folder) as store, store.reading() as history:
        for each in list(history.sessions("project = ?", share.project)):
            server.backend.replica(space).receive(member.name, list(copies_of(history, each)))
    maintenance.mark(server.backend, space)


def edit(conversation, path):
    """Add an edit of a file to a conversation."""
    return conversation.call("Edit", {"file_path": f"{conversation.cwd}/{path}"}, "done")


@pytest.fixture
def ana(server):
    """A member with a project shared with the team, a private one, and an unshared one."""
    ana = server.machine("ana")
    cart = conversation_on(ana, "cart-1").say(
        "Round the cart totals", "Totals now round half to even."
    )
    edit(cart, "src/cart.py").think("Check the tests").say("thanks")
    conversation_on(ana, "diary-1", "diary").say("Totals of my savings")
    conversation_on(ana, "secret-1", "secret").say("Totals of the takeover")
    share_and_upload(server, ana)
    share_and_upload(server, ana, "diary", "private")
    return ana


@pytest.fixture
def ben(server):
    """A member with nothing captured."""
    return server.machine("ben")


@pytest.fixture
def requests(monkeypatch):
    """A list that records every request sent to the server."""
    sent = []
    begin = TeamClient.begin

    def recording_begin(team, operation, request=b"", *rest):
        sent.append(f"{operation} {request}")
        return begin(team, operation, request, *rest)

    monkeypatch.setattr(TeamClient, "begin", recording_begin)
    return sent


def test_a_member_with_no_store_finds_what_is_shared_and_nothing_else(server, ana, ben):
    assert sorted(search_hits(ben, "totals")) == [
        ("ana", "Round the cart totals"),
        ("ana", "Totals now round half to even."),
    ]
    shown = cli(ben, "search", "even", "--mode", "keyword")
    assert shown.stdout.startswith(QUOTATION_NOTICE)
    assert "assistant  by ana" in shown.stdout
    assert shown.stderr == ""
    assert "assistant by ana\n> Totals now" in call_tool(ben, "search", query="even")
    lines = cli(ben, "search", "--stdin", "--json", stdin="even\nsavings\n").stdout.splitlines()
    assert [len(json.loads(line)["hits"]) for line in lines] == [1, 0]
    assert search_hits(ben, "totals", "--local") == []
    assert search_hits(server.machine("ana", "laptop"), "savings") == [
        ("ana", "Totals of my savings")
    ]

    def refusal(*arguments):
        with pytest.raises(UserError) as refused:
            cli(ben, *arguments)
        return str(refused.value).replace(arguments[-1], "ID")

    for command in (["replay"], ["handoff"], ["resume"], ["search", "totals", "--session"]):
        assert len({refusal(*command, id) for id in ("diary-1", "secret-1", "absent-1")}) == 1


@on_sqlite
def test_each_turn_comes_once_and_a_limit_is_met(server, ben):
    ana = server.machine("ana")
    first = conversation_on(ana, "first").say(*(f"Ledger entry {n}" for n in range(12)))
    share_and_upload(server, ana)
    first.fork("fork").say("Ledger of the fork")
    own = conversation_on(ben, "own").say("Ledger")
    shutil.move(first.path.with_stem("fork"), own.path.parent)
    own.say(*(f"Ledger page {n}" for n in range(4)))
    capture(ben)

    assert len(search_hits(ana, "ledger", "--limit", 100)) == 12
    hits = cli_json(ben, "search", "ledger", "--limit", 100)["hits"]
    assert len(hits) == len({hit["snippet"] for hit in hits}) == 18
    assert {hit["session"] for hit in hits if "entry" in hit["snippet"]} == {first.name}
    assert [len(search_hits(ben, "ledger", "--limit", n)) for n in (1, 11, 17)] == [1, 11, 17]


@pytest.mark.parametrize("mode", ["keyword", "hybrid"])
def test_the_better_hit_is_first_whichever_side_has_it(
    server, embedding, prepared_models, ben, mode
):
    ana = server.machine("ana")
    conversation_on(ana, "a").say("The payment webhook retries twice and then gives up.")
    conversation_on(ana, "b").say("Lunch is at noon, says the index card.")
    share_and_upload(server, ana)
    conversation_on(ben, "c").say("The search index rebuild takes an hour on the replica.")
    conversation_on(ben, "d").say("A parking payment is due on Friday.")
    capture(ben)
    if mode == "hybrid":
        server.maintain()
        assert cli_json(ben, "search", "callbacks for billing")["mode"] == "hybrid"
        assert search_hits(ben, "failed billing callbacks on Friday")[0][0] == "ana"
        shutil.copytree(prepared_models, ben.store.models, copy_function=os.link)
        ben.run("ingest")

    for query, author in (("payment webhook retries", "ana"), ("search index rebuild", "ben")):
        result = cli_json(ben, "search", query, "--mode", mode)
        best, second = result["hits"][:2]
        assert (result["mode"], result["notice"], best["author"]) == (mode, None, author)
        assert second["score"] < 0.6 * best["score"]


@on_sqlite
def test_what_is_both_here_and_shared_ranks_as_on_the_server(server, embedding, ben):
    ana = server.machine("ana")
    conversation_on(ana, "a").say("Card charges are declined overnight.", "The bank is down then.")
    conversation_on(ana, "b").say("The failed build is the payment for haste.", "Noted.")
    share_and_upload(server, ana)
    server.maintain()
    query = "why do customers' payments get refused at night"
    hers, his = (cli_json(machine, "search", query)["hits"] for machine in (ana, ben))
    assert len(search_hits(ana, query, "--local")) == 1  # by its words, as nothing is embedded here
    assert len(hers) == 4
    assert hers == his


@on_sqlite
def test_a_teammates_new_memory_is_found_and_in_the_start_note(server, ana, ben):
    with ana, support.owner_store() as store:
        memories = Memories(store, store.caller(str(ana.home / "shop"), None, None))
        memories.create("/memories/projects/shop/tax.md", "Tax is added last")
    ana.exchange()
    [hit] = cli_json(ben, "search", "tax")["hits"]
    assert (hit["kind"], hit["author"]) == ("memory", "ana")
    laptop = server.machine("ben", "laptop")
    with laptop:
        assert "Tax is added last" in start_note(str(laptop.clone()), "codex:new", 4000)


def test_filters_hold_on_the_server_and_give_away_nothing_local(ana, ben, requests, monkeypatch):
    edit(conversation_on(ben, "own", "hush").say("Totals in the quiet"), "plans/merger.py")
    capture(ben)
    monkeypatch.chdir(ben.clone())

    def authors(*filters):
        return [author for author, _ in search_hits(ben, "totals", *filters)]

    for filters in (
        *(["--project", name] for name in ("shop", ".", "acme/sh*", ben.home / "shop")),
        *(["--file", path] for path in ("src/cart.py", "cart.py", ben.home / "shop/src")),
        ["--session", "cart"],
    ):
        assert authors(*filters) == ["ana", "ana"], filters
    assert authors("--role", "assistant") == ["ana"]
    assert len(authors("--agent", "claude", "--branch", "main", "--until", "2026-03")) == 3
    for filters in (["--agent", "codex"], ["--branch", "dev"], ["--since", "2026-04"]):
        assert authors(*filters) == []
    monkeypatch.chdir(ben.home / "hush")
    for filters in (["--project", "hush"], ["--project", "."], ["--file", "plans/merger.py"]):
        assert authors(*filters) == ["ben"]
    with ben:
        assert "quiet" in start_note(str(ben.home / "hush"), "codex:new", 4000)
    with pytest.raises(UserError, match="No captured project"):
        authors("--project", "hushh")
    assert not [sent for sent in requests if any(w in sent for w in ("hush", "merger", "/home"))]


@on_sqlite
def test_a_sealed_project_is_hidden_from_an_agent_in_team_results_too(ana, ben):
    with ben:
        support.configure('[privacy]\nsealed_projects = ["shop"]\n')
    assert "round" not in call_tool(ben, "search", query="totals").lower()
    assert "No session or turn" in call_tool(ben, "replay", id="cart-1")
    assert len(search_hits(ben, "totals")) == 2


def test_a_teammates_session_replays_as_it_does_for_them(ana, ben, monkeypatch):
    monkeypatch.setattr(server_search, "MAX_TEXT_CHARS", 30)  # so that it takes several replies
    whole = cli_json(ana, "replay", "cart-1")
    ref = whole["turns"][1]["ref"]
    assert (whole["session"]["author"], len(whole["turns"])) == ("ana", 6)
    for arguments in (
        ["cart", "--json"],
        [ref, "--around", 0, "--tools"],
        ["claude-code:cart-1", "--limit", 1, "--cursor", ref, "--format", "markdown"],
    ):
        assert cli(ben, "replay", *arguments).output == cli(ana, "replay", *arguments).output
    assert "by ana" in cli(ben, "replay", ref).stdout
    assert call_tool(ben, "replay", id=ref, tools=True) == call_tool(
        ana, "replay", id=ref, tools=True
    )


@on_sqlite
def test_a_long_session_is_paged_within_the_budget_and_loses_nothing(server, ben):
    ana = server.machine("ana")
    conversation_on(ana, "long").say(*(f"word{n} " for n in range(80)), "xyzzy " * 400)
    share_and_upload(server, ana)
    pages = [call_tool(ben, "replay", id="long", max_tokens=300)]
    while "More: cursor" in pages[-1]:
        cursor = pages[-1].split('"')[-2]
        pages.append(call_tool(ben, "replay", id="long", max_tokens=300, cursor=cursor))
    assert all(len(page) <= 1200 and page.startswith(QUOTATION_NOTICE) for page in pages)
    said = "".join(line[2:] for page in pages for line in page.splitlines() if line[0] == ">")
    assert said.replace(" ", "") == "".join(f"word{n}" for n in range(80)) + "xyzzy" * 400


@on_sqlite
def test_a_whole_id_on_the_server_comes_before_the_start_of_one_here(ana, ben):
    conversation_on(ben, "cart-12").say("Mine")
    capture(ben)
    assert cli_json(ben, "replay", "cart-1")["session"]["author"] == "ana"
    assert cli_json(ben, "replay", "cart-")["session"]["author"] == "ben"


def test_work_is_carried_on_from_a_teammates_session(ana, ben, monkeypatch):
    mine = conversation_on(ben, "mine", start=START + timedelta(days=1)).say("Add a discount")
    edit(mine, "src/cart.py")
    capture(ben)
    monkeypatch.chdir(ben.home / "shop")

    blamed = cli_json(ben, "blame", "src/cart.py")["sessions"]
    assert [(each["author"], each["request"]) for each in blamed] == [
        ("ben", "Add a discount"),
        ("ana", "Round the cart totals"),
    ]
    assert "by ana changed src/cart.py" in call_tool(ben, "search", file="src/cart.py")
    assert [each["author"] for each in cli_json(ben, "sessions")["sessions"]] == ["ben", "ana"]
    assert len(cli_json(ana, "sessions", "--all")["sessions"]) == 3
    brief = cli_json(ben, "handoff", "cart-1")["brief"]
    assert f"by ana, {SHOP}" in brief
    assert brief.splitlines()[2:] == cli_json(ana, "handoff", "cart-1")["brief"].splitlines()[2:]
    with pytest.raises(UserError, match=r"ana's(?s:.*)handoff claude-code:cart-1"):
        cli(ben, "resume", "cart-1")
    with ben:
        note = start_note(str(ben.home / "shop"), "codex:new", 4000)
    assert note.index("> Add a discount") < note.index("ana's claude-code") < note.index("> Round")
    with ana:
        assert start_note(str(ana.home / "shop"), "codex:new", 4000).count("> Round") == 1


@on_sqlite
def test_a_teammates_words_are_not_captured_again_from_our_own_output(ana, ben):
    own = conversation_on(ben, "own").say("Look it up")
    for arguments in (["search", "even"], ["replay", "cart-1"], ["handoff", "cart-1"]):
        own.call("Bash", {"command": "./look-up"}, cli(ben, *arguments).stdout)
    capture(ben)
    with ben:
        assert b"half to even" not in support.every_byte()


@on_sqlite
def test_without_the_server_reads_give_what_is_here_and_say_so(ana, closed_port):
    ana_alone = settings.load(ana.store)._replace(url=f"http://127.0.0.1:{closed_port}")
    settings.save(ana.store, ana_alone)
    for arguments, key in (
        (["search", "takeover"], "hits"),
        (["search", "even", "--project", "shop"], "hits"),
        (["sessions", "--limit", 1], "sessions"),
        (["blame", "cart.py"], "sessions"),
    ):
        result = cli_json(ana, *arguments)
        assert (len(result[key]), result["team_error"]) == (1, "team_unreachable")
        assert "this machine alone" in result["notice"]
        assert "unreachable" in cli(ana, *arguments).stderr
    assert "unreachable" in call_tool(ana, "search", query="even")
    assert "team_error" not in cli_json(ana, "search", "even", "--local")
    assert cli_json(ana, "replay", "cart")["turns"]
    with pytest.raises(UserError, match=r"not on this machine.*unreachable"):
        cli(ana, "replay", "theirs")
    with ana:
        note = start_note(str(ana.home / "shop"), "codex:new", 4000)
    assert "> Round" in note
    assert "unreachable" in note


@pytest.fixture
def closed_port():
    """A local port that this test holds, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_a_malformed_request_is_refused(ben):
    with ben.team() as team:
        for operation, request in (
            ("search", {"query": 1}),
            ("search", {"limit": 10_001}),
            ("search", {"mode": "psychic"}),
            ("search", {"projects": [None]}),
            ("sessions", {"agent": "a" * 5000}),
            ("blame", {}),
            ("replay", {"id": "a", "around": -1}),
            ("texts", {"scope": "team", "id": "a", "refs": ["a"]}),
            ("handoff", {"id": "a", "utc_offset": 10**6}),
        ):
            with pytest.raises(UserError) as refused:
                team.ask(operation, request, 30)
            assert refused.value.code == "malformed", request
        assert (
            team.ask("search", {"query": "a\0b", "branch": "\0"}, 30)["found"]["team"]["hits"] == []
        )
