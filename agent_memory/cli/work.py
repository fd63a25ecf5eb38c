"""`work`, with a subcommand for each action."""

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
from agent_memory.work.actions import ACTIONS, ARGUMENTS, invalid, unknown_action
from agent_memory.work.model import Data
from pipeline.refs import QUOTATION_NOTICE

_AGENT_ID = click.option(
    "--agent-id",
    metavar="NAME",
    help="Act as this identity. In a team, it is a label under your name.",
)


class _Actions(click.Group):
    """Its wrong usage is a typed error like any other, so that a script can read it."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(ACTIONS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if (action := cmd_name.replace("-", "_")) not in ACTIONS:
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


@click.group(cls=_Actions, invoke_without_command=True, subcommand_metavar="[ACTION] [TASK]")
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
    action = ACTIONS[name]
    parameters = [_parameter(each, each in action.needs) for each in action.arguments]
    command = click.Command(
        name, params=parameters, callback=partial(_run, name), help=f"{action.help}."
    )
    return options.json(_AGENT_ID(command))


def _parameter(name: str, is_needed: bool) -> click.Parameter:
    """What is needed or allowed is for the rules to say, so that every caller hears the same."""
    if name == "task":
        return click.Argument([name], required=False, metavar="TASK" if is_needed else "[TASK]")
    argument, flag = ARGUMENTS[name], f"--{name.replace('_', '-')}"
    help = f"{argument.help}." + " Required." * is_needed
    if argument.kind == "steps":
        help = 'A title, or JSON as in {"id": "b", "title": "…", "after": ["a"]}. Repeat it.'
        return click.Option(["--step", flag, name], multiple=True, help=help)
    if argument.kind == "ids":
        return click.Option([flag], multiple=True, metavar="TASK", help=f"{help} '' for none.")
    if argument.kind == "flag":
        return click.Option([flag], is_flag=True, help=help)
    kind = int if argument.kind == "number" else str
    return click.Option([flag], type=kind, metavar="|".join(argument.choices) or None, help=help)


def _run(action: str, json: bool = False, agent_id: str | None = None, **flags: Any) -> None:
    context = click.get_current_context()
    shared = context.parent.params if context.parent and flags else context.params
    arguments = {name: _value(name, value) for name, value in flags.items()}
    with open_store(*options.settings(), options.audience()) as store:
        caller = options.caller(store)._replace(identity=agent_id or shared["agent_id"])
        result = call(store, caller, action, arguments)
    for caveat in render.caveats(result):
        tell(caveat)
    if json or shared["json"]:
        show_json(result)
    elif not ACTIONS[action].reads_only:
        show(render.written(action, result))
    else:
        if not caller.is_person:
            show(QUOTATION_NOTICE)
        _show_reading(action, result)


def _show_reading(action: str, result: Data) -> None:
    if action == "resume_work":
        show(render.brief(result))
    elif action == "show_task":
        show(*render.history(result))
    elif result["tasks"]:
        heading = ["TASK", "STATUS", "PRIORITY", "STEPS", "HOLDER", "TITLE"]
        show_table([heading, *map(render.board_row, result["tasks"])], [{"fg": "cyan"}])
        more = f" {result['more']:,} more are not shown: raise --limit." * bool(result["more"])
        tell(f"In all: {render.tally(result['counts'])}.{more}")
    else:
        tell(
            f"Nothing to show ({render.tally(result['counts'])} here)."
            " Add a task with `agent-memory work create_task --title …`."
        )


def _value(name: str, given: Any) -> Any:
    if not isinstance(given, tuple):
        return given
    split = _steps if name == "steps" else lambda ids: ids.replace(",", " ").split()
    return [item for each in given if each for item in split(each)] if given else None


def _steps(given: str) -> list[Any]:
    if not given.replace(" ", "").replace("\n", "").startswith(('{"', '["', "[{", "[]")):
        return [given]
    try:
        steps = json.loads(given)
    except (ValueError, RecursionError) as error:
        raise invalid("steps", f"a title, or valid JSON ({error})") from None
    return steps if isinstance(steps, list) else [steps]
