"""Settings files of many styles survive `setup` and `uninstall`."""

import json
import os
import random
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_memory.connect.registry import AGENTS
from agent_memory.core.home import Home
from agent_memory.setup import actions
from agent_memory.setup.commands import Program
from agent_memory.setup.connections import Connections
from agent_memory.setup.document import SettingsError
from agent_memory.setup.files import SettingsFile
from agent_memory.setup.jsonc import JsonDocument
from agent_memory.setup.parts import HOOKS, MCP, Parts
from tests.support import tree

USER_HOOK = {"type": "command", "command": "notify-send 'done // ok' /* not a comment */"}
USER_SETTINGS = [
    {"theme": "dark", "名前": "é\u2028", "n": [1, 2.5, None, True, {}]},
    {"hooks": {}, "permissions": {}},
    {"hooks": {"Stop": [{"matcher": "", "hooks": [USER_HOOK]}], "stop": [USER_HOOK], "Other": []}},
    {"hooks": {"SessionStart": [], "SessionEnd": [{"hooks": [USER_HOOK, USER_HOOK]}]}},
    {"permissions": {"allow": ["Bash(ls:*)", "Read"], "deny": []}},
    {"permissions": {"allow": []}, "permission": {"*": "ask"}},
    {"mcpServers": {"notes": {"command": "notes"}}, "mcp": {}},
    {"mcpServers": {}, "version": 1},
]
USER_TOML = [
    '# My settings\nmodel = "big"  # the best\n',
    "analytics.enabled = false\n\n\n",
    '[mcp_servers.notes]\ncommand = "notes"\n\n[mcp_servers.notes.env]\nA = "1"\n',
    '[permission]\nallow = [\n    "Bash(ls)",  # harmless\n    "Read",\n]\n',
    "[[profiles]]\n  name = 'one'\n  text = '''\n[mcp_servers.fake]\n'''\n",
    "# the end, with no newline",
]


def styled_json(value, rng, comments):
    """Format JSON in a random style, as people and their editors write it."""
    unit = rng.choice(["  ", "    ", "\t", None])
    trailing = comments and rng.random() < 0.3

    def remark(ending):
        texts = ['// a "remark", with } in it\n', "/* and ] */" + ending]
        return " " + rng.choice(texts) if comments and rng.random() < 0.2 else ending

    def write(value, indent):
        if not isinstance(value, dict | list):
            return json.dumps(value, ensure_ascii=rng.random() < 0.5)
        is_spread = unit and rng.random() < 0.8
        inner, gap = (indent + unit, "\n") if is_spread else ("", " ")
        pairs = value.items() if isinstance(value, dict) else (("", each) for each in value)
        text = remark(gap) if value else rng.choice(["", " ", remark("")])
        for number, (key, each) in enumerate(pairs, 1):
            label = f"{json.dumps(key)}: " if isinstance(value, dict) else ""
            comma = "," if number < len(value) or trailing else ""
            text += f"{inner}{label}{write(each, inner)}{comma}{remark(gap)}"
        if is_spread and value:
            text += indent
        return f"{{{text}}}" if isinstance(value, dict) else f"[{text}]"

    return remark("") + write(value, "") + rng.choice(["", "\n", "\n\n", remark("\n")])


def user_file(settings, rng):
    """Return random content for a settings file, as a user might have it."""
    if settings.path.suffix == ".toml":
        text = "".join(piece for piece in USER_TOML if rng.random() < 0.6)
    else:
        data = {
            k: v for each in rng.sample(USER_SETTINGS, rng.randint(0, 3)) for k, v in each.items()
        }
        text = styled_json(settings.blank | data, rng, comments=not settings.strict)
    text = text.replace("\n", "\r\n") if rng.random() < 0.3 else text
    bom = "\ufeff" if settings.takes_bom and rng.random() < 0.3 else ""
    return (bom + text).encode()


def parts(program="/opt/it's here/agent-memory"):
    return Parts(Home(), Program(program, {"AGENT_MEMORY_HOME": "/my store"}), Connections(Home()))


def settings_files():
    """Return every agent's files for hooks and the MCP server, by path."""
    files = (
        f for a in AGENTS.values() for p in (HOOKS, MCP) for f in parts().part(a, p).wiring.files
    )
    return {file.path: file for file in files if isinstance(file, SettingsFile)}


def execute(make_job, *arguments, **options):
    """Make and run a job for every agent, and check that nothing goes wrong."""
    for agent in AGENTS.values():
        assert make_job(parts(**options), agent, *arguments).execute() == []


def write_user_files(home, rng):
    """Create most of the settings files, with various modes, and some as links."""
    for number, (path, settings) in enumerate(settings_files().items()):
        if rng.random() < 0.85:
            path.parent.mkdir(parents=True, exist_ok=True)
            if rng.random() < 0.3:
                path.symlink_to(os.path.relpath(home / f"dotfile {number}", path.parent))
            path.write_bytes(user_file(settings, rng))
            path.chmod(rng.choice([0o600, 0o644, 0o664]))


def is_subsequence(part, whole):
    rest = iter(whole)
    return all(each in rest for each in part)


