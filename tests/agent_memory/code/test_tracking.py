"""An anchor follows its code, and says so when it cannot."""

import re
from textwrap import indent

import pytest

from agent_memory.core.errors import UserError
from tests.agent_memory.code.repos import EDITED, NOTIFY, RENAMED, SETTLE, Repo
from tests.support import git

UNRELATED = "def settle(dispute):\n    court.file(dispute.claim, judge=pick_one())\n"
STUBS = "class {}:\n    def close(self):\n        pass\n"


@pytest.fixture(params=["uncommitted", "committed"])
def change(request, repo):
    """Write some files. The test runs once with them committed, and once without."""
    return repo.commit if request.param == "committed" else repo.write


FOLLOWED = {
    "shifted": ({"ledger.py": NOTIFY + "\n\n" + SETTLE}, ("current", "ledger.py", "settle")),
    "edited": ({"ledger.py": EDITED}, ("changed", "ledger.py", "settle")),
    "rewritten": (
        {"ledger.py": "def settle(account, entries):\n    return engine.run(job(), fast)\n"},
        ("changed", "ledger.py", "settle"),
    ),
    "signature": (
        {"ledger.py": SETTLE.replace("entries):", "entries, *, dry_run=False):")},
        ("changed", "ledger.py", "settle"),
    ),
    "moved": ({"ledger.py": NOTIFY, "a/books.py": SETTLE}, ("current", "a/books.py", "settle")),
    "into a class": (
        {"ledger.py": "class Books:\n" + indent(SETTLE.replace("(acc", "(self, acc", 1), "    ")},
        ("changed", "ledger.py", "Books.settle"),
    ),
    "file renamed": (
        {"ledger.py": None, "books.py": SETTLE + NOTIFY},
        ("current", "books.py", "settle"),
    ),
    "renamed": ({"ledger.py": RENAMED + NOTIFY}, ("current", "ledger.py", "close_books")),
    "all at once": (
        {"ledger.py": None, "books.py": RENAMED.replace("round_half_even", "round_up")},
        ("changed", "books.py", "close_books"),
    ),
    "copied": ({"copy.py": SETTLE}, ("current", "ledger.py", "settle")),
}
NOT_FOLLOWED = {
    "deleted": ({"ledger.py": NOTIFY}, "gone"),
    "two copies": ({"ledger.py": NOTIFY, "a.py": SETTLE, "b.py": SETTLE}, "ambiguous"),
    "a namesake elsewhere": ({"ledger.py": NOTIFY, "court.py": UNRELATED}, "ambiguous"),
    "unrelated code in its place": ({"ledger.py": UNRELATED}, "ambiguous"),
    "its name taken": ({"ledger.py": RENAMED + EDITED}, "ambiguous"),
    "names swapped": (
        {"ledger.py": SETTLE.replace("settle", "notify") + NOTIFY.replace("notify", "settle")},
        "ambiguous",
    ),
}


@pytest.mark.parametrize("case", FOLLOWED)
def test_an_anchor_keeps_its_id_through_a_refactor(repo, change, case):
    files, expected = FOLLOWED[case]
    id = repo.anchor("settle")["id"]
    change(files)
    assert repo.where(id) == expected
    assert repo.anchor(f"{expected[1]}:{expected[2]}")["id"] == id


@pytest.mark.parametrize("case", NOT_FOLLOWED)
def test_an_unclear_refactor_is_never_guessed(repo, change, case):
    files, state = NOT_FOLLOWED[case]
    id = repo.anchor("settle")["id"]
    change(files)
    found = repo.recall(id)["anchor"]
    assert found["state"] == state
    assert bool(found["candidates"]) == (state == "ambiguous")


@pytest.mark.parametrize("is_committed_first", [True, False])
def test_a_copy_that_was_there_all_along_is_not_the_original(repo, change, is_committed_first):
    (repo.commit if is_committed_first else repo.write)({"old.py": RENAMED})
    id = repo.anchor("settle")["id"]
    change({"ledger.py": NOTIFY})
    assert repo.where(id)[0] == "gone"


def test_boilerplate_follows_only_with_the_rest_of_its_class(repo, change):
    method = indent(NOTIFY, "    ")
    repo.commit({"a.py": STUBS.format("Pool"), "b.py": STUBS.format("Mailer") + method})
    alone, with_its_class = (repo.anchor(f"{name}.close")["id"] for name in ("Pool", "Mailer"))
    change({"a.py": STUBS.format("Socket"), "b.py": STUBS.format("Sender") + method})
    assert repo.where(alone)[0] in ("ambiguous", "gone")
    assert repo.where(with_its_class) == ("current", "b.py", "Sender.close")


