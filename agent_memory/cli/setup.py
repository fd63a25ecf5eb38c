"""The `setup`, `update`, `uninstall` and `hook init` commands."""

import os
import shlex
from collections.abc import Sequence

import click

from agent_memory.app.person_only import require_person
from agent_memory.cli import options
from agent_memory.cli.ingest import capture
from agent_memory.cli.options import load_settings
from agent_memory.cli.setup_memory import offer_learned_memories, switch_lines
from agent_memory.cli.team import ask_and_verify_key, finish_joining
from agent_memory.cli.terminal import ask_yes_no, short_path, show, style_line, tell
from agent_memory.connect.agent import Agent
from agent_memory.connect.registry import AGENTS
from agent_memory.core.config import CodeConfig
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.core.text import format_count, one_line, printable
from agent_memory.service import control
from agent_memory.setup import actions, store_folder
from agent_memory.setup.commands import this_program
from agent_memory.setup.connections import Connections
from agent_memory.setup.job import Edit, Job
from agent_memory.setup.leftovers import Leftovers
from agent_memory.setup.parts import Parts, chosen_agents

runtimes = click.argument("runtimes", nargs=-1, type=click.Choice(AGENTS), metavar="[RUNTIME]...")
_plan_option = click.option(
    "--plan", is_flag=True, help="Show what would change, and change nothing."
)
_RUNTIMES_HELP = (
    f"A RUNTIME is one of: {', '.join(AGENTS)}. With none, the command applies to"
    " every agent found on this machine."
)


def installed_parts() -> Parts:
    """Return the builder of agents' parts, for this installation and this store."""
    home = Home()
    return Parts(home, this_program(home), Connections(home))


@click.command(epilog=_RUNTIMES_HELP)
@runtimes
@options.yes
@_plan_option
@click.option("--no-hooks", is_flag=True, help="Do not install hooks, which give the start note.")
@click.option("--no-mcp", is_flag=True, help="Do not register the MCP server.")
@click.option("--no-service", is_flag=True, help="Do not install the background service.")
@click.option("--plugin", is_flag=True, help="Install as a plugin in the agents that accept one.")
@click.option(
    "--project-dir",
    "projects",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    help="Put the hooks in this project's settings instead of your own. This may be repeated.",
)
@click.option(
    "--limit-capture", is_flag=True, help="Capture only the projects named by --project-dir."
)
@click.option(
    "--memory/--no-memory",
    default=None,
    help="Import each agent's built-in memory and turn it off, or switch back with --no-memory."
    " If you give neither, it asks, but with --yes it changes nothing about memory.",
)
@click.option(
    "--team", "--url", "team", metavar="URL", help="Also join the team server at this URL."
)
@options.api_key
@options.agent_id
def setup(
    runtimes: tuple[str, ...],
    yes: bool,
    plan: bool,
    no_hooks: bool,
    no_mcp: bool,
    no_service: bool,
    plugin: bool,
    projects: tuple[str, ...],
    limit_capture: bool,
    memory: bool | None,
    team: str | None,
    api_key: str | None,
    agent_id: str | None,
) -> None:
    """Connect your agents by installing hooks, the MCP server and the background service.

    It also adds our tools to each agent's allow list. It shows its plan and asks before changing
    anything. Each file is backed up, and `uninstall` undoes it all.
    """
    if limit_capture and not projects:
        raise click.UsageError("--limit-capture needs --project-dir.")
    if plugin and (no_hooks or no_mcp):
        raise click.UsageError("A plugin holds both the hooks and the MCP server.")
    if (api_key or agent_id) and not team:
        raise click.UsageError("--api-key and --agent-id go with --team URL.")
    home, config = load_settings()
    joined = ask_and_verify_key(home, team, api_key, agent_id) if team else None
    parts = installed_parts()
    wanted = actions.SetupOptions(
        hooks=not no_hooks, mcp=not no_mcp, plugin=plugin, projects=projects, memory=memory
    )
    jobs = [actions.setup_job(parts, agent, wanted) for agent in chosen_agents(runtimes)]
    if not (jobs or joined):
        raise UserError(f"No agent was found. To connect one anyway, name it: {', '.join(AGENTS)}.")
    has_changes = _show_plan(jobs)
    has_service = not no_service and _has_service_manager()
    other_steps = []
    if has_service:
        other_steps.append("Install the background service, if it is not running.")
    if limit_capture:
        other_steps.append("Limit capture to those projects.")
    if joined:
        other_steps.append(one_line(f"Join {joined.url} as {joined.member}."))
    show(*other_steps, "Import your agents' past sessions.", "")
    if plan:
        offer_learned_memories(jobs, yes, plan)
        _fail_on_problems([problem for job in jobs for problem in job.plan().problems])
        return
    if not yes and (has_changes or other_steps):
        _confirm("Go ahead?")
    has_new_projects = not set(projects).issubset(config.capture.only_projects)
    if has_new_projects and (
        limit_capture or (not yes and ask_yes_no("Capture only these projects, and no others?"))
    ):
        store_folder.limit_capture(home, projects)
    if joined:
        finish_joining(home, joined)
    problems = _execute(jobs)
    problems += offer_learned_memories(jobs, yes)
    problems += _start_import(home, has_service)
    _show_codegraph(config.code)
    if memory is None and not (no_hooks or no_mcp or projects or problems):
        switches = _offer_switch(parts, [job.agent for job in jobs], yes)
        jobs += switches
        problems += _execute(switches)
    _finish(jobs, problems, "Restart any running agent. `agent-memory doctor` tests it all.")


