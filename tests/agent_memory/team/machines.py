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
    """A running team server, with ways to add members and to look at what it stores."""

    def __init__(self, site, folder):
        self.site = site
        self.url = site.url
        self.home = site.app.state.home
        self.backend = site.app.state.backend
        self._folder = folder

    def key_for(self, member):
        """Create a key for a member, and return its secret."""
        _, secret = Members(self.backend.accounts).create_key(member)
        return secret

    def machine(self, member, name=None):
        """Return a new machine that has joined. Give a member's second machine a name."""
        machine = Machine(self._folder / (name or member))
        settings.save(machine.store, Settings(self.url, self.key_for(member), member))
        return machine

    def turns(self, space="team"):
        """Return the turns in a space, by session."""
        with closing(self.backend.store(space)) as store, store.reading(None) as history:
            return support.turns_by_session(history)

    def texts(self, space="team"):
        """Return the texts of the turns in a space, by session."""
        return {name: [t["text"] for t in turns] for name, turns in self.turns(space).items()}

    def maintain(self):
        """Embed and scrub everything that is waiting."""
        anyio.run(maintenance.run_maintenance, self.home, self.backend)


class Machine:
    """A member's machine. Inside `with machine:`, this process and `tests.support` act as it."""

    def __init__(self, folder):
        self.home = folder / "home"
        self.store = Home(folder / "store")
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
        """Make a checkout of git.example.com/acme/<name>, the same project on every machine."""
        git = self.home / name / ".git"
        git.mkdir(parents=True)
        remote = f"https://git.example.com/acme/{name}.git"
        (git / "config").write_text(f'[remote "origin"]\n\turl = {remote}\n')
        return git.parent

    def repository(self, files):
        """Make a checkout of the shop that git can work in, with some files."""
        root = self.clone()
        for name, text in files.items():
            (root / name).write_text(text)
        with self:
            support.git("init", root)
        return root

    @contextmanager
    def team(self):
        """Yield this machine's client for the team server."""
        with closing(TeamClient.of(self.store)) as team:
            yield team

    def share(self, name="shop", scope="team", sessions=True):
        """Share a project as `team share` does, but send nothing yet."""
        share = Share(name and f"git.example.com/acme/{name}", scope, sessions)
        with self.team() as team:
            team.ask("share", share._asdict(), 30)
            settings.save(self.store, team.settings._replace(shares=(*team.settings.shares, share)))
        return share

    def turns(self):
        """Return the turns on this machine, by session."""
        with self, support.owner_store() as store, store.reading() as history:
            return support.turns_by_session(history)

    def exchange(self):
        """Push and pull once, and return the counts of what was sent."""
        with self, support.owner_store() as store:
            return exchange(store, joined_team(store))

    def _options(self, options):
        return {"cwd": self.home, "env": os.environ | self.variables, **options}
