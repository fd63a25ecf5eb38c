"""Tests that a teammate's shared sessions answer for lines and commits."""

import json

from agent_memory.team.client.http import TeamClient
from tests.checkouts import TOTAL, Checkout, blame_text, blamed, writers
from tests.support import configure, ingest


def test_a_teammates_lines_are_traced_and_the_server_learns_no_text(server, monkeypatch):
    ana, ben = server.machine("ana"), server.machine("ben")
    with ana:
        shop = Checkout(ana.home, ana.clone())
        shop.add_total()
        shop.shell(shop.session("shell", "Rates."), "echo 'REDUCED_RATE_OF_TAX = 7' > rates.py")
        talk = shop.session("committer", "Commit.")
        commit = shop.commit("A subject that stays here")
        talk.call("Bash", {"command": "git commit -aF message"}, f"[main {commit[:7]}] A subject")
        shop.git("mv", "cart.py", "basket.py")
        shop.commit("Rename")
        ingest()
    ana.share()
    ana.exchange()
    clone = ben.home / "shop"
    shop.git("clone", "--quiet", shop.root, clone)
    shop.git("-C", clone, "remote", "set-url", "origin", "https://git.example.com/acme/shop.git")
    diary = Checkout(ben.home, ben.home / "diary")
    diary.write("unshared.py", TOTAL)

    sent = []
    begin = TeamClient.begin

    def recording(client, operation, request=b"", *rest):
        sent.append(json.dumps(request or None))
        return begin(client, operation, request, *rest)

    monkeypatch.setattr(TeamClient, "begin", recording)
    monkeypatch.chdir(clone)
    with ben:
        [found] = blamed("basket.py:2")
        assert (found["author"], found["request"]) == ("ana", "Add a total with tax.")
        assert found["said"][0]["text"] == "It rounds once, at the end."
        assert writers("--commit", commit) == ["writer", "shell", "committer"]
        assert (writers("basket.py"), writers("rates.py")) == (["writer"], ["shell"])
        assert writers("basket.py:10") == writers("basket.py:2", "--local") == []
        assert writers(f"{diary.root}/unshared.py:2") == []
        for private in ("subtotal", "REDUCED", "stays here", commit[:7], "unshared", str(ben.home)):
            assert private not in "".join(sent)

        configure('[privacy]\nsealed_projects = ["shop"]')
        sent.clear()
        assert "No captured session" in blame_text("basket.py:2")
        assert "basket" not in "".join(sent)
    with ana:
        assert blamed(f"{shop.root}/basket.py:2")[0]["edits"] == 1  # though it is in both stores
