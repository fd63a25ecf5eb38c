"""`setup`, `update`, `uninstall` and `hook init`."""

import os
import shlex
from collections.abc import Sequence

import click

from agent_memory.cli import options
from agent_memory.cli.ingest import capture
from agent_memory.cli.options import settings
from agent_memory.cli.setup_memory import offer_learned, switch_lines
from agent_memory.cli.team import finish_joining, joining
from agent_memory.cli.terminal import agrees, short_path, show, styled, tell
from agent_memory.connect.agent import Agent
from agent_memory.connect.registry import AGENTS
from agent_memory.core.config import CodeConfig
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.core.text import counted, one_line, printable
from agent_memory.service import control
from agent_memory.setup import options as choices
from agent_memory.setup import own_files
from agent_memory.setup.commands import this_program
from agent_memory.setup.connections import Connections
from agent_memory.setup.parts import Parts, chosen_agents
from agent_memory.setup.plan import Edit, Job

runtimes = click.argument("runtimes", nargs=-1, type=click.Choice(AGENTS), metavar="[RUNTIME]...")
_plan = click.option("--plan", is_flag=True, help="Only show what would change.")
_RUNTIMES = f"A RUNTIME is one of: {', '.join(AGENTS)}. With none, it is every agent found here."


def installed_parts() -> Parts:
    return Parts(home := Home(), this_program(home), Connections(home))


@click.command(epilog=_RUNTIMES)
@runtimes
@options.yes
@_plan
@click.option("--no-hooks", is_flag=True, help="Install no hooks, and so no start note.")
@click.option("--no-mcp", is_flag=True, help="Do not register the MCP server.")
@click.option("--no-service", is_flag=True, help="Do not install the background service.")
@click.option("--plugin", is_flag=True, help="As a plugin, for the agents that take one.")
@click.option(
    "--project-dir",
    "projects",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    help="Put the hooks in this project's files, not the user's. May be repeated.",
)
@click.option("--limit-capture", is_flag=True, help="And capture only those projects.")
@click.option(
    "--memory/--no-memory",
    default=None,
    help="Import each agent's own memory and turn it off; or switch back. --yes implies neither.",
)
@click.option("--team", "--url", "team", metavar="URL", help="Also join this team server.")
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
    """Connect your agents: hooks, the MCP server, its allow list, and the service.

    It shows its plan and asks. Each file is backed up, and `uninstall` undoes it all.
    """
    if limit_capture and not projects:
        raise click.UsageError("--limit-capture needs --project-dir.")
    if plugin and (no_hooks or no_mcp):
        raise click.UsageError("A plugin holds both the hooks and the MCP server.")
    if (api_key or agent_id) and not team:
        raise click.UsageError("--api-key and --agent-id go with --team URL.")
    home, config = settings()
    joined = joining(home, team, api_key, agent_id) if team else None
    parts = installed_parts()
    wishes = choices.SetupOptions(not no_hooks, not no_mcp, plugin, projects, memory)
    jobs = [choices.setting_up(parts, agent, wishes) for agent in chosen_agents(runtimes)]
    if not (jobs or joined):
        raise UserError(f"No agent was found. To connect one anyway, name it: {', '.join(AGENTS)}.")
    has_changes = _show_plan(jobs)
    has_service = not no_service and _has_service_manager()
    further = ["Install the background service, if it is not running."] * has_service
    further += ["Limit capture to those projects."] * limit_capture
    further += [one_line(f"Join {joined.url} as {joined.member}.")] if joined else []
    show(*further, "Import the history that the agents have.", "")
    if plan:
        offer_learned(jobs, yes, plan)
        _exit_if([problem for job in jobs for problem in job.plan().problems])
        return
    if not yes and (has_changes or further):
        _confirm("Go ahead?")
    if {*projects} - {*config.capture.only_projects} and (
        limit_capture or (not yes and agrees("Capture only these projects, and no others?"))
    ):
        own_files.limit_capture(home, projects)
    if joined:
        finish_joining(home, joined)
    problems = _execute(jobs)
    problems += offer_learned(jobs, yes)
    problems += _start_import(home, has_service)
    _show_codegraph(config.code)
    if memory is None and not (no_hooks or no_mcp or projects or problems):
        jobs += (switches := _offer_switch(parts, [job.agent for job in jobs], yes))
        problems += _execute(switches)
    _finish(jobs, problems, "Restart any running agent. `agent-memory doctor` tests it all.")


@click.command(epilog=_RUNTIMES)
@runtimes
@options.yes
@_plan
def update(runtimes: tuple[str, ...], yes: bool, plan: bool) -> None:
    """Refresh what is already connected, after an upgrade or a move. It adds nothing."""
    parts = installed_parts()
    jobs = [choices.updating(parts, agent) for agent in chosen_agents(runtimes or [*AGENTS])]
    _show_plan(jobs := [job for job in jobs if job.adding])
    if not jobs:
        show("No agent is connected. `agent-memory setup` connects them.")
    if not plan:
        problems = _execute(jobs)
        if not runtimes and control.is_installed():
            problems += _install_service(parts.home)
        _finish(jobs, problems, "Up to date.")


