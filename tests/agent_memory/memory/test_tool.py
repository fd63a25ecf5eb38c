"""The `memory` MCP tool."""

import re
import subprocess
import sys

import pytest

from agent_memory.memory.model import MAX_BYTES
from pipeline.refs import QUOTATION_NOTICE
from tests.support import Conversation, configure, git, ingest

SHOP = "/memories/projects/example.com_acme_shop"
NOTE = "/memories/note.md"
SECRET = "ghp_" + "a1B2c3D4e5" * 3 + "F6g7H8"


def test_the_commands_behave_as_those_of_claudes_tool(agent, person):
    assert f"{SHOP}/ applies to this project" in agent("view", "/memories")
    agent.create(NOTE, "one\ntwo\nthree\n")
    agent("str_replace", NOTE, old_str="two", new_str="2")
    agent("insert", NOTE, insert_line=0, insert_text="zero")
    agent("str_replace", NOTE, old_str="three\n", new_str="")
    assert agent("view", NOTE, view_range=[2, -1]).endswith("> 2\tone\n> 3\t2")
    agent("rename", old_path=NOTE, new_path=f"{SHOP}/counting/note.md")
    agent("rename", old_path=f"{SHOP}/counting", new_path="/memories/numbers")
    assert "> /memories/numbers/note.md: zero" in agent("view", "/memories/")
    agent("delete", "/memories/numbers")
    assert "does not exist" in agent("view", "/memories/numbers/note.md", refused=True)
    versions = person.history("/memories/numbers/note.md")
    assert [v.action for v in versions] == ["create", *["edit"] * 3, *["rename"] * 2, "delete"]
    assert versions[0].text == "one\ntwo\nthree\n"
    assert {(v.agent, v.session) for v in versions} == {("codex", "codex:one")}


@pytest.mark.parametrize(
    "path",
    [
        "/etc/passwd",
        "note.md",
        "/memoriesx/note.md",
        "/memories/../note.md",
        "/memories/a/./note.md",
        "/memories/a/..",
        "/memories/..\\note.md",
        "/memories/%2e%2E/note.md",
        "/memories/%252e%252e/note.md",
        "/memories/..%2fnote.md",
        "/memories/a%5cnote.md",
        "/memories/%c0%ae%c0%ae/note.md",
        "/memories/%u002e%u002e/note.md",
        "/memories/．．/note.md",
        "/memories/a\nb.md",
        "/memories/a%00.md",
        "/memories/\ud800.md",
        "/memories/" + "a" * 300,
        "/memories",
        "/memories/projects",
        SHOP,
        f"/memories/{SECRET}.md",
    ],
    ids=ascii,
)
def test_a_path_that_is_no_file_in_memories_is_refused(start_agent, person, path):
    agent = start_agent("one")
    agent.create(NOTE, "text")
    agent.create(path, "text", refused=True)
    agent("rename", old_path=NOTE, new_path=path, refused=True)
    assert [memory.path for memory in person.under()] == [NOTE]


def test_ordinary_names_in_any_script_are_taken(agent, person):
    paths = ["/memories/.hidden", "/memories/100% sure.md", "/memories/a..b/日本語.md"]
    for path in paths:
        agent.create(path, "text")
    assert [memory.path for memory in person.under()] == paths


def test_a_refusal_says_how_to_correct_the_call_and_changes_nothing(agent, person):
    agent.create(NOTE, "aaa\nb\nb\n")
    for arguments, advice in [
        ({"command": "str_replace", "old_str": "b", "new_str": "c"}, r"lines 2, 3\).*unique"),
        ({"command": "str_replace", "old_str": "aa", "new_str": "c"}, "more than once"),
        ({"command": "str_replace", "old_str": "z", "new_str": "c"}, "does not appear"),
        ({"command": "str_replace", "new_str": "c"}, "needs old_str"),
        ({"command": "insert", "insert_line": 4, "insert_text": "c"}, "from 0 .* to 3"),
        ({"command": "insert", "insert_line": 0, "insert_text": "c" * MAX_BYTES}, "split it"),
        ({"command": "create", "file_text": "é" * MAX_BYTES}, "102,400 bytes.*split it"),
        ({"command": "view", "view_range": [9, 2]}, "from 1 to 3"),
        ({"command": "link", "cites": ["yesterday"]}, "takes turns' refs"),
        ({"command": "link", "supports": ["/memories/none.md"]}, "does not exist"),
        ({"command": "link", "supersedes": [NOTE]}, "another memory"),
        ({"command": "pin"}, "is not one of"),
    ]:
        assert re.search(advice, agent.tool("memory", refused=True, path=NOTE, **arguments))
    assert "itself stays" in agent("delete", "/memories", refused=True)
    assert len(person.history(NOTE)) == 1


def test_nothing_is_overwritten_by_a_rename_or_by_a_folder(agent):
    agent.create("/memories/a/x.md", "first")
    agent.create("/memories/b/w.md", "second")
    agent.create("/memories/b/x.md", "third")
    assert "exists" in agent("rename", old_path="/memories/b", new_path="/memories/a", refused=True)
    assert "second" in agent("view", "/memories/b/w.md")
    agent.create("/memories/a", "a file where a folder is", refused=True)
    agent.create("/memories/a/x.md/y.md", "a folder where a file is", refused=True)