@click.command(epilog=_RUNTIMES_HELP)
@runtimes
@options.yes
@_plan_option
def update(runtimes: tuple[str, ...], yes: bool, plan: bool) -> None:
    """Refresh the existing connections after an upgrade or a move.

    It connects nothing new.
    """
    parts = installed_parts()
    jobs = [actions.update_job(parts, agent) for agent in chosen_agents(runtimes or [*AGENTS])]
    jobs = [job for job in jobs if job.adding]
    _show_plan(jobs)
    if not jobs:
        show("No agent is connected. `agent-memory setup` connects them.")
    if not plan:
        problems = _execute(jobs)
        if not runtimes and control.is_installed():
            problems += _install_service(parts.home)
        _finish(jobs, problems, "Up to date.")


@click.command(epilog=_RUNTIMES_HELP)
@runtimes
@options.yes
@_plan_option
@click.option(
    "--project-dir",
    "projects",
    multiple=True,
    type=click.Path(file_okay=False, resolve_path=True),
    help="Remove only the hooks in this project's settings. This may be repeated.",
)
@click.option("--delete-data", is_flag=True, help="Also delete the stored history permanently.")
def uninstall(
    runtimes: tuple[str, ...], yes: bool, plan: bool, projects: tuple[str, ...], delete_data: bool
) -> None:
    """Disconnect your agents, and remove the service if no agent is named.

    Your history is kept unless you add --delete-data. It ends by listing what is left.
    """
    is_all = not (runtimes or projects)
    if delete_data and not is_all:
        raise click.UsageError("--delete-data is for uninstalling everything.")
    if delete_data and not plan:
        require_person("delete the store")
    parts = installed_parts()
    jobs = [actions.uninstall_job(parts, a, projects) for a in chosen_agents(runtimes or [*AGENTS])]
    has_changes = _show_plan(jobs, only_changes=True)
    has_service = is_all and control.is_installed()
    other_steps = ["Stop and remove the service."] if has_service else []
    if delete_data:
        other_steps.append(
            printable(f"DELETE the history, config and model in {parts.home.folder}.")
        )
        if parts.home.spaces.exists():
            other_steps.append("DELETE all that members sent to this server.")
    if has_changes or other_steps:
        show(*other_steps)
    else:
        show("Nothing is connected.")
    if plan:
        offer_learned_memories(jobs, yes, plan)
        return
    if not yes and (has_changes or other_steps):
        _confirm("Go ahead?")
    leftovers = Leftovers(parts, (edit.path for job in jobs for edit in job.plan().edits))
    problems = _execute(jobs)
    if not (yes and delete_data):  # never copy, unasked, what is about to be deleted
        problems += offer_learned_memories(jobs, yes)
    try:
        if has_service:
            control.uninstall()
    except UserError as error:
        problems.append(str(error))
    _fail_on_problems(problems)
    if delete_data:
        store_folder.delete_data(parts.home)
    left = leftovers.of_everything(delete_data) if is_all else leftovers.of_some_agents()
    show("Done. These are left:", *(f"  {one_line(line)}" for line in left))


