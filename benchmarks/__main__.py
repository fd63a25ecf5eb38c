"""Measure agent-memory against its targets, and update the figures in the docs."""

import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import (
    blame,
    code,
    crashes,
    devin,
    embedding,
    failure_hook,
    forget,
    headlines,
    hook,
    idle,
    ingest,
    live,
    mcp_servers,
    ranking,
    redaction,
    remote,
    report,
    restore,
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
from benchmarks.real import blame as real_blame
from benchmarks.real import section as real
from benchmarks.real import speed as real_speed
from benchmarks.real import tool_use
from benchmarks.team import section as team

SECTIONS = {
    "history": history.run,
    "ingest": ingest.run,
    "redaction": redaction.run,
    "search": search.run,
    "mcp-start": mcp_servers.run_start,
    "mcp-memory": mcp_servers.run_memory,
    "embedding": embedding.run,
    "live": live.run,
    "idle": idle.run,
    "hook": hook.run,
    "failure-hook": failure_hook.run,
    "work": work.run,
    "crashes": crashes.run,
    "scale": scale.run,
    "forget": forget.run,
    "devin": devin.run,
    "ranking": ranking.run,
    "restore": restore.run,
    "viewer": viewer.run,
    "remote": remote.run,
    "code": code.run,
    "blame": blame.run,
    "anchors": anchors.run,
    "team": team.run,
    "team-ranking": team.run_ranking,
}
# These need `--real-history`.
REAL_SECTIONS = {
    "real-ranking": real.run_ranking,
    "real-search": real_speed.run_search,
    "real-embedding": real_speed.run_embedding,
    "real-blame": real_blame.run,
    "real-tools": tool_use.run,
}
SECTIONS |= REAL_SECTIONS


def main() -> int:
    """Run the chosen sections, and return the exit status.

    The status is 1 only if something could not be measured. A missed target is a result.
    """
    options = _parse_options()
    with TemporaryDirectory(prefix="agent-memory-bench-") as temporary:
        bench = Bench(
            work=options.work or Path(temporary).resolve(),
            megabytes=options.megabytes,
            seed=options.seed,
            given_history=options.history,
            peer=options.peer,
            datasets=options.dataset,
            real_history=options.real_history,
            earlier=options.earlier,
            kills=options.kills,
            misses=options.misses,
            turns=options.turns,
        )
        bench.work.mkdir(parents=True, exist_ok=True)
        possible = [name for name in SECTIONS if bench.real_history or name not in REAL_SECTIONS]
        measured = [
            _run_section(name, bench, options.no_write) for name in options.sections or possible
        ]
    if not options.no_write:
        headlines.README.write_text(headlines.updated_readme(), "utf-8")
    return int(not all(measured))


def _run_section(name: str, bench: Bench, no_write: bool) -> bool:
    """Measure, print and record one section. Return whether it could be measured."""
    print(f"## {name}\n", flush=True)
    start = time.monotonic()
    try:
        entry = report.to_entry(SECTIONS[name](bench))
    except BenchmarkError as error:
        print(f"Not measured. {error}\n", file=sys.stderr)
        return False
    print(f"{report.table(entry)}\nTook {time.monotonic() - start:.0f} s.\n", flush=True)
    if not no_write:
        report.record(name, entry)
    return True


def _parse_options() -> Namespace:
    parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add(
        "sections",
        nargs="*",
        metavar="SECTION",
        help=f"Run these sections. The default is all of them: {', '.join(SECTIONS)}.",
    )
    add(
        "--history",
        type=_path,
        metavar="DIR",
        help="Use the history in this folder, which holds .claude or .codex. It is only read.",
    )
    add(
        "--megabytes",
        type=int,
        default=1000,
        metavar="N",
        help="Set the size of the generated history and Devin database. The default is 1000.",
    )
    add(
        "--seed",
        type=int,
        default=0,
        metavar="N",
        help="Seed the histories, the queries and the moments of the kills. The default is 0.",
    )
    add("--peer", type=_path, metavar="PATH", help="Measure this agentsview program as well.")
    add(
        "--dataset",
        type=_path,
        action="append",
        default=[],
        metavar="FILE",
        help="Add a set of questions for `ranking` and `team-ranking`. It may be repeated.",
    )
    add(
        "--real-history",
        type=_path,
        metavar="GIT_DIR",
        help="Run the `real-` sections on this clone of a project that publishes its sessions.",
    )
    add(
        "--earlier",
        type=_path,
        metavar="PATH",
        help="Compare `real-embedding` with this `agent-memory` command of an earlier build.",
    )
    add(
        "--kills",
        type=int,
        default=100,
        metavar="N",
        help="Set the number of kills in `crashes`. The default is 100.",
    )
    add(
        "--turns",
        type=int,
        default=1_000_000,
        metavar="N",
        help="Set the number of turns in `team`. The default is a million.",
    )
    add(
        "--misses",
        action="store_true",
        help="Make `anchors` run only the development projects, list misses and write nothing.",
    )
    add(
        "--work",
        type=_path,
        metavar="DIR",
        help="Keep the history, the model and the stores in this folder for the next run.",
    )
    add("--no-write", action="store_true", help="Print the figures without updating the docs.")
    options = parser.parse_intermixed_args()
    options.no_write |= options.misses  # the held-out projects are not run
    if unknown := [name for name in options.sections if name not in SECTIONS]:
        parser.error(f"no section {unknown[0]}; there are: {', '.join(SECTIONS)}")
    if options.history and not transcripts(options.history):
        parser.error(f"{options.history} has no transcripts in .claude/projects or .codex/sessions")
    for file in filter(None, [options.peer, options.earlier, *options.dataset]):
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
