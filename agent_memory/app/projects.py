"""Lists the projects that have captured sessions, and the names that filters can take."""

from collections import defaultdict
from dataclasses import dataclass

from agent_memory.store.context import StoreContext
from pipeline.projects import project_name


@dataclass(frozen=True)
class ProjectSummary:
    """A project, and how much was done in it."""

    project: str  # its remote, or else its folder
    directory: str | None  # in which its latest session began
    sessions: int  # not counting sub-agents
    agents: list[str]  # the latest to be used comes first
    branches: list[str]  # likewise
    updated_at: int | None

    @property
    def name(self) -> str:
        return project_name(self.project)


def list_projects(store: StoreContext) -> list[ProjectSummary]:
    """Return this machine's projects that the caller may see, the latest to be active first."""
    by_project = defaultdict(list)
    with store.reading() as history:
        for session in history.sessions("coalesce(relation, '') != 'subagent'"):
            if session.project:
                by_project[session.project].append(session)
    return [
        ProjectSummary(
            project=project,
            directory=sessions[0].cwd,
            sessions=len(sessions),
            agents=list(dict.fromkeys(each.agent for each in sessions)),
            branches=list(dict.fromkeys(each.branch for each in sessions if each.branch)),
            updated_at=sessions[0].updated_at,
        )
        for project, sessions in by_project.items()
    ]
