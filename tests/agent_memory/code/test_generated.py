"""Seeded refactors of generated code, in which the generator knows what became of each function."""

import random
from collections import Counter
from dataclasses import dataclass, replace

import pytest

from tests.agent_memory.code.repos import Repo

WORDS = "account batch cart debit entry fee gift hold item job key line memo note order price rate"
FUNCTIONS = 30
COMMITS = 4  # the last is left uncommitted
REFACTORS_PER_COMMIT = 6
# For each language, templates for a file's start, a function, a method and a statement.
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
    """A generated function, or a method if it has an owner."""

    file: str
    owner: str | None
    name: str
    parameters: tuple[str, ...]
    statements: tuple[tuple[str, ...], ...]


class Project:
    """Random functions in one language. Each keeps its number through every refactor."""

    def __init__(self, suffix, seed):
        self.suffix = suffix
        self.random = random.Random(seed)
        self.names = set()
        self.files = [self.name() for _ in range(5)]
        self.functions = {number: self.function() for number in range(FUNCTIONS)}
        self.written = {}

    def word(self):
        return "_".join(self.random.sample(WORDS.split(), 2))

    def name(self):
        """Return a name that has not been used yet."""
        while True:
            name = f"do_{self.word()}"
            if name not in self.names:
                self.names.add(name)
                return name

    def statement(self):
        return tuple(self.word() for _ in range(4))

    def function(self):
        statements = tuple(self.statement() for _ in range(self.random.randint(2, 8)))
        parameters = self.word(), self.word()
        return Function(
            file=self.random.choice(self.files),
            owner=None,
            name=self.name(),
            parameters=parameters,
            statements=statements,
        )

    def refactor(self):
        """Apply one random refactor to one random function."""
        number = self.random.choice(list(self.functions))
        old = self.functions[number]
        new_number = max(self.functions) + FUNCTIONS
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
                self.functions[new_number] = replace(self.function(), file=old.file)
            case "namesake":
                del self.functions[number]
                self.functions[new_number] = replace(
                    self.function(), file=self.name(), name=old.name
                )
            case "copy":
                self.functions[new_number] = replace(old, name=self.name())
            case "rename file":
                name = self.name()
                self.files = [name if each == old.file else each for each in self.files]
                for each, function in self.functions.items():
                    if function.file == old.file:
                        self.functions[each] = replace(function, file=name)

    def save(self, repo):
        """Write the files, and return each function's path and name by its number."""
        start, plain, method, statement = SYNTAX[self.suffix]
        texts, places = {}, {}
        for number, each in self.functions.items():
            path = f"{each.file}.{self.suffix}"
            text = texts.setdefault(path, start)
            fields = vars(each) | {
                "parameters": ", ".join(each.parameters),
                "typed": ", int ".join(each.parameters),
                "body": "\n".join(statement.format(*words) for words in each.statements),
            }
            texts[path] = text + (method if each.owner else plain).format(**fields) + "\n"
            places[number] = path, each.name
        repo.write(dict.fromkeys(self.written) | texts)
        self.written = texts
        return places


@pytest.mark.parametrize(("seed", "suffix"), list(enumerate(SYNTAX)))
def test_anchors_follow_generated_refactors_and_are_never_wrong(tmp_path, seed, suffix):
    repo = Repo(tmp_path / "shop")
    project = Project(suffix, seed)
    verdicts = Counter()
    places = project.save(repo)
    with repo.commit().anchors() as anchors:
        prepared = {n: anchors.prepare([":".join(place)])[0] for n, place in places.items()}
        anchors.attach(list(prepared.values()), [])
    for commit_number in range(COMMITS):
        for _ in range(REFACTORS_PER_COMMIT):
            project.refactor()
        places = project.save(repo)
        if commit_number < COMMITS - 1:
            repo.commit()
    with repo.anchors() as anchors:
        for number, located in prepared.items():
            found = anchors.locate(located.anchor.id).match.symbol
            is_right = (found and (found.path, found.short_name)) == places.get(number)
            verdicts["right" if is_right else "wrong" if found else "unsure"] += 1
    assert not verdicts["wrong"]
    assert verdicts["right"] >= 0.95 * FUNCTIONS
