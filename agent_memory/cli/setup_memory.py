"""What `setup` and `uninstall` print and ask about switching an agent's memory."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

from agent_memory.app.stores import open_store
from agent_memory.cli import options
from agent_memory.cli.options import caller, load_settings
from agent_memory.cli.terminal import ask_yes_no, short_path, show, style_line
from agent_memory.core.failures import EXPECTED_ERRORS, error_message
from agent_memory.core.home import Home
from agent_memory.core.text import format_count
from agent_memory.core.times import local_time
from agent_memory.memory.export_files import write_files
from agent_memory.memory.service import Memories
from agent_memory.setup.job import Job, Plan
from agent_memory.setup.memory_switch import SwitchBackJob, learned_since


def switch_lines(job: Job, plan: Plan) -> list[str]:
    """Return the lines of a plan that concern the memory switch."""
    to = "back to its own memory" if isinstance(job, SwitchBackJob) else "to the shared memory"
    lines = [f"switch  {to}"] if plan.is_switch else []
    lines += [f"import  {files}" for files in _summarize_by_folder(plan.imports)]
    for remark, files in plan.remarks.items():
        lines += [
            f"note    {each}  {style_line(remark, dim=True)}"
            for each in _summarize_by_folder(files)
        ]
    return lines + [f"note    {caveat}" for caveat in plan.caveats]


def _summarize_by_folder(files: Sequence[Path]) -> list[str]:
    """Return a line for each folder: its one file, or how many it has."""
    folders: dict[Path, list[Path]] = {}
    for file in dict.fromkeys(files):
        folders.setdefault(file.parent, []).append(file)
    return [
        f"{format_count(len(inside), 'file')} in {short_path(folder)}"
        if len(inside) > 1
        else short_path(inside[0])
        for folder, inside in folders.items()
    ]


def offer_learned_memories(jobs: Sequence[Job], yes: bool, plan: bool = False) -> list[str]:
    """Offer to export what was learned since any switch being undone. Return any problems."""
    times = [job.since for job in jobs if isinstance(job, SwitchBackJob)]
    if not times:
        return []
    try:
        _offer(min(times), yes, plan)
    except EXPECTED_ERRORS as error:
        return [
            f"{error_message(error, Home())} (`memory export` writes what was learned as files.)"
        ]
    return []


def _offer(since: int, yes: bool, plan: bool) -> None:
    """Offer to write the memories learned since a time to a new folder in the home folder.

    They never go into an agent's built-in memory, since it would load all of them, whoever wrote
    them.
    """
    with open_store(*load_settings(), options.audience()) as store:
        memories = Memories(store, caller(store))
        learned = learned_since(memories, since)
        if not learned:
            return
        name = f"learned-by-agents-{local_time(store.clock(), '%Y-%m-%d')}"
        folders = (Path.home() / (f"{name}-{n}" if n > 1 else name) for n in count(1))
        folder = next(each for each in folders if not each.exists())
        what = f"what was learned since the switch ({format_count(len(learned), 'file')})"
        if plan:
            show(f"Offer to write {what} to {short_path(folder)}.")
        elif yes or ask_yes_no(f"Write {what} to {short_path(folder)}?"):
            write_files(memories, learned, folder)
            show(f"Wrote {what} to {short_path(folder)}.")
