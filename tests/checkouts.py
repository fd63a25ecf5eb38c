"""A git checkout in which sessions and people take turns, for tests of `blame`."""

import json
import os
import subprocess
from datetime import timedelta

from click.testing import CliRunner

from agent_memory.cli.blame import blame
from tests.support import START, Conversation

TOTAL = """\
def total(items, tax_rate):
    subtotal = sum(item.price * item.count for item in items)

    if subtotal < 0:
        raise ValueError('A total cannot be negative')
    return round(subtotal * (1 + tax_rate), 2)
"""
# What a formatter with a short line length makes of it.
REFORMATTED = """\
def total(items, tax_rate):
  subtotal = sum(
    item.price*item.count for item in items
  )

  if subtotal < 0:
    raise ValueError(
      "A total cannot be negative",
    )
  return round(subtotal*(1 + tax_rate), 2)
"""
BY_HAND = """\
def shipping(weight_in_grams):
    return base_charge + weight_in_grams * charge_per_gram
"""


class Checkout:
    """A repository with one commit, and a clock that each session and commit moves on."""

    def __init__(self, home, root=None):
        self.home = home
        self.root = root or home / "shop"
        self.root.mkdir(exist_ok=True)
        self.now = START
        self.git("init", "--initial-branch=main")
        self.write("cart.py", BY_HAND)
        self.commit("Start")

    def git(self, *arguments, author="Dev"):
        identity = ["-c", f"user.name={author}", "-c", "user.email=dev@example.com"]
        dates = dict.fromkeys(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"], self.now.isoformat())
        command = ["git", "-C", self.root, *identity, *arguments]
        return subprocess.check_output(command, env=os.environ | dates, text=True).strip()

    def read(self, path):
        return (self.root / path).read_text()

    def write(self, path, text):
        (self.root / path).write_text(text)

    def commit(self, subject, author="Dev"):
        """Commit everything, ten minutes on, and return the commit's id."""
        self.now += timedelta(minutes=10)
        self.git("add", "--all")
        self.git("commit", "--quiet", "-m", subject, author=author)
        return self.git("rev-parse", "HEAD")

    def session(self, id, request):
        """Start a session ten minutes on, with a prompt."""
        self.now += timedelta(minutes=10)
        return Conversation(self.home, id, self.root, self.now).say(request)

    def edit(self, talk, path, old, new):
        """Have a session replace some text in a file."""
        assert old in self.read(path)
        self.write(path, self.read(path).replace(old, new))
        arguments = {"file_path": str(self.root / path), "old_string": old, "new_string": new}
        return talk.call("Edit", arguments, "Done.")

    def add_total(self, id="writer"):
        """Have a session add `TOTAL` to cart.py, as its lines 1 to 6."""
        talk = self.session(id, "Add a total with tax.")
        self.edit(talk, "cart.py", "def shipping", f"{TOTAL}\n\ndef shipping")
        return talk.record("assistant", "It rounds once, at the end.")

    def shell(self, talk, command):
        """Have a session run a command."""
        done = subprocess.run(
            ["bash", "-c", command], cwd=self.root, capture_output=True, text=True
        )
        output = f"Exit code {done.returncode}" if done.returncode else done.stdout
        return talk.call("Bash", {"command": command}, output, failed=bool(done.returncode))


def blame_text(*arguments):
    """Run `blame` in this process and directory, and return all that it printed."""
    return CliRunner().invoke(blame, arguments, catch_exceptions=False).output


def blamed(*arguments):
    """Return the sessions of `blame --json`."""
    done = CliRunner().invoke(blame, [*arguments, "--json"], catch_exceptions=False)
    return json.loads(done.stdout)["sessions"]


def writers(*arguments):
    """Return the native ids of the sessions that `blame` lists."""
    return [each["session"].partition(":")[2] for each in blamed(*arguments)]
