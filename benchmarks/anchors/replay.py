"""Anchors definitions at one release, and looks them up by id at the next."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple
from unittest import mock

from agent_memory.app.stores import open_store
from agent_memory.code.model import Match, Symbol
from agent_memory.code.service import Anchors
from agent_memory.core.config import Config
from agent_memory.core.errors import UserError
from agent_memory.store.privacy import OWNER
from benchmarks.anchors.cases import Case
from benchmarks.anchors.definitions import Place
from benchmarks.anchors.project import Release
from benchmarks.anchors.releases import output_of
from benchmarks.product import Product

Verdict = Literal["right", "wrong", "ambiguous", "gone", "not anchored"]


class Outcome(NamedTuple):
    """Where one case's anchor led."""

    case: Case
    verdict: Verdict
    found: list[str]  # the match, or the candidates
    is_kept_by_plain_key: bool  # whether its path, name and parameters are unchanged


def replay(cases: list[Case], old: Release, new: Release, scratch: Path) -> list[Outcome]:
    """Score the cases in a repository with one commit per release, and no history between."""
    product = Product(scratch)
    checkout = product.home / "checkout"
    checkout.mkdir()
    with mock.patch.dict(os.environ, product.env | {"PATH": os.environ["PATH"]}, clear=True):
        output_of("git", "init", cwd=checkout)
        with _commit_release(old, checkout, product) as anchors:
            ids = [_anchor(anchors, case.before, old) for case in cases]
        with _commit_release(new, checkout, product) as anchors:
            matches = [anchors.locate(id).match if id else None for id in ids]
    return [_outcome(case, match, old, new) for case, match in zip(cases, matches, strict=True)]


@contextmanager
def _commit_release(release: Release, checkout: Path, product: Product) -> Iterator[Anchors]:
    """Replace the checkout's files with a release, commit them, and open its anchors."""
    git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
    output_of(*git, "rm", "-r", "--ignore-unmatch", ".", cwd=checkout)
    for path in release.paths:
        (checkout / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(release.root / path, checkout / path)
    output_of(*git, "add", ".", cwd=checkout)
    output_of(*git, "commit", "--message", "Release", cwd=checkout)
    with (
        open_store(product.store, Config(), OWNER) as store,
        Anchors(store, store.caller(str(checkout), None, None)) as anchors,
    ):
        yield anchors


def _anchor(anchors: Anchors, place: Place, release: Release) -> str | None:
    """Anchor a definition and return the id, or None if that fails or picks other code."""
    line = release.definitions[place].lines[-1].start  # of overloads, the one with a body
    with suppress(UserError):
        located = anchors.anchor(f"{place.path}:{line}")
        if _is_at(located.symbol, place, release):
            return located.anchor.id
    return None


def _outcome(case: Case, match: Match | None, old: Release, new: Release) -> Outcome:
    same = new.definitions.get(case.before)
    is_kept = bool(same and same.parameters == old.definitions[case.before].parameters)
    verdict: Verdict
    if match is None:
        verdict = "not anchored"
        found = []
    elif match.symbol:
        is_right = case.after and _is_at(match.symbol, case.after, new)
        verdict = "right" if is_right else "wrong"
        found = [match.symbol]
    else:
        verdict = "ambiguous" if match.candidates else "gone"
        found = list(match.candidates)
    return Outcome(
        case, verdict, found=[each.label for each in found], is_kept_by_plain_key=is_kept
    )


def _is_at(symbol: Symbol, place: Place, release: Release) -> bool:
    is_within = any(symbol.line in lines for lines in release.definitions[place].lines)
    return is_within and (symbol.path, symbol.short_name) == (place.path, place.short_name)
