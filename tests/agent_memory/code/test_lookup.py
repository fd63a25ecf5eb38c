"""The ways to name some code, and the errors that bad input gets."""

import pytest

from agent_memory.code import checkout
from agent_memory.code.symbols import outline
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from tests.agent_memory.code.repos import EDITED, NOTIFY, SETTLE
from tests.support import call_tool, run, run_json

API = """\
class Till:
    def settle(self):
        return 1

@app.get("/items/{item_id}")
def read_item(item_id):
    return items[item_id]
"""


def anchor_error(repo, ref):
    """Anchor a ref, and return the error that this must raise."""
    with pytest.raises(UserError) as caught:
        repo.anchor(ref)
    return caught.value


def test_code_goes_by_many_names(repo):
    repo.write({"shop/api.py": API, "-o.rb": "puts 1\n", "c#/a:b.py": "def odd(): pass"})
    names = {
        "Till.settle": ["Till::settle", "Till.settle()", "shop.api.Till.settle", "api.py:3"],
        "settle": ["ledger.settle", "ledger.py:settle", "ledger.py::settle"],
        "notify": [f"{repo.root}/ledger.py:9:7"],
        "GET /items/{item_id}": ["get /items/:id", "/items/<int:id>/", "shop/api.py:5"],
        "read_item": ["shop/api.py:6", "shop/api.py#L7"],
        "shop/api.py": ["api.py", "./shop/../shop/api.py", "shop/api.py:4"],
        "-o.rb": ["-o.rb", "-o.rb:1"],
        "odd": ["c#/a:b.py:odd", "a:b.py:1"],
        ".": ["."],
    }  # fmt: skip
    with repo.anchors() as anchors:
        for name, refs in names.items():
            assert {s.name or s.path for s in map(anchors.symbol, refs)} == {name}


def test_an_ambiguous_name_lists_candidates_and_writes_nothing(repo):
    error = anchor_error(repo.write({"api.py": API}), "settle")
    assert error.code == "ambiguous"
    assert [(each["path"], each["line"]) for each in error.details["candidates"]] == [
        ("api.py", 2),
        ("ledger.py", 1),
    ]
    assert not Home().knowledge.exists()


def test_bad_input_names_its_cause(repo, tmp_path):
    (tmp_path / "outside.py").write_text(SETTLE)
    (repo.root / "link.py").symlink_to(tmp_path / "outside.py")
    big = "a = 1\n" * 200_000
    ignored = {".gitignore": "build\n", "build/a.py": SETTLE}
    repo.write({"latin.py": "def legacy(): return 'crème'\n".encode("latin-1")})
    repo.write({"logo.png": b"\x89PNG\0", "big.py": big, "shop/api.py": API, **ignored})
    causes = {
        "logo.png": "binary",
        "latin.py": "latin.py is skipped: it is not UTF-8",
        "legacy": "latin.py may be missed: it is not UTF-8",
        "big.py:1": "limit of 1 MiB",
        "build/a.py": "ignored by git",
        "../outside.py": "outside this repository",
        "link.py": "outside this repository",
        "shop": "is a folder",
        "ledger.py:99": "no line 99",
        "Ledger.notify": "Perhaps:\n  ledger.py:8  function notify",
        "GET /api/items/{id}": "Perhaps:\n  shop/api.py:5  route GET /items/{item_id}",
        "anc_0000000000": "no anchor",
        " ": "Name a symbol",
        "a\0b": "Name a symbol",
    }
    causes |= dict.fromkeys(
        ["--output=x", "$(touch x)", "x" * 900, "~nobody/\udcff", "::"], "no symbol"
    )
    for ref, cause in causes.items():
        assert cause in str(anchor_error(repo, ref))
    assert not (repo.root / "x").exists()


def test_no_file_is_read_through_a_folder_that_became_a_link(repo, tmp_path):
    repo.commit({"shop/v1/api.py": API})
    (repo.root / "shop").symlink_to((repo.root / "shop").rename(tmp_path / "outside"))
    assert anchor_error(repo, "read_item").code == "not_found"


def test_what_is_missing_is_named(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "need git" in call_tool("code", action="anchor", ref="settle")
    monkeypatch.chdir(tmp_path)
    assert "`git init` is enough" in call_tool("code", action="anchor", ref="settle")


def test_a_repository_cannot_make_git_run_a_program(repo, tmp_path):
    program = tmp_path / "program"
    program.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    id = repo.anchor("settle")["id"]
    repo.commit({"ledger.py": NOTIFY, "books.py": SETTLE, ".gitattributes": "* filter=x diff=x"})
    for key in ("core.fsmonitor", "diff.external", "diff.x.textconv", "filter.x.clean"):
        repo.git("config", key, str(program))
    repo.write({"books.py": EDITED})
    assert repo.where(id) == ("changed", "books.py", "settle")
    assert "books.py" in call_tool("code", action="affected")
    assert not (tmp_path / "ran").exists()


def test_only_files_that_changed_and_may_hold_the_name_are_parsed(repo, monkeypatch):
    parsed = []

    def recording_outline(path, content):
        parsed.append(path)
        return outline(path, content)

    monkeypatch.setattr(checkout, "outline", recording_outline)
    repo.commit({"api.py": API, "other.py": "def other(): pass\n"}).recall("ledger.settle")
    assert parsed == ["api.py", "ledger.py"]
    repo.write({"ledger.py": EDITED}).recall("ledger.settle")
    repo.recall("ledger.settle")
    assert parsed[2:] == ["ledger.py"]


def test_a_damaged_cache_is_thrown_away(repo):
    id = repo.anchor("settle")["id"]
    next(Home().code_cache.iterdir()).write_bytes(b"damaged" * 1000)
    assert "Try again" in str(anchor_error(repo, "settle"))
    assert repo.anchor("settle")["id"] == id


def test_the_command_gives_an_anchor_or_a_typed_error(repo):
    anchor = run_json("code", "anchor", "settle")["anchor"]
    assert (anchor["id"], anchor["path"]) == (repo.anchor("ledger.py:3")["id"], "ledger.py")
    refused = run("code", "recall", "--json", "--", "--help", check=False)
    assert (refused.returncode, '"code": "not_found"' in refused.stdout) == (1, True)
