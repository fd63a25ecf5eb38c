"""Reports the share of anchors that still lead to the right symbol, a release later."""

import random
from collections.abc import Iterator
from itertools import pairwise

from benchmarks.anchors.cases import cases_between
from benchmarks.anchors.project import Project, projects
from benchmarks.anchors.replay import Outcome, replay
from benchmarks.bench import Bench
from benchmarks.figures import Figure, Result

REFACTORS = ("moved", "renamed", "signature")
EDITS_PER_STEP = 50  # they are many, and easy


def run(bench: Bench) -> Result:
    """Replay every project, and return the figures."""
    development: list[Outcome] = []
    held_out: list[Outcome] = []
    chosen = [each for each in projects() if not (bench.misses and each.held_out)]
    for project in chosen:
        (held_out if project.held_out else development).extend(_outcomes(project, bench))
    everything = development + held_out
    figures = [*_totals("All", everything)]
    if held_out:
        figures += [*_totals("Development", development), *_totals("Held out", held_out)]
    for kind in (*REFACTORS, "edited"):
        figures += _by_kind(kind, everything)
    figures += _removed_and_unclear(everything)
    refactors = _of_kinds(everything, *REFACTORS)
    labelled = sum(each.case.is_labelled for each in refactors)
    names = ", ".join(
        f"{each.package} (held out)" if each.held_out else each.package for each in chosen
    )
    return Result(figures, f"{names}. Of {len(refactors)} refactors, {labelled} are model-labelled")


def _outcomes(project: Project, bench: Bench) -> Iterator[Outcome]:
    releases = {version: project.release(version, bench.work) for version in project.releases}
    for (_, old), (version, new) in pairwise(releases.items()):
        cases = [*cases_between(old.definitions, new.definitions, project.labels[version])]
        edits = [case for case in cases if case.kind == "edited"]
        cases = [case for case in cases if case.kind != "edited"]
        cases += random.Random(bench.seed).sample(edits, min(len(edits), EDITS_PER_STEP))
        with bench.scratch() as scratch:
            outcomes = replay(cases, old, new, scratch)
        if bench.misses:
            _list_misses(f"{project.package} {version}", outcomes)
        yield from outcomes


def _list_misses(step: str, outcomes: list[Outcome]) -> None:
    for case, verdict, found, _ in outcomes:
        if case.kind != "unclear" and verdict != ("right" if case.after else "gone"):
            expected = f"{case.kind}: {case.before}"
            if case.after:
                expected += f" -> {case.after}"
            print(f"{step}  {verdict:9}  {expected}", *found[:3], sep="\n    found ")


def _totals(group: str, outcomes: list[Outcome]) -> Iterator[Figure]:
    refactors = _of_kinds(outcomes, *REFACTORS)
    judged = _of_kinds(outcomes, *REFACTORS, "removed")
    name = f"{group}, {len(refactors)} refactors"
    yield Figure(f"{name}: right", _share(refactors, "right"), "%", at_least=95)
    yield Figure(f"{name}: wrong", _share(refactors, "wrong"), "%", at_most=1)
    yield Figure(f"{name}: right by the plain key", _plain_key_share(refactors), "%")
    name += f" and {len(judged) - len(refactors)} removals"
    yield Figure(f"{name}: wrong", _share(judged, "wrong"), "%", at_most=1)


def _by_kind(kind: str, outcomes: list[Outcome]) -> Iterator[Figure]:
    outcomes = _of_kinds(outcomes, kind)
    name = f"{kind.capitalize()}, {len(outcomes)}"
    for verdict in ("right", "wrong", "ambiguous", "gone", "not anchored"):
        share = _share(outcomes, verdict)
        if share or verdict in ("right", "wrong"):
            yield Figure(f"{name}: {verdict}", share, "%")
    if kind == "edited":
        yield Figure(f"{name}: right by the plain key", _plain_key_share(outcomes), "%")


def _removed_and_unclear(outcomes: list[Outcome]) -> Iterator[Figure]:
    removed = _of_kinds(outcomes, "removed")
    for verdict in ("gone", "ambiguous", "wrong"):
        yield Figure(f"Removed, {len(removed)}: {verdict}", _share(removed, verdict), "%")
    yield Figure("Unclear, and so not scored", len(_of_kinds(outcomes, "unclear")))


def _of_kinds(outcomes: list[Outcome], *kinds: str) -> list[Outcome]:
    return [each for each in outcomes if each.case.kind in kinds]


def _share(outcomes: list[Outcome], verdict: str) -> float:
    return 100 * sum(each.verdict == verdict for each in outcomes) / len(outcomes)


def _plain_key_share(outcomes: list[Outcome]) -> float:
    """Return the percentage that a key of path, name and parameters would have got right."""
    kept = (each.is_kept_by_plain_key and each.case.after == each.case.before for each in outcomes)
    return 100 * sum(kept) / len(outcomes)
