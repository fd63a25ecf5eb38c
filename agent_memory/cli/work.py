"""The `work` command, with a subcommand for each action in `work/actions.py`."""

import json
from functools import partial
from typing import Any

import click

from agent_memory.app.stores import open_store
from agent_memory.app.work import call
from agent_memory.cli import options
from agent_memory.cli.terminal import show, show_json, show_table, tell
from agent_memory.core.errors import UserError
from agent_memory.work import render
from agent_memory.work.actions import ACTIONS, ARGUMENTS, invalid_field, unknown_action
from agent_memory.work.model import Data
from pipeline.refs import QUOTATION_NOTICE

_AGENT_ID = click.option(
    "--agent-id",
    metavar="NAME",
    help="Act as this identity. In a team, it is a label under your name.",
)


class _ActionGroup(click.Group):
    """Builds subcommands on demand, and reports wrong usage as an error that a script can read."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(ACTIONS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        action = cmd_name.replace("-", "_")
        if action not in ACTIONS:
            raise unknown_action(cmd_name)
        return _command(action)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            code = "unknown_field" if isinstance(error, click.NoSuchOption) else "invalid_field"
            flags = [each.opts[0] for each in (error.ctx or ctx).command.params]
            message = f"{error.format_message()} It takes: {', '.join(flags)}."
            raise UserError(message, code, allowed=flags) from None


@click.group(cls=_ActionGroup, invoke_without_command=True, subcommand_metavar="[ACTION] [TASK]")
@_AGENT_ID
@options.json
@click.pass_context
def work(context: click.Context, /, **shared: Any) -> None:
    """Keep tasks, plans and attempts, so that any session can carry on.

    With no action, it shows this project's board.
    """
    if not context.invoked_subcommand:
        _run("list_tasks")


def _command(name: str) -> click.Command:
    """Build the subcommand for an action."""
    action = ACTIONS[name]
    parameters = [_parameter(each, each in action.required) for each in action.arguments]
    command = click.Command(name, params=parameters, callback=partial(_run, name), help=action.help)
    command.short_help = command.get_short_help_str(200)  # or the list of actions cuts it short
    return options.json(_AGENT_ID(command))


def _parameter(name: str, is_required: bool) -> click.Parameter:
    """Build the option for an argument.

    Click is not told what is required or allowed, so that every caller gets the rules' own errors.
    """
    if name == "task":
        return click.Argument([name], required=False, metavar="TASK" if is_required else "[TASK]")
    argument = ARGUMENTS[name]
    flag = f"--{name.replace('_', '-')}"
    help = f"{argument.help} This is required." if is_required else argument.help
    if argument.kind == "steps":
        return click.Option(["--step", flag, name], multiple=True, help=help)
    if argument.kind == "ids":
        return click.Option([flag], multiple=True, metavar="TASK", help=help)
    if argument.kind == "flag":
        return click.Option([flag], is_flag=True, help=help)
    kind = int if argument.kind == "number" else str
    return click.Option([flag], type=kind, metavar="|".join(argument.choices) or None, help=help)


def _run(action: str, json: bool = False, agent_id: str | None = None, **flags: Any) -> None:
    context = click.get_current_context()
    # --json and --agent-id may also come before the action.
    group_flags = context.parent.params if context.parent and flags else context.params
    arguments = {name: _parse_flag(name, value) for name, value in flags.items()}
    with open_store(*options.load_settings(), options.audience()) as store:
        caller = options.caller(store)._replace(identity=agent_id or group_flags["agent_id"])
        result = call(store, caller, action, arguments)
    for caveat in render.caveats(result):
        tell(caveat)
    if json or group_flags["json"]:
        show_json(result)
    elif not ACTIONS[action].reads_only:
        show(render.confirmation(action, result))
    else:
        if not caller.is_person:
            show(QUOTATION_NOTICE)
        if action == "resume_work":
            show(render.brief(result))
        elif action == "show_task":
            show(*render.history(result))
        else:
            _show_board(result)


def _show_board(result: Data) -> None:
    counts = render.status_counts(result["counts"])
    if not result["tasks"]:
        tell(
            f"Nothing to show ({counts} here)."
            " Add a task with `agent-memory work create_task --title …`."
        )
        return
    heading = ["TASK", "STATUS", "PRIORITY", "STEPS", "HOLDER", "TITLE"]
    show_table([heading, *map(render.board_row, result["tasks"])], [{"fg": "cyan"}])
    more = f" {result['more']:,} more are not shown: raise --limit." if result["more"] else ""
    tell(f"In all: {counts}.{more}")


def _parse_flag(name: str, value: Any) -> Any:
    """Return a flag's value as an argument. A repeated flag becomes a list, or None if absent."""
    if not isinstance(value, tuple):
        return value
    if not value:
        return None
    parse = _parse_steps if name == "steps" else _parse_ids
    return [item for text in value if text for item in parse(text)]


def _parse_ids(text: str) -> list[Any]:
    return text.replace(",", " ").split()


def _parse_steps(text: str) -> list[Any]:
    """Return the steps in one --step, which is a title unless it starts like JSON."""
    if not text.replace(" ", "").replace("\n", "").startswith(('{"', '["', "[{", "[]")):
        return [text]
    try:
        steps = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise invalid_field("steps", f"a title, or valid JSON ({error})") from None
    return steps if isinstance(steps, list) else [steps]
