"""What `setup` and `uninstall` say and ask about the switch of memory."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

from agent_memory.app.stores import open_store
from agent_memory.cli import options
from agent_memory.cli.options import caller, settings
from agent_memory.cli.terminal import agrees, short_path, show, styled
from agent_memory.core.failures import EXPECTED_ERRORS, error_message
from agent_memory.core.home import Home
from agent_memory.core.text import counted
from agent_memory.core.times import local_time
from agent_memory.memory.export_files import write_files
from agent_memory.memory.service import Memories
from agent_memory.setup.memory_switch import SwitchingBack, learned_since
from agent_memory.setup.plan import Job, Plan


def switch_lines(job: Job, plan: Plan) -> list[str]:
    to = "back to its own memory" if isinstance(job, SwitchingBack) else "to the shared memory"
    lines = [f"switch  {to}"] * plan.is_switch
    lines += [f"import  {files}" for files in _by_folder(plan.imports)]
    for remark, files in plan.remarks.items():
        lines += [f"note    {each}  {styled(remark, dim=True)}" for each in _by_folder(files)]
    return lines + [f"note    {caveat}" for caveat in plan.caveats]


def _by_folder(files: Sequence[Path]) -> list[str]:
    folders: dict[Path, list[Path]] = {}
    for file in dict.fromkeys(files):
        folders.setdefault(file.parent, []).append(file)
    return [
        f"{counted(len(own), 'file')} in {short_path(folder)}" if own[1:] else short_path(own[0])
        for folder, own in folders.items()
    ]


def offer_learned(jobs: Sequence[Job], yes: bool, plan: bool = False) -> list[str]:
    """Returns what went wrong."""
    try:
        if times := [job.since for job in jobs if isinstance(job, SwitchingBack)]:
            _offer(min(times), yes, plan)
    except EXPECTED_ERRORS as error:
        return [
            f"{error_message(error, Home())} (`memory export` writes what was learned as files.)"
        ]
    return []


def _offer(since: int, yes: bool, plan: bool) -> None:
    """Never into an agent's own memory, which it would load whole, whoever wrote it."""
    with open_store(*settings(), options.audience()) as store:
        memories = Memories(store, caller(store))
        if not (learned := learned_since(memories, since)):
            return
        name = f"learned-by-agents-{local_time(store.clock(), '%Y-%m-%d')}"
        folders = (Path.home() / (name + f"-{n}" * (n > 1)) for n in count(1))
        folder = next(each for each in folders if not each.exists())
        what = f"what was learned since the switch ({counted(len(learned), 'file')})"
        if plan:
            show(f"Offer to write {what} to {short_path(folder)}.")
        elif yes or agrees(f"Write {what} to {short_path(folder)}?"):
            write_files(memories, learned, folder)
            show(f"Wrote {what} to {short_path(folder)}.")
