"""The `config` commands, which show, check and edit `config.toml`."""

import tempfile
from pathlib import Path
from typing import Any

import click
import tomlkit

from agent_memory.app.person_only import require_person, require_person_if_private
from agent_memory.cli import options
from agent_memory.cli.terminal import ask_yes_no, is_interactive, page_output, show, show_json, tell
from agent_memory.core.atomic import atomic_write
from agent_memory.core.config import Config, load_config
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.core.text import printable


@click.group(invoke_without_command=True)
@options.json
@click.pass_context
def config(context: click.Context, json: bool) -> None:
    """Show, check and edit your settings.

    By itself, this is `config show`.
    """
    if context.invoked_subcommand is None:
        context.invoke(show_, json=json)


@config.command("show")
@options.json
def show_(json: bool) -> None:
    """Show every setting as TOML. Those that you have not changed are comments."""
    require_person_if_private("show the settings")
    home, settings = options.load_settings()
    if json:
        show_json(
            {"path": str(home.config), "exists": home.config.exists(), "config": _tables(settings)}
        )
        return
    page_output()
    missing = "" if home.config.exists() else ", which does not exist yet"
    for line in printable(f"# {home.config}{missing}\n\n{_as_toml(settings)}").splitlines():
        show(click.style(line, dim=line.startswith("#") or None))


@config.command()
@options.json
def check(json: bool) -> None:
    """Check config.toml, and exit with status 1 if it has a mistake."""
    home, _ = options.load_settings()
    if json:
        show_json({"ok": True, "path": str(home.config), "exists": home.config.exists()})
    elif home.config.exists():
        show(printable(f"{home.config} is valid."))
    else:
        show(printable(f"There is no {home.config}, so the defaults apply."))


@config.command()
def edit() -> None:
    """Open config.toml in $EDITOR, and save it only if it is valid.

    You edit a copy, so the watcher and the hooks never read a mistake.
    """
    require_person("edit the settings")
    home = Home()
    stored = _read(home.config)
    before = _as_toml(Config()).encode() if stored is None else stored
    with tempfile.NamedTemporaryFile(prefix="config-", suffix=".toml", delete=False) as file:
        file.write(before)
    draft = Path(file.name)
    try:
        _edit_until_valid(draft)
        if _read(home.config) != stored:
            raise UserError(f"{home.config} was changed while you edited it.")
    except (UserError, click.ClickException) as error:
        if _read(draft) in (None, before):
            draft.unlink(missing_ok=True)
            raise UserError(str(error).replace(str(draft), str(home.config))) from None
        raise UserError(f"{error}\nNothing was saved. Your text is in {draft}.") from None
    if (after := draft.read_bytes()) == before:
        show("No change.")
    else:
        home.create()
        atomic_write(home.config, after)
        show(printable(f"Saved {home.config}."))
    draft.unlink()


def _edit_until_valid(draft: Path) -> None:
    while True:
        click.edit(filename=str(draft))
        try:
            load_config(draft)
            return
        except UserError as error:
            if not is_interactive():
                raise
            tell(str(error))
            if not ask_yes_no("Edit it again?"):
                raise


def _read(file: Path) -> bytes | None:
    return file.read_bytes() if file.exists() else None


def _tables(settings: Config) -> dict[str, dict[str, Any]]:
    """Return each table's keys and values."""
    return {
        name: dict(table) if name == "roots" else table._asdict()
        for name, table in settings._asdict().items()
    }


def _as_toml(settings: Config) -> str:
    """Write every setting, with those that have their default value as comments."""
    defaults = _tables(Config())
    blocks = []
    for name, table in _tables(settings).items():
        lines = [f"[{name}]\n"]
        for key, value in table.items():
            line = tomlkit.dumps({key: value})
            is_default = key in defaults[name] and line == tomlkit.dumps({key: defaults[name][key]})
            lines.append(f"# {line}" if is_default else line)
        blocks.append("".join(lines))
    return "\n".join(blocks)
