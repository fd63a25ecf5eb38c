"""Tests of what all operations of the team API share: keys, versions, limits and timeouts."""

import socket
from contextlib import closing

import orjson
import pytest
import zstandard

from agent_memory.accounts.members import Members
from agent_memory.core.errors import UserError
from agent_memory.server import team_api
from agent_memory.team.client.http import TeamClient, UnavailableError
from agent_memory.team.client.settings import Settings, server_url
from agent_memory.team.protocol import MAX_BODY_BYTES, MAX_UNPACKED_BYTES


def post(server, key, path="/api/v2/hello", content=b"{}", **headers):
    """Post a raw body to the API with a key, and return the response."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    headers |= {"Authorization": f"Bearer {key}", "Accept": "*/*"}
    return server.site.stranger.post(path, content=content, headers=headers)


def test_a_key_says_who_is_calling(server):
    with server.machine("Ana").team() as team:
        assert team.ask("hello")["member"] == "Ana"
    with server.machine("ana", "laptop").team() as team:
        assert team.ask("hello")["member"] == "Ana"


def test_every_operation_refuses_a_wrong_or_revoked_key(server):
    revoked = server.key_for("ana")
    Members(server.backend.accounts).revoke("ana")
    for operation in team_api.OPERATIONS:
        for key in (revoked, "amk_wrong"):
            reply = post(server, key, f"/api/v2/{operation}")
            assert (reply.status_code, reply.json()["error"]["code"]) == (401, "unauthorized")


def test_a_private_share_is_listed_for_its_member_alone(server):
    ana, ben = server.machine("ana"), server.machine("ben")
    ana.share("shop")
    ana.share("diary", "private")
    with ana.team() as own, ben.team() as other:
        assert [each["scope"] for each in own.ask("hello")["shares"]] == ["private", "team"]
        assert [each["project"] for each in other.ask("hello")["shares"]] == [
            "git.example.com/acme/shop"
        ]


def test_another_version_of_the_api_is_told_which_is_spoken(server):
    error = post(server, server.key_for("ana"), "/api/v1/hello").json()["error"]
    assert (error["code"], error["supported"]) == ("version_mismatch", [2])


def test_bodies_past_the_limits_or_malformed_are_refused(server):
    key = server.key_for("ana")
    bomb = zstandard.compress(orjson.dumps({"padding": " " * MAX_UNPACKED_BYTES}))
    assert post(server, key, content=bytes(MAX_BODY_BYTES + 1)).status_code == 413
    assert post(server, key, content=bomb, content_encoding="zstd").status_code == 413
    assert post(server, key, content=b"{}", content_encoding="zstd").status_code == 400
    for malformed in (b"[]", b"{", b"\xff"):
        assert post(server, key, content=malformed).json()["error"]["code"] == "malformed"


def test_a_client_that_is_told_to_wait_sends_nothing_meanwhile(monkeypatch, request):
    monkeypatch.setattr(team_api, "CALLS_A_MINUTE", 2)
    site = request.getfixturevalue("site")
    members = Members(site.db)
    calls = []
    monkeypatch.setattr(team_api, "_check_version", calls.append)
    with closing(TeamClient(Settings(site.url, members.create_key("ana")[1]))) as team:
        team.ask("hello")
        team.ask("hello")
        for _ in range(3):
            with pytest.raises(UnavailableError) as refused:
                team.ask("hello")
    assert (refused.value.code, len(calls)) == ("rate_limited", 3)
    with closing(TeamClient(Settings(site.url, members.create_key("ben")[1]))) as team:
        assert team.ask("hello")["member"] == "ben"


def test_a_server_that_never_answers_is_given_up_on():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        team = TeamClient(Settings(f"http://127.0.0.1:{silent.getsockname()[1]}", "amk_secret"))
        with pytest.raises(UnavailableError, match=r"no answer in 0\.1 s") as failure:
            team.ask("hello", seconds=0.1)
    assert "amk_secret" not in f"{failure.value} {team.settings}"


@pytest.mark.parametrize("url", ["http://example.com", "http://127.0.0.1.example.com", "ftp://a"])
def test_a_key_is_not_sent_unencrypted_beyond_this_machine(url):
    with pytest.raises(UserError):
        server_url(url)
