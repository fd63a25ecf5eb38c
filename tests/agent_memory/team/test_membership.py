"""Tests of joining a team, sharing and unsharing projects, and leaving."""

import shlex
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from agent_memory.accounts.members import Members
from agent_memory.core import store_files
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.runtime import locks
from agent_memory.team.client import membership, settings
from agent_memory.team.client.http import TeamClient, UnavailableError
from agent_memory.team.client.membership import require_team
from agent_memory.team.client.settings import KEY_VARIABLE, Settings, Share
from pipeline.redaction import Redactor
from tests import support
from tests.agent_memory.team.machines import Machine
from tests.agent_memory.team.task_member import on_sqlite
from tests.support import Conversation

SHOP = "git.example.com/acme/shop"


@pytest.fixture
def ana(server):
    """A member's machine, which this process acts as."""
    with server.machine("ana") as machine:
        yield machine


def share(folder, scope="team", sessions=True):
    """Ingest, and start sharing a folder's project. Nothing is sent yet."""
    support.ingest()
    with support.owner_store() as store:
        wanted = membership.share_of_folder(store, str(folder), scope, sessions)
        membership.share(store, require_team(store), wanted)


def unshare(name):
    """Unshare a project by its name or folder, and return the counts of what was removed."""
    with support.owner_store() as store:
        team = require_team(store)
        return membership.unshare(store, team, membership.find_shares(store, team, str(name)))


def test_from_a_new_key_to_leaving_on_the_command_line(server, database_url, tmp_path):
    operator = Machine(tmp_path / "operator")
    operator.variables["AGENT_MEMORY_HOME"] = str(server.home.folder)
    operator.variables["AGENT_MEMORY_DATABASE_URL"] = database_url or ""
    created = operator.run_json("team", "key", "create", "Ana", "--url", server.url)
    ana = Machine(tmp_path / "ana")
    old = Conversation(ana.home, "old", ana.clone()).say("from before joining")
    setup = shlex.split(created["setup"])[1:]
    ana.run(*setup, "claude-code", "--yes", "--no-service", "--project-dir", old.cwd)
    assert stat.S_IMODE(ana.store.team.stat().st_mode) == 0o600
    everywhere = support.tree(tmp_path).items()
    assert [
        path for path, (held, *_) in everywhere if created["key"].encode() in (held or b"")
    ] == [ana.store.team]
    assert server.turns() == {}

    assert "1 session, 1 turn" in ana.run("team", "share", old.cwd).stdout
    old.say("from after")
    assert ana.run_json("ingest", "--no-embed")["sent"] == {"session": 1, "turn": 1}
    assert server.texts() == {old.name: ["from before joining", "from after"]}
    assert f"{SHOP} with the team" in ana.run("team", "status").stdout

    operator.run("team", "key", "revoke", created["id"])
    assert operator.run_json("team", "key", "list")["keys"][0]["revoked_at"]
    old.say("from too late")
    assert "revoked" in ana.run("ingest", "--no-embed").stderr
    assert "1 share, 1 session to send" in ana.run("status").stdout
    assert SHOP in ana.run("team", "leave").stdout
    assert not ana.store.team.exists()


@on_sqlite
def test_a_key_that_is_refused_is_not_saved(server, ana):
    before = ana.store.team.read_bytes()
    for key, expected in [
        ("amk_wrong", "revoked"),
        ("amk_a\nb", "not a key"),
        ("amk_é", "not a key"),
    ]:
        with pytest.raises(UserError, match=expected):
            membership.verify_key(ana.store, server.url, key, None)
    with pytest.raises(UserError, match="team leave"):
        membership.verify_key(ana.store, server.url, server.key_for("ben"), None)
    assert ana.store.team.read_bytes() == before


@on_sqlite
def test_a_new_key_keeps_what_is_shared(server, ana):
    shared = ana.share()
    key = server.key_for("ana")
    joined = membership.verify_key(ana.store, f" {server.url}/ ", f"{key}\r\n", "laptop")
    assert (joined.key, joined.shares, joined.agent_id) == (key, (shared,), "laptop")


