"""Fixtures with the real codegraph, which `make codegraph` installs."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from agent_memory.code.codegraph.program import OFFLINE, VARIABLE

PROGRAM = Path(__file__).parent.parent / ".codegraph-cli/node_modules/.bin/codegraph"

SHOP = {
    "billing.py": """\
def fee(amount):
    return amount // 50


def settle(amount):
    return amount - fee(amount)


class Invoice:
    def total(self):
        return settle(100)


class Refund:
    def total(self):
        return fee(100)
""",
    "checkout.py": """\
from billing import settle


def pay(basket):
    return settle(sum(basket))
""",
    "old/billing.py": """\
def settle(amount):
    return amount


def close_day():
    return settle(0)
""",
    "tests/test_checkout.py": """\
from checkout import pay


def test_pay():
    assert pay([100]) == 98
""",
    "cart.js": "function round(n) { return n | 0 }\nfunction cartSum(n) { return round(n) }\n",
    "tax.py": "def rate():\n    return 20\n",
    "export.py": """\
from tax import rate


def rate():
    return 0


def quote():
    return rate()
""",
    "NOTES.txt": "Fees are rounded down.\n",
}


def run_codegraph(*arguments, cwd, home=None):
    """Run the real program, as in `run_codegraph("init", "--yes", cwd=checkout)`."""
    env = os.environ | OFFLINE | {"HOME": str(home or Path.home())}
    subprocess.run([PROGRAM, *arguments], cwd=cwd, env=env, check=True, capture_output=True)


def _require_program():
    if not (PROGRAM.exists() and shutil.which("node")):
        pytest.skip("needs the real codegraph: install Node.js and run `make codegraph`")


@pytest.fixture
def codegraph(home, monkeypatch):
    """Make the product use the real program, and return its path."""
    _require_program()
    monkeypatch.setenv(VARIABLE, str(PROGRAM))
    return PROGRAM


@pytest.fixture(scope="session")
def shop_with_index(tmp_path_factory):
    """An indexed repository, made once since that takes seconds. Tests use `indexed_shop`."""
    _require_program()
    shop, home = tmp_path_factory.mktemp("shop"), tmp_path_factory.mktemp("home")
    for path, text in SHOP.items():
        (shop / path).parent.mkdir(exist_ok=True)
        (shop / path).write_text(text)
    (shop / ".gitignore").write_text(".codegraph/\n")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    env = {"PATH": os.environ["PATH"], "HOME": str(home)}
    for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Open the shop"]):
        subprocess.run([*git, *command], cwd=shop, env=env, check=True, capture_output=True)
    run_codegraph("init", "--yes", cwd=shop, home=home)
    return shop


@pytest.fixture
def indexed_shop(shop_with_index, codegraph, home):
    """This test's own repository of `SHOP`, committed, with an index that is up to date."""
    return shutil.copytree(shop_with_index, home / "shop")