def test_a_short_function_is_not_taken_for_a_namesake_with_its_parameters(repo):
    short = "def {}(a, b):\n    return a + b\n"
    repo.commit({"a.py": short.format("add"), "b.py": "def stub():\n    pass\n"})
    add, stub = (repo.anchor(name)["id"] for name in ("add", "stub"))
    repo.write({"a.py": "", "c.py": "def add(a, b):\n    log(a)\n    raise Error(b)\n"})
    repo.write({"b.py": "def other():\n    pass\n"})
    assert repo.where(add)[0] == repo.where(stub)[0] == "ambiguous"
    assert repo.write({"a.py": short.format("plus")}).where(add) == ("current", "a.py", "plus")


@pytest.mark.parametrize("name", ["Create", "Health"])
def test_shared_parameters_do_not_make_two_functions_one(repo, name):
    handler = "package shop\nfunc {}(w http.ResponseWriter, r *http.Request) {{ {} }}\n".format
    id = repo.commit({"a.go": handler("Create", "store.Insert(r.Body)")}).anchor("Create")["id"]
    path = "b.go" if name == "Create" else "a.go"
    repo.write({"a.go": ""} | {path: handler(name, "w.WriteHeader(200)")})
    assert repo.where(id)[0] in ("ambiguous", "gone")
    repo.write({path: handler(name, "store.Insert(limited(r.Body))")})
    assert repo.where(id) == ("changed", path, name)


def test_a_function_that_is_wrapped_in_a_call_is_still_itself(repo):
    card = "(props) => { return render(props.title, props.body) }"
    id = repo.commit({"a.js": f"const Card = {card};"}).anchor("Card")["id"]
    assert repo.write({"a.js": f"const Card = memo({card});"}).anchor("Card")["id"] == id


def test_each_method_of_a_route_follows_its_own(repo):
    route = '@app.route("/settle", methods=["GET", "POST"])\n' + SETTLE
    id = repo.commit({"api.py": route}).anchor("POST /settle")["id"]
    repo.write({"api.py": route.replace("/settle", "/books")})
    assert repo.where(id) == ("changed", "api.py", "POST /books")


def test_overloads_are_told_apart(repo, change):
    one = "void pay(Card card) { gateway.charge(card.number, total); }\n"
    other = "void pay(Cash cash) { drawer.open(); drawer.count(cash); }\n"
    repo.commit({"Till.java": f"class Till {{\n{one}{other}}}"})
    by_card, by_cash = (repo.anchor(f"Till.java:{line}")["id"] for line in (2, 3))
    change({"Till.java": f"class Till {{\n\n\n{one.replace('card)', 'card, int tip)')}}}"})
    assert repo.recall(by_card)["anchor"]["line"] == 4
    assert repo.where(by_cash)[0] == "gone"


def test_a_route_follows_a_new_path_and_a_file_its_rename(repo, change):
    route = '@app.post("/settle/{id}")\n' + SETTLE
    notes = "Close the books on the last day.\n"
    repo.commit({"api.py": route, "NOTES.md": notes})
    ids = [repo.anchor(ref)["id"] for ref in ("post /settle/:key", "NOTES.md")]
    change({"api.py": route.replace("/settle", "/v2/books"), "NOTES.md": None, "docs/a.md": notes})
    assert repo.where(ids[0]) == ("changed", "api.py", "POST /v2/books/{id}")
    assert repo.where(ids[1]) == ("current", "docs/a.md", None)


@pytest.mark.parametrize("seen_in", ["history", "passing"])
def test_drift_is_followed_until_nothing_of_the_original_is_left(repo, seen_in):
    id = repo.anchor("settle")["id"]
    lines = SETTLE.splitlines()
    for step in range(7):
        lines.insert(1, f"    first{step} = second{step}(third{step})")
        if step < 6:
            lines.pop()
        if lines[-1].endswith(":"):
            lines[-1] += " pass"
        text = "\n".join(lines).replace("def settle", f"def settle{step // 2}")
        if seen_in == "history":
            repo.commit({"ledger.py": text})
        else:
            repo.write({"ledger.py": text}).recall(id)
    assert repo.where(id) == ("changed", "ledger.py", "settle3")


def test_switching_branches_destroys_nothing(repo):
    repo.learn("Rounds to even", "settle")
    id = repo.anchor("settle")["id"]
    for branch, files in {"moved": {"books.py": RENAMED}, "removed": {}}.items():
        repo.git("switch", "--quiet", "--create", branch, "main")
        repo.commit({"ledger.py": NOTIFY, **files})
    places = {"moved": ("books.py", "close_books"), "main": ("ledger.py", "settle")}
    for branch in ("moved", "removed", "main", "removed", "moved", "main"):
        repo.git("switch", "--quiet", "--detach", branch)
        state, *place = repo.where(id)
        if branch in places:
            assert (state, *place) == ("current", *places[branch])
        else:
            assert state == "gone"
    assert repo.known("settle") == {"Rounds to even": "current"}


