import pytest

from tests.support import git


@pytest.fixture
def shop(home, request):
    """A repository, after which no program of this machine's is on PATH."""
    git("init", "--template=", shop := home / "my_shop")
    git("-C", shop, "remote", "add", "origin", "git@github.com:acme/shop.git")
    request.getfixturevalue("bare_path")
    request.getfixturevalue("monkeypatch").chdir(home)
    return shop
