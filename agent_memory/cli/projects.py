"""The `projects` command."""

from pathlib import Path

import click

from agent_memory.app.projects import ProjectSummary, list_projects
from agent_memory.cli import options
from agent_memory.cli.terminal import page_output, short_path, show_json, show_table, tell
from agent_memory.core.text import format_count
from agent_memory.core.times import local_time, rfc3339


@click.command()
@options.json
def projects(json: bool) -> None:
    """List the projects that have sessions, newest first.

    --project takes a name from the first column, or a remote or folder from the last.
    """
    found = list_projects(options.current_store())
    if json:
        show_json({"projects": list(map(_as_json, found))})
    elif found:
        page_output()
        styles: list[dict[str, object]] = [{"fg": "green"}, {"dim": True}, {}, {"fg": "magenta"}]
        show_table(list(map(_row, found)), styles, cut=False)
    else:
        tell("No projects. `agent-memory ingest` captures their sessions.")


def _row(project: ProjectSummary) -> list[str]:
    return [
        project.name,
        local_time(project.updated_at),
        format_count(project.sessions, "session"),
        ", ".join(project.agents),
        short_path(Path(project.project)),
    ]


def _as_json(project: ProjectSummary) -> dict[str, object]:
    return {
        "project": project.project,
        "name": project.name,
        "directory": project.directory,
        "sessions": project.sessions,
        "agents": project.agents,
        "updated_at": rfc3339(project.updated_at),
    }
