"""The privacy policy, which decides whether a session or a project is excluded or sealed.

It fails closed. What a rule might cover is treated as covered until that is known.
"""

import os
from collections.abc import Callable, Collection, Sequence
from enum import Enum
from typing import NamedTuple

from pipeline.privacy.directories import Directories, Name, Place
from pipeline.privacy.rules import FolderRule, PathRule, Rule, project_rule
from pipeline.windows_paths import posix_path


class Patterns(NamedTuple):
    """The rules, as config.toml has them."""

    only_projects: Sequence[str] = ()
    exclude_projects: Sequence[str] = ()
    exclude_paths: Sequence[str] = ()
    exclude_agents: Sequence[str] = ()
    sealed_projects: Sequence[str] = ()


class Origin(NamedTuple):
    """Where a session, a memory or a task comes from."""

    project: str | None = None
    directory: str | None = None
    session: str | None = None  # <runtime>:<native id>
    transcript: str | None = None  # the path of its file

    @property
    def agent(self) -> str:
        return (self.session or "").partition(":")[0]


class Verdict(Enum):
    """What capture does with a session. The strictest has the highest value."""

    ADMIT = 0
    HOLD = 1  # an exclusion might cover it
    EXCLUDE = 2


class Policy:
    """Applies the rules, using what the disk held when it was created or last refreshed."""

    def __init__(
        self,
        patterns: Patterns,
        directories: Directories,
        coding_agents: Collection[str],
        names_of: Callable[[str], Sequence[str]],
    ) -> None:
        """`coding_agents` always run in some directory, even if their files do not name it.

        `names_of` gives the names by which `exclude_agents` may mean an agent.
        """
        self.patterns = patterns
        self.directories = directories
        self._coding_agents = coding_agents
        self._names_of = names_of
        # Part of every transcript's signature, so that a change has each looked at again.
        capture = (patterns.only_projects, patterns.exclude_projects, patterns.exclude_paths)
        self.revision = repr([*map(sorted, (*capture, patterns.exclude_agents))])
        self.limits_projects = any(capture)
        self._rules = self._parse()

    def refresh(self) -> None:
        """Look at the disk again. With no rules, nothing depends on it."""
        if any(self.patterns):
            self.directories.refresh()
            self._rules = self._parse()

    def verdict(self, origin: Origin) -> Verdict:
        """Decide whether to store something."""
        place = self._place(origin)  # which is remembered, for rules that come later
        names = self._names_of(origin.agent) if self.patterns.exclude_agents else ()
        if set(names).intersection(self.patterns.exclude_agents):
            return Verdict.EXCLUDE
        rules = self._rules
        if self._matching_exclusions(origin, place):
            return Verdict.EXCLUDE
        only = rules["only_projects"].values()
        if only and not any(r.matches(place) for r in only):
            return Verdict.HOLD if any(r.might_match(place) for r in only) else Verdict.EXCLUDE
        exclusions = [*rules["exclude_projects"].values(), *rules["exclude_paths"].values()]
        return Verdict.HOLD if any(r.might_match(place) for r in exclusions) else Verdict.ADMIT

    def is_sealed(self, origin: Origin, inside: Origin | None = None) -> bool:
        """Return whether something is kept from a caller who works `inside` some project.

        What is stored of an excluded project, such as its memories, is sealed too.
        """
        if inside and origin.project and origin.project == inside.project:
            return False
        if self._matching_exclusions(origin, self._place(origin)):
            return True
        own = self._project_place(inside) if inside else Place()
        place = self._project_place(origin)
        for rule in self._rules["sealed_projects"].values():
            found = rule.matches(place)
            if found.isdisjoint(rule.matches(own)) if found else rule.might_match(place):
                return True
        return False

    def covering(self, origin: Origin) -> set[tuple[str, str]]:
        """Return the setting and the pattern of each rule that is known to cover something."""
        place = self._place(origin)
        found = self._matching_exclusions(origin, place)
        project_place = self._project_place(origin)
        for key, candidate in (("only_projects", place), ("sealed_projects", project_place)):
            found |= {
                (key, text) for text, rule in self._rules[key].items() if rule.matches(candidate)
            }
        return found

    def is_covered_by(self, pattern: str, origin: Origin) -> bool:
        """Return whether this is the pattern of a rule that excludes or seals something."""
        return any(
            text == pattern and key != "only_projects" for key, text in self.covering(origin)
        )

    def is_sealed_on_doubt(self, origin: Origin) -> bool:
        """Return whether it is sealed only because its project cannot be told."""
        settings = {setting for setting, _ in self.covering(origin)}
        return settings <= {"only_projects"} and self.is_sealed(origin)

    def why_unsettled(self, origin: Origin) -> tuple[str, str] | None:
        """Return the directory or session that keeps its project from being told, and why."""
        if unknown_reason := self._place(origin).unknown_reason:
            return origin.directory or origin.project or origin.session or "", unknown_reason
        for rules in self._rules.values():
            for pattern, rule in rules.items():
                if isinstance(rule, FolderRule) and rule.is_unreadable:
                    return pattern, "unreadable"
        return None

    def _matching_exclusions(self, origin: Origin, place: Place) -> set[tuple[str, str]]:
        with_file = place
        if origin.transcript and self.patterns.exclude_paths:
            files = {origin.transcript, os.path.realpath(origin.transcript)}
            with_file = place._replace(paths=place.paths | files)
        return {
            (key, text)
            for key, candidate in (("exclude_projects", place), ("exclude_paths", with_file))
            for text, rule in self._rules[key].items()
            if rule.matches(candidate)
        }

    def _parse(self) -> dict[str, dict[str, Rule]]:
        """Return the rules by setting, and then by pattern."""
        kinds: dict[str, Callable[[str, Directories], Rule]] = {
            "only_projects": project_rule,
            "exclude_projects": project_rule,
            "exclude_paths": PathRule,
            "sealed_projects": project_rule,
        }
        return {
            key: {text: kind(text, self.directories) for text in getattr(self.patterns, key)}
            for key, kind in kinds.items()
        }

    def _place(self, origin: Origin) -> Place:
        project = posix_path(origin.project or "")
        is_folder = project.startswith("/")
        directory = posix_path(origin.directory or "") or (project if is_folder else None)
        if directory:
            place = self.directories.place(directory)
        elif settled := self.directories.settled(origin.session or ""):
            place = settled
        else:
            place = Place(unknown_reason="unnamed" if origin.agent in self._coding_agents else None)
        if not project or project == directory:
            return place
        if any(name.project == project for name in place.names):
            return place  # the project may be no more than a guess from the folders around it
        # The transcript, or an earlier look at the directory, has told its project.
        if is_folder:
            names = self.directories.place(project).names
        else:
            names = frozenset(map(Name, self.directories.remotes.names(f"ssh://{project}", [])))
        return place._replace(names=place.names | names | {Name(project)}, unknown_reason=None)

    def _project_place(self, origin: Origin) -> Place:
        """Return the origin's place, with the names of all its project's checkouts.

        A seal on any one checkout is a seal on the project, whose memory they all share.
        """
        place = self._place(origin)
        others = map(self.directories.place, self.directories.checkouts_of(origin.project or ""))
        return place._replace(names=place.names.union(*(other.names for other in others)))