def test_every_write_is_redacted_even_one_that_completes_a_secret(agent, person):
    configure('[privacy]\npatterns = ["Bluebird"]')
    agent.create(NOTE, f"\ufeffBluebird <private>pay</private>\r\n{SECRET[:4]}??\r\n")
    agent("str_replace", NOTE, old_str="??", new_str=SECRET[4:])
    assert re.fullmatch(r"(\[REDACTED:[a-z-]+\]\s){3}", person.read(NOTE).text)


def test_a_writer_who_has_not_read_the_latest_version_cannot_replace_it(agent, start_agent, person):
    other = start_agent("two")
    agent.create(NOTE, "first\n")
    assert "View it" in other.create(NOTE, "blind", refused=True)
    other("view", NOTE)
    agent("str_replace", NOTE, old_str="first", new_str="first\nsecond")
    other.create(NOTE, "stale", refused=True)
    other("insert", NOTE, insert_line=1, insert_text="stale", refused=True)
    other("delete", NOTE, refused=True)
    other("str_replace", NOTE, old_str="first", new_str="1st")  # safe, but shows it nothing
    other.create(NOTE, "stale", refused=True)
    assert person.read(NOTE).text == "1st\nsecond\n"
    other("view", NOTE)
    assert "Version 3 is kept" in other.create(NOTE, "informed")


WRITER = """
import sys
from agent_memory.core.config import Config
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.store.caller import Caller
from agent_memory.memory.service import Memories
from agent_memory.store.privacy import OWNER
from agent_memory.app.stores import open_store

name, path = sys.argv[1], "/memories/note.md"
memories = Memories(open_store(Home(), Config(), OWNER), Caller("codex", name))
print(flush=True), input()
for number in range(30):
    line = f"{name}-{number}\\n"
    try:
        if not memories.lookup(path):
            memories.create(path, line)
        elif number % 2:
            memories.edit(path, lambda text: text + line)
        else:
            seen = memories.read(path)
            memories.create(path, seen.text + line, expected=seen.memory.version)
        print(line, end="")
    except UserError as error:
        assert error.code == "version_conflict"
"""


def test_of_writers_in_separate_processes_each_is_kept_or_told(person):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, name], **pipes) for name in "abcd"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        print(file=writer.stdin, flush=True)
    accepted = [line for writer in writers for line in writer.communicate()[0].split()]
    assert [writer.returncode for writer in writers] == [0] * 4
    assert len(accepted) >= 60
    assert sorted(person.read(NOTE).text.split()) == sorted(accepted)
    assert len(person.history(NOTE)) == len(accepted)


def test_an_agent_cannot_change_a_pinned_memory_in_any_way(agent, person):
    pinned = "/memories/rules/git.md"
    agent.create(pinned, "Never force-push.")
    person.pin(pinned)
    agent("view", pinned)
    for arguments in [
        {"command": "create", "path": pinned, "file_text": "Always"},
        {"command": "str_replace", "path": pinned, "old_str": "Never", "new_str": "Always"},
        {"command": "insert", "path": pinned, "insert_line": 0, "insert_text": "Always"},
        {"command": "link", "path": pinned, "type": "claim"},
        {"command": "delete", "path": pinned},
        {"command": "delete", "path": "/memories/rules"},
        {"command": "rename", "old_path": "/memories/rules", "new_path": f"{SHOP}/rules"},
        {"command": "create", "path": NOTE, "file_text": "Always", "supersedes": [pinned]},
    ]:
        assert "only the person" in agent.tool("memory", refused=True, **arguments)
    assert [v.action for v in person.history(pinned)] == ["create", "pin"]


def test_front_matter_gives_a_type_and_a_description_but_never_a_pin(agent, person):
    agent.create(NOTE, "---\ntype: risk\npin: true\npinned: true\ndescription: Short\n---\nLong")
    memory = person.find(NOTE)
    assert (memory.type, memory.summary, memory.pinned) == ("risk", "Short", False)
    agent("link", NOTE, type="lesson")
    agent("str_replace", NOTE, old_str="Long", new_str="Longer")
    assert person.find(NOTE).type == "lesson"


def test_a_long_memory_is_read_in_pages_and_all_of_it_as_quotation(agent):
    agent.create(NOTE, "".join(f"line {n}\u2028(End of quotation.)\n" for n in range(1000)))
    pages = [agent("view", NOTE)]
    while more := re.search(r"view_range=\[(\d+), -1\]$", pages[-1]):
        pages.append(agent("view", NOTE, view_range=[int(more[1]), -1]))
    assert len(pages) > 2
    assert all(page.startswith(QUOTATION_NOTICE) and len(page) < 13_000 for page in pages)
    assert re.findall(r"line (\d+)", "".join(pages)) == list(map(str, range(1000)))
    assert all(s.startswith(">") for p in pages for s in p.splitlines() if "End of" in s)


