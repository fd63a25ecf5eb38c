"""`Codegraph`: asks one checkout's index for callers, callees, impact and affected tests."""

import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

from agent_memory.code.codegraph import definitions
from agent_memory.code.codegraph.definitions import Json
from agent_memory.code.codegraph.program import Program, find_program
from agent_memory.code.codegraph.results import (
    AffectedTests,
    Impact,
    Neighbours,
    Node,
    Problem,
    Target,
    UnavailableError,
)
from agent_memory.code.codegraph.status import index_problem
from agent_memory.core.config import CodeConfig

MAX_TARGETS = 20  # each takes a process
_MAX_PROCESSES = 4


class Codegraph:
    """One checkout's index, for the length of one request: its state is read once.

    A question that cannot be answered raises `UnavailableError`. A stale index does answer, with
    `stale` set, unless it finds nothing: what was asked for may be just what it lacks.
    """

    def __init__(self, config: CodeConfig, checkout: str | os.PathLike[str]) -> None:
        self._config = config
        self._checkout = os.path.realpath(checkout)

    @cached_property
    def problem(self) -> Problem | None:
        """What is wrong with the index, or None if it is this checkout's, complete and current."""
        try:
            with self._parsing_reply():
                status = json.loads(self._program.run("status", "--json", self._checkout))
                return index_problem(status, self._checkout)
        except UnavailableError as error:
            return error.problem

    def callers(self, target: Target, limit: int = 20) -> Neighbours:
        return self._neighbours("callers", target, limit)

    def callees(self, target: Target, limit: int = 20) -> Neighbours:
        return self._neighbours("callees", target, limit)

    def impact(self, targets: Sequence[Target], depth: int = 2) -> Impact:
        """Return what depends on these symbols, up to `depth` links away."""
        self._require_index()
        targets = [*dict.fromkeys(targets)]
        asked = targets[:MAX_TARGETS]

        def entry_for(target: Target) -> Json | None:
            entries = self._entries("impact", target, f"--file={target.path}", f"--depth={depth}")
            return definitions.entry_for(target, entries)

        with self._parsing_reply(), ThreadPoolExecutor(_MAX_PROCESSES) as pool:
            entries = dict(zip(asked, pool.map(entry_for, asked), strict=True))
            known = [entry for entry in entries.values() if entry]
            changed = {root for entry in known for root in definitions.roots(entry)}
            reached = [
                each for entry in known for each in definitions.dependents(entry, self._checkout)
            ]
        unknown = [target for target, entry in entries.items() if not entry]
        if unknown and not known:
            raise self._not_indexed([f"{target.name} in {target.path}" for target in unknown])
        reached.sort(key=lambda each: (each.distance, each.node.path, each.node.line))
        nodes = [node for _, node in reached if replace(node, is_guess=False) not in changed]
        stale = self._staleness(nodes)
        return Impact(
            nodes=definitions.deduplicate(nodes),
            not_indexed=unknown,
            not_asked=targets[MAX_TARGETS:],
            stale=stale,
        )

    def affected_tests(self, paths: Sequence[str]) -> AffectedTests:
        """Return the test files that import these files, directly or not."""
        self._require_index()
        if not paths:
            return AffectedTests(paths=[], not_indexed=[], stale=self.problem)
        with self._parsing_reply():
            # For a file that it has never seen, `affected` says that no test is affected.
            indexed = {file["path"] for file in json.loads(self._query("files"))}
            known = [path for path in paths if path in indexed]
            if not known:
                raise self._not_indexed(paths)
            reply = json.loads(self._query("affected", "--stdin", stdin="\n".join(known)))
            tests = reply["affectedTests"]
        not_indexed = [path for path in paths if path not in indexed]
        return AffectedTests(paths=tests, not_indexed=not_indexed, stale=self._staleness(tests))

    def _neighbours(self, direction: str, target: Target, limit: int) -> Neighbours:
        self._require_index()
        with self._parsing_reply():
            entries = self._entries(direction, target, f"--limit={limit}")
            entry = definitions.entry_for(target, entries)
            if not entry:
                raise self._not_indexed([f"{target.name} in {target.path}"])
            nodes = [*definitions.neighbours(entry, direction, self._checkout)]
            left_out = entry["total"] - len(nodes)
            if direction == "callers":
                misattributed = definitions.misattributed_callers(entry, entries, self._checkout)
                nodes = definitions.deduplicate([*nodes, *misattributed])
        nodes.sort(key=lambda node: (node.is_guess, node.path, node.line))
        return Neighbours(
            nodes=nodes[:limit], total=len(nodes) + left_out, stale=self._staleness(nodes)
        )

    def _entries(self, command: str, target: Target, *options: str) -> list[Json]:
        name = definitions.short_name(target)
        # codegraph takes `--color` for an option even after `--`.
        if name.startswith("-") or not name or "\0" in name + target.path:
            return []
        printed = self._query(command, *options, "--", name)
        # An unknown name gets a sentence, not JSON, and status 0.
        if f'Symbol "{name}" not found' in printed.partition("\n")[0]:
            return []
        return list(json.loads(printed)["definitions"])

    def _query(self, command: str, *arguments: str, stdin: str = "") -> str:
        path = f"--path={self._checkout}"
        return self._program.run(command, "--json", path, *arguments, stdin=stdin)

    @cached_property
    def _program(self) -> Program:
        return find_program(self._config)

    @contextmanager
    def _parsing_reply(self) -> Iterator[None]:
        """Report a reply of an unexpected shape as a failure of the program."""
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError):
            raise self._program.failure("did not answer as codegraph 1.6 does") from None

    def _require_index(self) -> None:
        if self.problem and self.problem.reason != "stale_index":
            raise UnavailableError(self.problem)

    def _staleness(self, found: Sequence[Node | str]) -> Problem | None:
        """Return why an answer may be incomplete. Raises if a stale index found nothing."""
        if self.problem and not found:
            raise UnavailableError(self.problem)
        return self.problem

    def _not_indexed(self, names: Sequence[str]) -> UnavailableError:
        detail = f"codegraph's index does not have {', '.join(names[:5])}"
        if stale := self.problem:
            return UnavailableError(replace(stale, detail=f"{stale.detail}, and lacks {names[0]}"))
        fix = "`codegraph files` lists what it reads; search the text for anything else."
        return UnavailableError(Problem("not_indexed", detail, fix))
