"""The anchor benchmark's own logic: how it labels cases, and how it scores them."""

import pytest

from benchmarks.anchors.cases import Case, cases_between
from benchmarks.anchors.definitions import Place, definitions_in
from benchmarks.anchors.project import Release, projects
from benchmarks.anchors.replay import replay
from benchmarks.processes import BenchmarkError

TILL = "class {}:\n    def total(self):\n        return sum(line.price for line in self.lines)\n"
FEE = "def fee(amount):\n    return max(30, amount * 29 // 1000)\n"
OLD = {
    "a.py": TILL.format("Till") + FEE + "def pay(card): ...\ndef void(): ...\ndef tax(): ...\n",
    "b.py": "def same(): ...\n",
}
NEW = {
    "a.py": TILL.format("Register") + "def pay(card, tip): ...\ndef tax():\n    return 0\n",
    "b.py": "def same(): ...\n" + FEE,
}
LABELS = {"a.py": {"Till": "Register", "void": "removed"}}


@pytest.fixture
def releases(tmp_path):
    """Two small releases, an old one and a new one."""

    def release(name, files):
        (root := tmp_path / name).mkdir()
        for path, text in files.items():
            (root / path).write_text(text)
        return Release(root, [*files], definitions_in(root, [*files], tmp_path))

    return release("old", OLD), release("new", NEW)


def test_every_changed_definition_is_a_case_and_members_follow_their_class(releases):
    cases = cases_between(*(each.definitions for each in releases), LABELS)
    assert [(case.before.name, case.kind, str(case.after)) for case in cases] == [
        ("Till", "renamed", "a.py:Register"),
        ("Till.total", "moved", "a.py:Register.total"),
        ("fee", "moved", "b.py:fee"),
        ("pay", "signature", "a.py:pay"),
        ("void", "removed", "None"),
        ("tax", "edited", "a.py:tax"),
    ]


@pytest.mark.parametrize(
    ("labels", "message"), [({}, "Till needs a label"), ({"a.py": {"Till": "Tll"}}, "is absent")]
)
def test_a_missing_or_mistyped_label_stops_the_run(releases, labels, message):
    with pytest.raises(BenchmarkError, match=message):
        list(cases_between(*(each.definitions for each in releases), labels))


def test_an_anchor_is_right_only_at_the_expected_symbol(releases, tmp_path):
    fee, tax = Place("a.py", "fee"), Place("a.py", "tax")
    cases = [
        Case("moved", fee, Place("b.py", "fee"), False),
        Case("renamed", fee, Place("b.py", "same"), True),
        Case("removed", fee, None, True),
        Case("removed", Place("a.py", "void"), None, True),
        Case("edited", tax, tax, False),
    ]
    outcomes = replay(cases, *releases, tmp_path / "scratch")
    assert [each.verdict for each in outcomes] == ["right", "wrong", "wrong", "gone", "right"]
    assert [each.is_kept_by_plain_key for each in outcomes] == [False] * 4 + [True]


def test_every_step_of_every_project_has_its_labels():
    assert [[*each.labels] for each in projects()] == [each.releases[1:] for each in projects()]
