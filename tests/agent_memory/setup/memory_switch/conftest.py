import pytest

from tests.support import git


@pytest.fixture
def shop(home, request):
    """Create a repository with a remote, and then take this machine's programs off PATH."""
    shop = home / "my_shop"
    git("init", "--template=", shop)
    git("-C", shop, "remote", "add", "origin", "git@github.com:acme/shop.git")
    request.getfixturevalue("bare_path")
    request.getfixturevalue("monkeypatch").chdir(home)
    return shop
