"""A team server, and members' machines, each with a home of its own."""

import os
from contextlib import closing, contextmanager
from unittest import mock

import anyio

from agent_memory.accounts.members import Members
from agent_memory.core.home import Home
from agent_memory.team.client import settings
from agent_memory.team.client.http import TeamClient
from agent_memory.team.client.settings import Settings, Share
from agent_memory.team.client.sync import exchange
from agent_memory.team.joined import joined_team
from agent_memory.team.server import maintenance
from tests import support


class Server:
    def __init__(self, site, folder):
        self.site, self.url, self._folder = site, site.url, folder
        self.home, self.backend = site.app.state.home, site.app.state.backend

    def key_for(self, member):
        return Members(self.backend.accounts).create_key(member)[1]

    def machine(self, member, name=None):
        """One that has joined. Give a member's second machine a name."""
        machine = Machine(self._folder / (name or member))
        settings.save(machine.store, Settings(self.url, self.key_for(member), member))
        return machine

    def turns(self, space="team"):
        with closing(self.backend.store(space)) as store, store.reading(None) as history:
            return support.turns_by_session(history)

    def texts(self, space="team"):
        return {name: [t["text"] for t in turns] for name, turns in self.turns(space).items()}

    def tend(self):
        """Returns with everything embedded and scrubbed."""
        anyio.run(maintenance.run_maintenance, self.home, self.backend)


class Machine:
    """Inside `with machine:`, this process and `tests.support` act as that machine."""

    def __init__(self, folder):
        self.home, self.store = folder / "home", Home(folder / "store")
        self.home.mkdir(parents=True)
        self.variables = {"HOME": str(self.home), "AGENT_MEMORY_HOME": str(self.store.folder)}
        self._patches = []

    def __enter__(self):
        self._patches.append(mock.patch.dict(os.environ, self.variables))
        self._patches[-1].start()
        return self

    def __exit__(self, *_):
        self._patches.pop().stop()

    def run(self, *arguments, **options):
        return support.run(*arguments, **self._options(options))

    def run_json(self, *arguments, **options):
        return support.run_json(*arguments, **self._options(options))

    def clone(self, name="shop"):
        """A checkout of git.example.com/acme/<name>, the same project on every machine."""
        (git := self.home / name / ".git").mkdir(parents=True)
        remote = f"https://git.example.com/acme/{name}.git"
        (git / "config").write_text(f'[remote "origin"]\n\turl = {remote}\n')
        return git.parent

    def repository(self, files):
        """As `clone`, but one that git can work in."""
        root = self.clone()
        for name, text in files.items():
            (root / name).write_text(text)
        with self:
            support.git("init", root)
        return root

    @contextmanager
    def team(self):
        with closing(TeamClient.of(self.store)) as team:
            yield team

    def share(self, name="shop", scope="team", sessions=True):
        """As `team share` leaves things, but with nothing sent yet."""
        share = Share(name and f"git.example.com/acme/{name}", scope, sessions)
        with self.team() as team:
            team.ask("share", share._asdict(), 30)
            settings.save(self.store, team.settings._replace(shares=(*team.settings.shares, share)))
        return share

    def turns(self):
        with self, support.library() as shelf, shelf.reading() as history:
            return support.turns_by_session(history)

    def exchange(self):
        with self, support.library() as shelf:
            return exchange(shelf, joined_team(shelf))

    def _options(self, options):
        return {"cwd": self.home, "env": os.environ | self.variables, **options}