def test_a_person_settles_what_is_ambiguous(repo):
    repo.learn("Rounds to even", "settle")
    id = repo.anchor("settle")["id"]
    repo.commit({"ledger.py": NOTIFY, "a.py": SETTLE, "b.py": SETTLE})
    assert repo.known("a.py:settle") == repo.known("b.py:settle") == {"Rounds to even": "ambiguous"}
    assert repo.anchor("b.py:settle", same_as=id)["id"] == id
    assert (repo.known("a.py"), repo.known("b.py")) == ({}, {"Rounds to even": "current"})


def test_what_takes_an_old_place_gets_an_anchor_of_its_own(repo):
    id = repo.anchor("settle")["id"]
    repo.commit({"ledger.py": RENAMED}).commit({"ledger.py": RENAMED + UNRELATED})
    assert repo.anchor("settle")["id"] != id
    assert repo.where(id) == ("current", "ledger.py", "close_books")


def test_every_clone_worktree_and_store_gives_one_id(repo, tmp_path):
    id = repo.anchor("settle")["id"]
    repo.git("worktree", "add", "--quiet", str(tmp_path / "tree"))
    clone = Repo(tmp_path / "clone", "https://user@example.com/Acme/shop", tmp_path / "other")
    assert clone.commit({"ledger.py": EDITED}).anchor("settle")["id"] == id
    assert Repo(tmp_path / "tree").write({"ledger.py": RENAMED}).anchor("close_books")["id"] == id


def test_a_repository_needs_no_remote_or_commit_and_keeps_its_anchors_as_it_gains_them(tmp_path):
    repo = Repo(tmp_path / "shop", remote=None).write({"ledger.py": SETTLE})
    repo.learn("Rounds to even", "settle")
    id = repo.anchor("settle")["id"]
    repo.commit({"ledger.py": RENAMED}).git("remote", "add", "origin", "git@example.com:a/b.git")
    assert repo.anchor("close_books")["id"] == id
    assert repo.known("close_books") == {"Rounds to even": "current"}


def test_a_shallow_clone_follows_what_it_can_and_says_what_it_lacks(repo, tmp_path):
    moved, unsure = (repo.anchor(name)["id"] for name in ("settle", "notify"))
    repo.commit({"ledger.py": None, "books.py": EDITED, "a.py": NOTIFY.replace("notify", "tell")})
    git("clone", "--quiet", "--depth=1", repo.root.as_uri(), str(tmp_path / "shallow"))
    shallow = Repo(tmp_path / "shallow")
    shallow.git("remote", "set-url", "origin", "git@example.com:acme/shop.git")
    assert shallow.where(moved) == ("changed", "books.py", "settle")
    assert "--unshallow" in shallow.recall(unsure)["notices"][0]
    shallow.git("fetch", "--quiet", "--unshallow", repo.root.as_uri())
    assert shallow.where(unsure) == ("current", "a.py", "tell")


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_code_in_a_file_that_is_not_utf_8_is_unreadable_and_not_gone(repo, change, encoding):
    memory = repo.learn("Rounds to even", "settle", "ledger.py")
    id = repo.anchor("settle")["id"]
    change({"ledger.py": f"# café\n{SETTLE}".encode(encoding)})
    assert repo.where(id) == repo.where("settle") == ("unreadable", "ledger.py", "settle")
    assert [each["state"] for each in repo.recall(".")["knowledge"]] == ["unreadable"] * 2
    assert re.search("ledger.py, which is skipped: .*not UTF-8", repo.recall(id)["notices"][0])
    with pytest.raises(UserError, match="not UTF-8"):
        repo.anchor(id, attach=[memory.id])
    change({"ledger.py": f"# café\n{SETTLE}"})
    assert repo.where(id) == ("current", "ledger.py", "settle")


def test_code_that_moved_to_a_file_that_is_not_utf_8_is_not_gone(repo, change):
    settle, notify = (repo.anchor(name)["id"] for name in ("settle", "notify"))
    change({"ledger.py": "", "books.py": f"# café\n{SETTLE}".encode("latin-1")})
    assert repo.where(settle)[0] == "unreadable"
    assert "It may be in books.py" in repo.recall(settle)["notices"][0]
    assert repo.where(notify)[0] == "gone"


def test_gone_code_cannot_be_given_more_knowledge(repo):
    memory = repo.learn("Rounds to even")
    id = repo.anchor("settle")["id"]
    repo.write({"ledger.py": NOTIFY})
    with pytest.raises(UserError, match="is gone"):
        repo.anchor(id, attach=[memory.id])