@on_sqlite
def test_quotes_that_were_pasted_with_a_key_or_an_address_are_dropped(server, ana, monkeypatch):
    key = server.key_for("ana")
    for pasted in ['"{}"', "'{}'\r", "\u201c{}\u201d", "\ufeff{}\u200b"]:
        joined = membership.verify_key(
            ana.store, pasted.format(server.url), pasted.format(key), None
        )
        monkeypatch.setenv(KEY_VARIABLE, pasted.format(key))
        assert joined.credentials == settings.load(ana.store).credentials == (server.url, key)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ('"sessions": true', '"sessions": "false"', "`sessions`"),
        (f'"{SHOP}"', "null", "`project`"),
        ('"team"', '"all"', "`scope`"),
        ('"agent_id": null', '"agent_id": 5', "`agent_id`"),
        ('"ana",', '"ana"', "line 5"),
    ],
)
def test_a_mistake_in_an_edited_file_is_named(before, after, expected):
    home = Home()
    shares = (Share(project=SHOP, scope="team", sessions=True),)
    settings.save(
        home, Settings(url="https://memory.example.com", key="amk_1", member="ana", shares=shares)
    )
    home.team.write_text(home.team.read_text().replace(before, after), "utf-8-sig", newline="\r\n")
    with pytest.raises(UserError, match=f"damaged: .*{expected}"):
        settings.load(home)


@on_sqlite
def test_unsharing_does_not_wait_for_the_rest_of_an_upload(server, ana, monkeypatch):
    monkeypatch.setattr("agent_memory.team.client.sessions.MAX_BATCH_SESSIONS", 1)
    shop = ana.clone()
    for id in "abc":
        Conversation(ana.home, id, shop).say("shared by mistake")
    share(shop)
    ask = TeamClient.ask
    uploads = []

    def unshare_during_upload(team, operation, *more, **options):
        if operation == "upload":
            if not uploads:
                uploads.append(pool.submit(unshare, shop))
                support.eventually(lambda: locks.is_held(ana.store.folder / store_files.SHARE_LOCK))
            else:
                uploads.append(None)
        return ask(team, operation, *more, **options)

    with ThreadPoolExecutor() as pool, mock.patch.object(TeamClient, "ask", unshare_during_upload):
        ana.exchange()
    [unsharing] = uploads
    assert (unsharing.result()["session"], server.turns()) == (1, {})


@on_sqlite
def test_a_key_in_a_transcript_is_redacted(backend):
    _, key = Members(backend.accounts).create_key("ana")
    assert key[4:] not in Redactor([]).redact(f"here you are: {key}")


@on_sqlite
def test_the_environment_alone_can_share_and_its_key_is_not_saved(server, home, monkeypatch):
    monkeypatch.setenv("AGENT_MEMORY_TEAM_URL", server.url)
    key = server.key_for("ana")
    monkeypatch.setenv(KEY_VARIABLE, key)
    name = Conversation(home, "one", home).say("hello").name
    share(home)
    support.run("team", "sync")
    assert list(server.turns()) == [name]
    assert key.encode() not in support.every_byte()


@on_sqlite
def test_nothing_is_sent_under_another_members_key(server, ana, monkeypatch):
    shop = ana.clone()
    Conversation(ana.home, "one", shop).say("hello")
    share(shop)
    server.machine("ben").share()
    monkeypatch.setenv(KEY_VARIABLE, server.key_for("ben"))
    with pytest.raises(UserError, match="shares as ana"):
        ana.exchange()
    assert server.turns() == {}


def test_unsharing_removes_what_any_of_the_members_machines_sent(server, ana):
    shop = ana.clone()
    Conversation(ana.home, "one", shop).say("hello")
    share(shop)
    ana.exchange()
    with server.machine("ana", "laptop"):
        assert unshare(SHOP)["session"] == 1
    Conversation(ana.home, "two", shop).say("again")
    support.ingest()
    ana.exchange()
    assert (server.turns(), settings.load(ana.store).shares) == ({}, ())
    share(shop)
    ana.exchange()
    assert len(server.turns()) == 2


@pytest.mark.parametrize("narrow", [unshare, lambda shop: share(shop, sessions=False)])
def test_a_machine_that_missed_an_unsharing_sends_no_part_of_a_session(server, ana, narrow):
    shop = ana.clone()
    conversation = Conversation(ana.home, "one", shop).say("hello")
    share(shop)
    laptop = server.machine("ana", "laptop")
    with laptop:
        other = laptop.clone()
        share(other)
    ana.exchange()
    assert len(server.turns()) == 1
    with laptop:
        narrow(other)
        share(other)
    conversation.say("again")
    support.ingest()
    ana.exchange()
    assert (server.turns(), settings.load(ana.store).shares[0].sessions) == ({}, False)
    share(shop)
    ana.exchange()
    assert server.texts() == {conversation.name: ["hello", "again"]}


