"""Seeded refactors of generated code, in which the generator knows what became of each function."""

import random
from collections import Counter
from dataclasses import dataclass, replace

import pytest

from tests.agent_memory.code.repos import Repo

WORDS = "account batch cart debit entry fee gift hold item job key line memo note order price rate"
FUNCTIONS, ROUNDS, REFACTORS_PER_ROUND = 30, 4, 6
# A file's start, a function, a method and a statement.
SYNTAX = {
    "py": (
        "",
        "def {name}({parameters}):\n{body}",
        "class {owner}:\n def {name}(self, {parameters}):\n{body}",
        "  {} = {}({}, {})",
    ),
    "ts": (
        "",
        "function {name}({parameters}) {{\n{body}\n}}",
        "class {owner} {{ {name}({parameters}) {{\n{body}\n}} }}",
        "  const {} = {}({}, {});",
    ),
    "js": (
        "",
        "const {name} = ({parameters}) => {{\n{body}\n}};",
        "{owner}.prototype.{name} = function ({parameters}) {{\n{body}\n}};",
        "  let {} = {}({}, {});",
    ),
    "go": (
        "package shop\n",
        "func {name}({parameters} int) {{\n{body}\n}}",
        "func (o *{owner}) {name}({parameters} int) {{\n{body}\n}}",
        "  {} := {}({}, {})",
    ),
    "rs": (
        "",
        "fn {name}(({parameters}): Args) {{\n{body}\n}}",
        "impl {owner} {{ fn {name}(({parameters}): Args) {{\n{body}\n}} }}",
        "  let {} = {}({}, {});",
    ),
    "java": (
        "",
        "class Main {{ void {name}(int {typed}) {{\n{body}\n}} }}",
        "class {owner} {{ void {name}(int {typed}) {{\n{body}\n}} }}",
        "  var {} = {}({}, {});",
    ),
}


@dataclass(frozen=True)
class Function:
    file: str
    owner: str | None
    name: str
    parameters: tuple[str, ...]
    statements: tuple[tuple[str, ...], ...]


class Project:
    def __init__(self, suffix, seed):
        self.suffix, self.random, self.names = suffix, random.Random(seed), set()
        self.files = [self.name() for _ in range(5)]
        self.functions = {number: self.function() for number in range(FUNCTIONS)}
        self.written = {}

    def word(self):
        return "_".join(self.random.sample(WORDS.split(), 2))

    def name(self):
        while (name := f"do_{self.word()}") in self.names:
            pass
        self.names.add(name)
        return name

    def statement(self):
        return tuple(self.word() for _ in range(4))

    def function(self):
        statements = tuple(self.statement() for _ in range(self.random.randint(2, 8)))
        parameters = self.word(), self.word()
        return Function(self.random.choice(self.files), None, self.name(), parameters, statements)

    def refactor(self):
        number = self.random.choice(list(self.functions))
        old, spare = self.functions[number], max(self.functions) + FUNCTIONS
        edits = [
            {"name": self.name()},
            {"file": self.random.choice(self.files)},
            {"owner": self.name().title()},
            {"parameters": (*old.parameters, self.word())},
            {"statements": (*old.statements, self.statement())},
        ]
        match self.random.choice(["edit"] * 6 + ["replace", "namesake", "copy", "rename file"]):
            case "edit":
                first, second = self.random.sample(edits, 2)
                self.functions[number] = replace(old, **first | second)
            case "replace":
                del self.functions[number]
                self.functions[spare] = replace(self.function(), file=old.file)
            case "namesake":
                del self.functions[number]
                self.functions[spare] = replace(self.function(), file=self.name(), name=old.name)
            case "copy":
                self.functions[spare] = replace(old, name=self.name())
            case "rename file":
                name = self.name()
                self.files = [name if each == old.file else each for each in self.files]
                for each, function in self.functions.items():
                    if function.file == old.file:
                        self.functions[each] = replace(function, file=name)

    def save(self, repo):
        """Returns where each function is."""
        start, plain, method, statement = SYNTAX[self.suffix]
        texts, places = {}, {}
        for number, each in self.functions.items():
            text = texts.setdefault(path := f"{each.file}.{self.suffix}", start)
            facts = vars(each) | {
                "parameters": ", ".join(each.parameters),
                "typed": ", int ".join(each.parameters),
                "body": "\n".join(statement.format(*words) for words in each.statements),
            }
            texts[path] = text + (method if each.owner else plain).format(**facts) + "\n"
            places[number] = path, each.name
        repo.write(dict.fromkeys(self.written) | texts)
        self.written = texts
        return places


@pytest.mark.parametrize(("seed", "suffix"), list(enumerate(SYNTAX)))
def test_anchors_follow_generated_refactors_and_are_never_wrong(tmp_path, seed, suffix):
    repo, project, verdicts = Repo(tmp_path / "shop"), Project(suffix, seed), Counter()
    places = project.save(repo)
    with repo.commit().anchors() as anchors:
        prepared = {n: anchors.prepare([":".join(place)])[0] for n, place in places.items()}
        anchors.attach(list(prepared.values()), [])
    for round in range(ROUNDS):
        for _ in range(REFACTORS_PER_ROUND):
            project.refactor()
        places = project.save(repo)
        if round < ROUNDS - 1:
            repo.commit()
    with repo.anchors() as anchors:
        for number, located in prepared.items():
            found = anchors.locate(located.anchor.id).match.symbol
            is_right = (found and (found.path, found.short_name)) == places.get(number)
            verdicts["right" if is_right else "wrong" if found else "unsure"] += 1
    assert not verdicts["wrong"]
    assert verdicts["right"] >= 0.95 * FUNCTIONS