def init_project(runtime: str) -> None:
    """Install an agent's hooks in the current directory, for `hook init RUNTIME`."""
    if runtime not in AGENTS:
        raise click.UsageError(f"{runtime!r} is not one of {', '.join(AGENTS)}.")
    wanted = actions.SetupOptions(mcp=False, projects=[os.getcwd()])
    jobs = [actions.setup_job(installed_parts(), AGENTS[runtime], wanted)]
    _show_plan(jobs)
    _finish(jobs, _execute(jobs), "The hooks are in place.")


def _offer_switch(parts: Parts, agents: Sequence[Agent], yes: bool) -> list[Job]:
    """Offer to switch agents to the shared memory, and return the jobs if the user agrees."""
    wanted = actions.SetupOptions(hooks=False, mcp=False, memory=True)
    due = [agent for agent in agents if agent.has_memory and not parts.memory_part(agent)]
    if due and yes:
        show("`agent-memory setup --memory` makes the agents share one memory, in place of theirs.")
    if yes or not due:
        return []
    show("", "The agents can share one memory, in place of their own. `--no-memory` undoes it.")
    jobs = [actions.setup_job(parts, agent, wanted) for agent in due]
    _show_plan(jobs)
    return jobs if ask_yes_no("Switch to the shared memory?") else []


def _show_plan(jobs: Sequence[Job], only_changes: bool = False) -> bool:
    """Print each job's plan, and return whether anything would change."""
    has_changes = False
    for job in jobs:
        plan = job.plan()
        lines = [*switch_lines(job, plan), *map(_edit_line, plan.edits)]
        lines += [f"run     {one_line(shlex.join(command))}" for command in plan.commands]
        has_changes |= plan.has_changes
        lines += ["skip    " + style_line(problem, fg="red") for problem in plan.problems]
        if lines or not only_changes:
            if not (plan.has_changes or plan.problems):
                lines.append("nothing to change")
            show(style_line(job.agent.title, bold=True), *(f"  {line}" for line in lines))
    return has_changes


def _edit_line(edit: Edit) -> str:
    if edit.before is None:
        verb = "create"
    elif edit.after is None:
        verb = "delete"
    else:
        verb = "edit"
    purposes = style_line(", ".join(edit.purposes), dim=True)
    return f"{verb:8}{short_path(edit.path)}  {purposes}".rstrip()


def _confirm(question: str) -> None:
    if not ask_yes_no(question):
        raise UserError("Nothing was changed. To go ahead without being asked, add --yes.")


def _has_service_manager() -> bool:
    try:
        return bool(control.find_manager())
    except control.NoManagerError as error:
        tell(str(error))
        return False


def _start_import(home: Home, by_service: bool) -> list[str]:
    """Import history through the service, or else right now. Return the service's problems."""
    problems = _install_service(home) if by_service else []
    if by_service and not problems:
        show("The service is running. `agent-memory status` shows how far its import has come.")
    else:
        show(f"Imported {format_count(capture(*load_settings()).turns, 'new turn')}.")
        show("`agent-memory ingest` embeds them, to search by meaning too.")
    return problems


def _show_codegraph(config: CodeConfig) -> None:
    from agent_memory.doctor.codegraph import codegraph_check  # other commands can do without

    check = codegraph_check(config)
    show(one_line(f"Call graph (optional): {check.detail}. {check.fix or ''}"))


def _install_service(home: Home) -> list[str]:
    try:
        control.install(home)
    except UserError as error:
        return [str(error)]
    return []


def _execute(jobs: Sequence[Job]) -> list[str]:
    """Run the jobs, and return what went wrong."""
    problems = []
    for job in jobs:
        problems += job.execute()
        if job.outcome:
            show(job.outcome)
    return problems


def _finish(jobs: Sequence[Job], problems: list[str], closing: str) -> None:
    """Print the manual steps, and then either fail with the problems or print the closing line."""
    steps = [
        f"  {job.agent.title}: {one_line(step)}" for job in jobs for step in job.manual_steps()
    ]
    if steps:
        show("", style_line("By hand:", bold=True), *steps, "")
    _fail_on_problems(problems)
    show(closing)


def _fail_on_problems(problems: list[str]) -> None:
    if problems:
        listed = "".join(f"\n  {problem}" for problem in dict.fromkeys(problems))
        raise UserError(f"These were left as they are; mend them and run this again:{listed}")
