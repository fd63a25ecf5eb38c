"""Measure agent-memory against its targets, and write the figures into docs/performance.md."""

import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import (
    code,
    crashes,
    devin,
    embedding,
    hook,
    idle,
    ingest,
    live,
    ranking,
    redaction,
    remote,
    report,
    scale,
    search,
    viewer,
    work,
)
from benchmarks.anchors import section as anchors
from benchmarks.bench import Bench
from benchmarks.history import section as history
from benchmarks.peer import check_isolation
from benchmarks.processes import BenchmarkError
from benchmarks.product import transcripts
from benchmarks.team import section as team

SECTIONS = {
    "history": history.run,
    "ingest": ingest.run,
    "redaction": redaction.run,
    "search": search.run,
    "embedding": embedding.run,
    "live": live.run,
    "idle": idle.run,
    "hook": hook.run,
    "work": work.run,
    "crashes": crashes.run,
    "scale": scale.run,
    "devin": devin.run,
    "ranking": ranking.run,
    "viewer": viewer.run,
    "remote": remote.run,
    "code": code.run,
    "anchors": anchors.run,
    "team": team.run,
    "team-ranking": team.run_ranking,
}


def main() -> int:
    """A missed target is a result. The status is 1 only if something could not be measured."""
    options = _options()
    with TemporaryDirectory(prefix="agent-memory-bench-") as temporary:
        bench = Bench(
            work=options.work or Path(temporary).resolve(),
            megabytes=options.megabytes,
            seed=options.seed,
            given_history=options.history,
            peer=options.peer,
            datasets=options.dataset,
            kills=options.kills,
            misses=options.misses,
            turns=options.turns,
        )
        bench.work.mkdir(parents=True, exist_ok=True)
        measured = [_run(name, bench, options.no_write) for name in options.sections or SECTIONS]
    return int(not all(measured))


def _run(name: str, bench: Bench, no_write: bool) -> bool:
    print(f"## {name}\n", flush=True)
    start = time.monotonic()
    try:
        entry = report.entry_of(SECTIONS[name](bench))
    except BenchmarkError as error:
        print(f"Not measured. {error}\n", file=sys.stderr)
        return False
    print(f"{report.table(entry)}\nTook {time.monotonic() - start:.0f} s.\n", flush=True)
    if not no_write:
        report.record(name, entry)
    return True


def _options() -> Namespace:
    parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)}; default: all")
    add("--history", type=_path, metavar="DIR", help="a folder with .claude or .codex; only read")
    add("--megabytes", type=int, default=1000, metavar="N", help="of what is generated (1000)")
    add("--seed", type=int, default=0, metavar="N", help="for histories, queries and kills (0)")
    add("--peer", type=_path, metavar="PATH", help="the agentsview program, to measure beside ours")
    add("--dataset", type=_path, action="append", default=[], metavar="FILE", help="of questions")
    add("--kills", type=int, default=100, metavar="N", help="for `crashes` (100)")
    add("--turns", type=int, default=1_000_000, metavar="N", help="for `team` (1000000)")
    add("--misses", action="store_true", help="for `anchors`: list development projects' misses")
    add("--work", type=_path, metavar="DIR", help="keep the history, model and stores here")
    add("--no-write", action="store_true", help="print the figures, and leave the docs alone")
    options = parser.parse_intermixed_args()
    options.no_write |= options.misses  # the held-out projects are not run
    if unknown := [name for name in options.sections if name not in SECTIONS]:
        parser.error(f"no section {unknown[0]}; there are: {', '.join(SECTIONS)}")
    if options.history and not transcripts(options.history):
        parser.error(f"{options.history} has no transcripts in .claude/projects or .codex/sessions")
    for file in filter(None, [options.peer, *options.dataset]):
        if not file.is_file():
            parser.error(f"there is no file {file}")
    if options.peer:
        try:
            check_isolation()
        except BenchmarkError as error:
            parser.error(str(error))
    return options


def _path(text: str) -> Path:
    return Path(text).expanduser().resolve()


if __name__ == "__main__":
    sys.exit(main())