@on_sqlite
def test_forgetting_a_project_says_what_another_machine_has_left_on_the_server(server, ana):
    laptop = server.machine("ana", "laptop")
    with laptop:
        share(Conversation(laptop.home, "there", laptop.clone()).say("hello").cwd)
        laptop.exchange()
    share(Conversation(ana.home, "here", ana.clone()).say("hello").cwd)
    ana.exchange()
    assert "still has 1 such session" in ana.run("forget", "--project", "shop", "--yes").stderr


@on_sqlite
def test_unsharing_offline_stops_sending_at_once_and_removes_later(server, ana):
    shop = ana.clone()
    conversation = Conversation(ana.home, "one", shop).say("hello")
    share(shop)
    ana.exchange()
    offline = mock.patch.object(TeamClient, "ask", side_effect=UnavailableError("No answer."))
    with offline, pytest.raises(UserError, match="Nothing more is sent"):
        unshare(shop)
    conversation.say("private again")
    support.ingest()
    assert (ana.exchange(), server.turns()) == ({}, {})
    assert settings.load(ana.store).ending == ()


@on_sqlite
def test_a_mistyped_folder_neither_shares_nor_unshares_the_project_around_it(ana):
    shop = ana.clone()
    with pytest.raises(UserError, match="no folder"):
        share(shop / "typo")
    share(shop)
    with pytest.raises(UserError, match="do not share"):
        unshare(shop / "typo")


def test_narrowing_a_share_removes_what_was_sent(server, ana):
    shop = ana.clone()
    name = Conversation(ana.home, "one", shop).say("hello").name
    own_space = Members(server.backend.accounts).keys()[0].member.id
    for scope, sessions, in_team, in_own in [
        ("team", True, [name], []),
        ("team", False, [], []),
        ("team", True, [name], []),
        ("private", True, [], [name]),
    ]:
        share(shop, scope, sessions)
        ana.exchange()
        assert (list(server.turns()), list(server.turns(own_space))) == (in_team, in_own)


def test_a_plain_folder_stays_shared_when_it_gains_a_remote(server, ana):
    folder = ana.home / "shop"
    folder.mkdir()
    first = Conversation(ana.home, "one", folder).say("hello")
    share(folder)
    ana.exchange()
    ana.clone("shop")
    second = Conversation(ana.home, "two", folder).say("again")
    support.ingest()
    ana.exchange()
    on_server = server.backend.replica("team").sessions_of("ana", SHOP)
    assert sorted(on_server) == [first.name, second.name]
    assert [each.project for each in settings.load(ana.store).shares] == [SHOP]


@pytest.mark.parametrize("why", ["another clone", "a seal"])
@on_sqlite
def test_gaining_a_remote_shares_nothing_that_was_not_chosen(server, ana, why):
    folder = ana.home / "scratch"
    folder.mkdir()
    secret = ana.clone("secret")
    if why == "a seal":
        support.configure('[privacy]\nsealed_projects = ["acme/secret"]\n')
    else:
        Conversation(ana.home, "old", secret).say("the merger")
    share(folder)
    shutil.copytree(secret / ".git", folder / ".git")
    Conversation(ana.home, "new", folder).say("hello")
    support.ingest()
    ana.exchange()
    assert (server.turns(), settings.load(ana.store).shares) == ({}, ())


@on_sqlite
def test_a_deleted_folders_sessions_can_be_shared(server, ana):
    name = Conversation(ana.home, "one", "/home/dev/gone").say("hello").name
    share("/home/dev/gone")
    ana.exchange()
    assert list(server.turns()) == [name]


@on_sqlite
def test_a_sealed_project_is_not_shared_with_teammates(ana):
    support.configure('[privacy]\nsealed_projects = ["shop"]\n')
    shop = ana.clone()
    with pytest.raises(UserError, match="sealed"):
        share(shop)
    share(shop, "private")


def test_listing_the_team_and_serve_commands_loads_no_team_or_server_code():
    script = "import sys, agent_memory.cli.team, agent_memory.cli.serve; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    packages = ("team.client", "team.server", "accounts", "server")
    prefixes = tuple(f"agent_memory.{package}" for package in packages)
    assert [name for name in loaded if name.startswith(prefixes)] == []