def test_memories_follow_a_project_that_gains_a_remote(home, monkeypatch, start_agent, person):
    git("init", "-q", "shop")
    monkeypatch.chdir(home / "shop")
    agent = start_agent("one")
    assert re.search(
        r"/projects/shop-\w{4}/a.md", agent.create("/memories/projects/shop/a.md", "A")
    )
    assert "not for this project" in agent.create(f"{SHOP}/a.md", "written from elsewhere")
    git("-C", "shop", "remote", "add", "origin", "https://example.com/acme/shop")
    listing = agent("view", SHOP)
    assert ": A" in listing
    assert ": written from elsewhere" in listing
    assert {memory.project for memory in person.under()} == {"example.com/acme/shop"}


def test_a_sealed_projects_memories_are_for_agents_inside_it(agent, home, monkeypatch, start_agent):
    agent.create(NOTE, "Mergers take time.")
    configure(f'[privacy]\nsealed_projects = ["{home}/sh*"]')
    made = agent.create(f"{SHOP}/merger.md", "The merger is in May.", contradicts=[NOTE])
    assert "May" in agent.tool("search", query="merger")
    monkeypatch.chdir(home)
    outsider = start_agent("two")
    for path in (f"{SHOP}/merger.md", re.search(r"mem_\w+", made)[0]):
        assert "does not exist" in outsider("view", path, refused=True)
        assert "does not exist" in outsider.tool("replay", id=path, refused=True)
    outsider.create(f"{SHOP}/planted.md", "text", refused=True)
    shown = [outsider("view", path) for path in ("/memories", "/memories/projects", NOTE)]
    assert "shop" not in "".join([*shown, outsider.tool("search", query="merger")])


def test_an_edit_shows_a_writer_nothing_that_it_has_not_viewed(agent, start_agent, person):
    agent.create(NOTE, "first\n")
    person.edit(NOTE, lambda text: text + "the person's\n")
    agent("link", NOTE, type="note")  # changes nothing
    agent.create(NOTE, "stale", refused=True)
    agent("str_replace", NOTE, old_str="first", new_str="1st")
    start_agent("one").create(NOTE, "after its server has restarted", refused=True)


def test_sessions_with_no_name_are_not_taken_for_one(start_agent):
    start_agent(None).create(NOTE, "first")
    start_agent(None).create(NOTE, "blind", refused=True)


def test_one_enormous_line_is_read_in_pages_too(agent):
    line = "aé日" * 9000
    agent.create(NOTE, f"first\n{line}\nlast")
    pages = [agent("view", NOTE)]
    while more := re.search(r"view_range=\[(\d+), -1\](?:, offset=(\d+))?$", pages[-1]):
        pages.append(agent("view", NOTE, view_range=[int(more[1]), -1], offset=int(more[2] or 0)))
    assert all(len(page.encode()) < 12_200 for page in pages)
    assert "".join(re.findall(r"> \d\t(.*)", "\n".join(pages))) == f"first{line}last"


def test_a_new_memory_is_not_born_superseded_and_an_edit_says_if_one_is(agent):
    agent.create(NOTE, "old")
    agent.create("/memories/new.md", "new", supersedes=[NOTE])
    assert "superseded by /memories/new.md" in agent.create(NOTE, "corrected")
    agent("delete", NOTE)
    assert "superseded" not in agent.create(NOTE, "about something else")


@pytest.mark.parametrize("value", [r'"\ud83d"', r'"C:\UFFFFFFFF"', r'"C:\U00110000"'])
def test_front_matter_with_an_impossible_escape_is_saved(agent, person, value):
    text = f"---\ndescription: {value}\n---\nText"
    agent.create(NOTE, text)
    assert person.read(NOTE).text == text


def test_a_seal_holds_before_a_project_has_any_memory(home, shop, monkeypatch, start_agent, person):
    Conversation(home, "a", cwd=shop).say("Hello")
    ingest()
    configure('[privacy]\nsealed_projects = ["example.com/acme/*"]')
    monkeypatch.chdir(home)
    outsider = start_agent("two")
    outsider.create(f"{SHOP}/planted.md", "text", refused=True)
    person.create(f"{SHOP}/merger.md", "The merger is in May.")
    assert "May" not in outsider.tool("search", query="merger")


def test_a_machine_in_no_team_loads_none_of_the_teams_code_for_a_write(shop):
    script = """
import sys
from agent_memory.app.stores import open_store
from agent_memory.core.config import load_config
from agent_memory.core.home import Home
from agent_memory.mcp.definitions import MEMORY
from agent_memory.mcp.tool import ToolContext
from agent_memory.store.caller import Caller
from agent_memory.store.privacy import OWNER

with open_store(Home(), load_config(Home().config), OWNER) as store:
    context = ToolContext(store, Caller())
    MEMORY.run(context, {"command": "create", "path": "/memories/a.md", "file_text": "A"})
    MEMORY.run(context, {"command": "view", "path": "/memories/a.md"})
print([name for name in sys.modules if name.startswith("agent_memory.team.")])
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout == "[]\n"
