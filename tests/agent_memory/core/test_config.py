"""Loading `config.toml`, and its rules for what is captured."""

import pytest

from agent_memory.core.config import Config, load_config
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from pipeline.embedding.model import DEFAULT_MODEL
from tests.support import Conversation, configure, contents, every_byte, git, ingest


def test_the_default_model_is_the_pipelines():
    assert Config().embedding.model == DEFAULT_MODEL


def test_a_bom_crlf_and_blank_lines_read_the_same():
    configure("[capture]\nquiet_minutes = 5\n")
    clean = load_config(Home().config)
    Home().config.write_bytes(b"\xef\xbb\xbf\r\n[capture]\r\n\r\nquiet_minutes = 5\r\n")
    assert load_config(Home().config) == clean != Config()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[captur]", "unknown key captur; allowed here: capture, privacy"),
        ("capture = 1", "capture must be a table"),
        ("capture.exclude = []", "unknown key capture.exclude; allowed here: only_projects"),
        ("capture.exclude_paths = '/a'", "capture.exclude_paths must be a list"),
        ("capture.quiet_minutes = true", "capture.quiet_minutes must be a whole number above 0"),
        ("capture.exclude_agents = ['x']", "capture.exclude_agents: 'x' is not one of claude-code"),
        ("capture.exclude_agents = ['my-bot']", "or custom:NAME for an app of your own"),
        ("capture.exclude_agents = ['custom:codex']", "'custom:codex' is not one of"),
        ("embedding.enabled = 'no'", "embedding.enabled must be true or false"),
        ("privacy.patterns = ['(']", "privacy.patterns: '(' is no regular expression"),
        ("roots.claude = []", "unknown key roots.claude; allowed here: claude-code"),
        ("capture.exclude_paths = ['private']", "the path 'private' must start with / or ~/"),
        ("privacy.sealed_projects = ['./a']", "privacy.sealed_projects: the path './a' must"),
        ("roots.codex = ['~nobody-at-all/x']", "roots.codex: the path"),
        ("\n\n[capture", "line 3"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_what_is_allowed(text, message):
    configure(text + "\n")
    with pytest.raises(UserError) as raised:
        load_config(Home().config)
    assert str(raised.value).startswith(f"{Home().config}: ")
    assert message in str(raised.value)


@pytest.fixture
def three_projects(home):
    """Write a session in a repository, in its worktree, and in a folder with a similar name."""
    git("init", "client")
    git("-C", "client", "remote", "add", "origin", "git@example.com:acme/client.git")
    git("-C", "client", "commit", "--allow-empty", "-m", "start")
    git("-C", "client", "worktree", "add", "../tree")
    (home / "clientele").mkdir()
    for name in ("client", "tree", "clientele"):
        Conversation(home, name, home / name).say(f"spoken in {name}.")


def captured():
    """Run a capture pass, and return the native ids of the stored sessions."""
    ingest()
    return {session["native_id"] for session in contents().values()}


@pytest.mark.parametrize(
    ("setting", "kept"),
    [
        ("exclude_projects = ['client']", {"clientele"}),
        ("exclude_projects = ['~/client']", {"clientele"}),
        ("exclude_projects = ['https://example.com/acme/client']", {"clientele"}),
        ("exclude_projects = ['example.com/acme/*']", {"clientele"}),
        ("exclude_paths = ['~/client']", {"tree", "clientele"}),
        ("exclude_paths = ['~/cl*']", {"tree"}),
        ("only_projects = ['acme/client']", {"client", "tree"}),
        ("exclude_agents = ['claude-code']", set()),
    ],
)
def test_what_is_out_of_scope_is_not_stored_until_it_is_let_in(three_projects, setting, kept):
    configure(f"[capture]\n{setting}")
    assert captured() == kept
    for name in ("client", "tree", "clientele"):
        assert (f"spoken in {name}.".encode() in every_byte()) == (name in kept)
    configure("")
    assert captured() == {"client", "tree", "clientele"}


def test_excluding_a_project_stops_a_session_that_is_being_followed(home):
    talk = Conversation(home, "one").say("before")
    ingest()
    configure("capture.exclude_projects = ['shop']")
    talk.say("after")
    ingest()
    assert [turn["text"] for turn in contents()[talk.name]["turns"]] == ["before"]
