"""Tests the viewer's pages for a file, and for a session's commits."""

from agent_memory.server.viewer import blame
from tests.checkouts import Checkout
from tests.pages import visit
from tests.support import ingest

TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "F6g7H8"


def test_a_sessions_commits_are_those_it_made_and_those_that_hold_its_lines(home, site):
    shop = Checkout(home)
    talk = shop.add_total()
    talk.call("Bash", {"command": "git commit -m Gone"}, "[main 1234abc] Gone <b>since</b>")
    by_hand = shop.commit("Add totals")
    shop.write("cart.py", shop.read("cart.py") + "changed_by_hand = True\n")
    shop.commit("Not the session's")
    ingest()
    page = visit(site, "/changes/writer")
    assert page.texts(".subject") == ["1234abc Gone <b>since</b>", f"{by_hand[:8]} Add totals"]
    assert page.texts("span.facts") == ["Made by this session", "It wrote 5 of 5 lines"]


def test_a_file_is_shown_in_pages_without_secrets_and_only_from_a_captured_project(
    home, site, monkeypatch
):
    monkeypatch.setattr(blame, "PAGE_LINES", 8)
    shop = Checkout(home)
    shop.add_total()
    shop.write("cart.py", shop.read("cart.py") + f"token = '{TOKEN}'  # <b>\n")
    shop.write(".gitignore", ".env\n")
    shop.write(".env", "KEY=1\n")
    other = Checkout(home, home / "other")
    (shop.root / "link.py").symlink_to(other.root / "cart.py")
    ingest()
    first = visit(site, f"/file?path={shop.root}/cart.py")
    assert first.texts("summary") == ["Add a total with tax."]
    last = visit(site, first.link("next")).texts(".line")[-1]
    assert last.startswith("11token = '[REDACTED")
    assert last.endswith("<b>")
    for path in (".env", ".git/config", "link.py", "../other/cart.py", "../../x", "%00", "none"):
        visit(site, f"/file?path={shop.root}/{path}", 404)