@pytest.mark.parametrize("seed", range(12))
def test_setup_then_uninstall_gives_back_every_byte_mode_and_link(home, seed):
    write_user_files(home, random.Random(seed))
    before = tree(home)
    execute(actions.setup_job, actions.SetupOptions())
    wired = tree(home)
    for path, (content, *mode_and_link) in before.items():
        assert list(wired[path][1:]) == mode_and_link
        if content and path in settings_files():
            assert b"agent-memory" in wired[path][0]
            assert is_subsequence(b"".join(content.split()), wired[path][0])
            assert wired[Path(f"{path}.agent-memory.bak")][0] == content
            if content.count(b"\r\n") == content.count(b"\n") > 0:
                assert b"\n" not in wired[path][0].replace(b"\r\n", b"")
    execute(actions.setup_job, actions.SetupOptions())
    assert tree(home) == wired
    if seed % 2:
        execute(actions.update_job, program="/moved/agent-memory")
        assert not any(b"s here" in (content or b"") for content, *_ in tree(home).values())
    execute(actions.uninstall_job, ())
    assert tree(home) == before


@pytest.mark.parametrize("seed", range(12))
def test_after_a_change_of_the_persons_uninstall_removes_only_our_entries(home, seed):
    write_user_files(home, random.Random(seed))
    files = {path: file for path, file in settings_files().items() if path.exists()}
    before = {path: path.read_bytes() for path in files}
    execute(actions.setup_job, actions.SetupOptions())
    for path in files:
        path.write_bytes(path.read_bytes() + b" ")
    execute(actions.uninstall_job, ())
    for path, file in files.items():
        content = path.read_bytes()
        assert file.parse(content).data == file.parse(before[path]).data
        assert is_subsequence(b"".join(before[path].split()), content)
        assert b"agent-memory" not in content


values = st.recursive(
    st.none() | st.integers(0, 9) | st.text('a"\\/*,}\n', max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=8,
)


@given(st.dictionaries(st.sampled_from("abc"), values), st.randoms(use_true_random=False), values)
def test_an_edit_to_json_does_what_it_would_to_the_data_and_keeps_comments(data, rng, value):
    document = JsonDocument(styled_json(data, rng, comments=True))
    assert document.data == data
    for _ in range(4):
        keys, parent = (), data
        while inner := [
            k for k in _keys(parent) if isinstance(parent[k], dict | list) and rng.random() < 0.5
        ]:
            keys, parent = (*keys, inner[0]), parent[inner[0]]
        scalars = [key for key in _keys(parent) if not isinstance(parent[key], dict | list)]
        remarks = document.text.count("remark")
        if scalars and rng.random() < 0.6:
            key = rng.choice(scalars)
            parent.pop(key)
            document.remove((*keys, key))
        elif isinstance(parent, list):
            parent.append(json.loads(json.dumps(value)))
            document.append(keys, value)
        else:
            key = rng.choice([*scalars, f"new{len(document.text)}"])
            parent[key] = json.loads(json.dumps(value))
            document.put((*keys, key), value)
        assert (document.data, document.text.count("remark")) == (data, remarks)


def _keys(container):
    return list(container) if isinstance(container, dict) else range(len(container))


def test_new_json_follows_the_files_indentation_and_commas():
    document = JsonDocument('{\n\t"a": [1, 2], // one\n\t"b": {},\n}')
    document.append(("a",), 3)
    document.set(("b", "c", "d"), True)
    document.set(("e",), 0)
    assert document.text == (
        '{\n\t"a": [1, 2, 3], // one\n'
        '\t"b": {\n\t\t"c": {\n\t\t\t"d": true\n\t\t}\n\t},\n\t"e": 0,\n}'
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n  "a": 1\n  "b": 2\n}', "expected `,` or `}` (at line 3, column 3)"),
        ("{\n  a: 1}", "expected a key in double quotes (at line 2, column 3)"),
        ('{"a": [1,, 2]}', "expecting value (at line 1, column 10)"),
        ('{"a": "cut', "unterminated string starting (at line 1, column 7)"),
        ('{"a": 1} /* open', "expected nothing more (at line 1, column 10)"),
        ("[]", "expected a JSON object (at line 1, column 1)"),
        ('{"a":' * 5000, "it is nested too deeply"),
    ],
)
def test_json_that_cannot_be_parsed_says_where(text, message):
    with pytest.raises(SettingsError) as raised:
        JsonDocument(text)
    assert str(raised.value) == message


@pytest.mark.parametrize(
    "text",
    [
        'mcp_servers = { notes = { command = "notes" } }\nmodel = "big"\n',
        'mcp_servers.notes.command = "notes"\npermission.deny = []\nmodel = "big"\n',
        '[mcp_servers.a]\ncommand = "a"\n[ui]\nx = 1\n[mcp_servers.b]\ncommand = "b"\n',
    ],
    ids=["inline", "dotted", "out of order"],
)
def test_toml_tables_in_any_form_keep_their_meaning(home, text):
    config = home / ".grok/config.toml"
    config.parent.mkdir()
    config.write_text(text)
    assert actions.setup_job(parts(), AGENTS["grok"], actions.SetupOptions()).execute() == []
    data = tomllib.loads(config.read_text())
    assert data["mcp_servers"].pop("agent-memory")["env"] == {"AGENT_MEMORY_HOME": "/my store"}
    assert data["permission"].pop("allow") == ["MCPTool(agent-memory__*)"]
    assert {key: value for key, value in data.items() if value} == tomllib.loads(text)