@click.command(epilog=_RUNTIMES)
@runtimes
@options.yes
@_plan
@click.option(
    "--project-dir",
    "projects",
    multiple=True,
    type=click.Path(file_okay=False, resolve_path=True),
    help="Only take the hooks out of this project's files. May be repeated.",
)
@click.option("--delete-data", is_flag=True, help="Also delete the stored history, for good.")
def uninstall(
    runtimes: tuple[str, ...], yes: bool, plan: bool, projects: tuple[str, ...], delete_data: bool
) -> None:
    """Disconnect your agents and, if none is named, remove the service. Your history stays."""
    is_all = not (runtimes or projects)
    if delete_data and not is_all:
        raise click.UsageError("--delete-data is for uninstalling everything.")
    if delete_data and not plan:
        options.require_person("delete the store")
    parts = installed_parts()
    jobs = [choices.uninstalling(parts, a, projects) for a in chosen_agents(runtimes or [*AGENTS])]
    has_changes = _show_plan(jobs, only_changes=True)
    has_service = is_all and control.is_installed()
    further = ["Stop and remove the service."] * has_service
    if delete_data:
        further.append(printable(f"DELETE the history, config and model in {parts.home.folder}."))
        further += ["DELETE all that members sent to this server."] * parts.home.spaces.exists()
    show(*further or ["Nothing is connected."] * (not has_changes))
    if plan:
        offer_learned(jobs, yes, plan)
        return
    if not yes and (has_changes or further):
        _confirm("Go ahead?")
    problems = _execute(jobs)
    if not (yes and delete_data):  # unasked, it would be a copy of what is to go for good
        problems += offer_learned(jobs, yes)
    try:
        if has_service:
            control.uninstall()
    except UserError as error:
        problems.append(str(error))
    _exit_if(problems)
    if not delete_data:
        show(printable(f"Done. Your history is still in {parts.home.folder}."))
    elif left := own_files.delete_data(parts.home):
        show(
            one_line(f"Done. Not ours, and so still in {parts.home.folder}: {', '.join(left[:10])}")
        )
    else:
        show("Done.")


def init_project(runtime: str) -> None:
    """`hook init RUNTIME`."""
    if runtime not in AGENTS:
        raise click.UsageError(f"{runtime!r} is not one of {', '.join(AGENTS)}.")
    wishes = choices.SetupOptions(mcp=False, projects=[os.getcwd()])
    jobs = [choices.setting_up(installed_parts(), AGENTS[runtime], wishes)]
    _show_plan(jobs)
    _finish(jobs, _execute(jobs), "The hooks are in place.")


def _offer_switch(parts: Parts, agents: Sequence[Agent], yes: bool) -> list[Job]:
    """Returns the jobs, if the person takes it up."""
    wishes = choices.SetupOptions(hooks=False, mcp=False, memory=True)
    due = [agent for agent in agents if agent.has_memory and not parts.switch(agent)]
    if due and yes:
        show("`agent-memory setup --memory` makes the agents share one memory, in place of theirs.")
    if yes or not due:
        return []
    show("", "The agents can share one memory, in place of their own. `--no-memory` undoes it.")
    _show_plan(jobs := [choices.setting_up(parts, agent, wishes) for agent in due])
    return jobs if agrees("Switch to the shared memory?") else []


def _show_plan(jobs: Sequence[Job], only_changes: bool = False) -> bool:
    """Returns whether anything is to change."""
    has_changes = False
    for job, plan in ((job, job.plan()) for job in jobs):
        lines = [*switch_lines(job, plan), *map(_edit_line, plan.edits)]
        lines += [f"run     {one_line(shlex.join(command))}" for command in plan.commands]
        has_changes |= plan.has_changes
        lines += ["skip    " + styled(problem, fg="red") for problem in plan.problems]
        if lines or not only_changes:
            lines += ["nothing to change"] * (not (plan.has_changes or plan.problems))
            show(styled(job.agent.title, bold=True), *(f"  {line}" for line in lines))
    return has_changes


def _edit_line(edit: Edit) -> str:
    verb = "create" if edit.before is None else "delete" if edit.after is None else "edit"
    purposes = styled(", ".join(edit.purposes), dim=True)
    return f"{verb:8}{short_path(edit.path)}  {purposes}".rstrip()


def _confirm(question: str) -> None:
    if not agrees(question):
        raise UserError("Nothing was changed. To go ahead without being asked, add --yes.")


def _has_service_manager() -> bool:
    try:
        return bool(control.find_manager())
    except control.NoManagerError as error:
        tell(str(error))
        return False


def _start_import(home: Home, by_service: bool) -> list[str]:
    """Here and now, if there is no service to do it. Returns what went wrong with the service."""
    problems = _install_service(home) if by_service else []
    if by_service and not problems:
        show("The service is running. `agent-memory status` shows how far its import has come.")
    else:
        show(f"Imported {counted(capture(*settings()).turns, 'new turn')}.")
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
    problems = []
    for job in jobs:
        problems += job.execute()
        if job.outcome:
            show(job.outcome)
    return problems


def _finish(jobs: Sequence[Job], problems: list[str], closing: str) -> None:
    if steps := [f"  {job.agent.title}: {one_line(s)}" for job in jobs for s in job.by_hand()]:
        show("", styled("By hand:", bold=True), *steps, "")
    _exit_if(problems)
    show(closing)


def _exit_if(problems: list[str]) -> None:
    if problems:
        listed = "".join(f"\n  {problem}" for problem in dict.fromkeys(problems))
        raise UserError(f"These were left as they are; mend them and run this again:{listed}")
