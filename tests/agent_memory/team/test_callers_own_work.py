"""With a team server, a caller's search and start note are as they are on one machine."""

from datetime import timedelta

from agent_memory.app.hook_context import session_start
from tests import support
from tests.agent_memory.team.task_member import TaskMember
from tests.agent_memory.team.test_reading import conversation_on, edit, share_and_upload
from tests.support import START


def test_the_servers_copy_of_the_callers_context_is_left_out_too(server, monkeypatch):
    ana = server.machine("ana")
    own = conversation_on(ana, "own").say("Paint the zeppelin red.")
    own.write(
        {"type": "system", "subtype": "compact_boundary", "content": "Conversation compacted"}
    )
    own.say("Which zeppelin colour?").call("Bash", {"command": "grep zeppelin log"}, "nothing")
    share_and_upload(server, ana)
    with ana:
        assert "colour" in support.call_tool("search", query="zeppelin")
        monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "own")
        _, heading, quoted, *_ = support.call_tool("search", query="zeppelin").splitlines()
        everywhere = support.call_tool("search", query="zeppelin", **{"in": "all"})
    assert heading.endswith("user (earlier in this session)")
    assert quoted == "> Paint the zeppelin red."
    assert ("colour" in everywhere, "grep" in everywhere) == (False, False)


def test_a_teammates_checkpoint_is_found(server):
    ana = TaskMember(server.machine("ana"), shares="team")
    id = ana.create()
    ana("checkpoint_iteration", summary="The migration deadlocks")
    with server.machine("ben"):
        assert id in support.call_tool("search", query="deadlock")


def test_a_teammates_work_on_this_branch_comes_before_newer_runs(server, monkeypatch):
    monkeypatch.setattr(session_start, "TEAM_SECONDS", 60)
    ana = server.machine("ana")
    edit(conversation_on(ana, "work", branch="coupons").say("Add coupons."), "cart.py")
    for number in range(1, 4):
        later = START + timedelta(hours=number)
        edit(conversation_on(ana, f"other{number}", start=later).say(f"Fix {number}."), "a.py")
        conversation_on(ana, f"run{number}", start=later + timedelta(days=1)).say("2+2?", "4")
    share_and_upload(server, ana)
    ben = server.machine("ben")
    shop = ben.clone()
    (shop / ".git/HEAD").write_text("ref: refs/heads/coupons\n")
    with ben:
        note = session_start.start_note(str(shop), "codex:new", 9500)
    assert note.index("Add coupons.") < note.index("Fix 3.")
    assert "2+2" not in note
