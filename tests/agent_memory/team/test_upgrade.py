"""A server's copy follows a session that a new version of its source has read again."""

from contextlib import closing

from agent_memory.core.home import Home
from sinks.sqlite.database import connect
from sinks.sqlite.history import SqliteHistory, all_sessions
from sinks.sqlite.session_copies import copies_of
from tests.agent_memory.team.histories import Space
from tests.sinks.readings import part, read, said
from tests.support import turns_by_session


def send(space, since):
    """Send what changed after a sequence number, check the copy, and return the next number."""
    with closing(connect(Home().history)) as db:
        history = SqliteHistory(db)
        [session] = all_sessions(db)
        space.receive(*copies_of(history, session, since))
        assert space.turns() == turns_by_session(history)
        return session.seq


def test_the_copy_gains_new_turns_places_and_kinds(backend):
    space = Space(backend)
    result = said("rejected", 2, "tool_result")
    read([said("heartbeat", 1), result, said("otter", 3, "context"), said("done", 4, "assistant")])
    sent = send(space, 0)
    space.embed()
    new = [said("heartbeat", 1, "context"), result, part(result, "heron"), said("otter", 3)]
    new.append(said("done", 4, "assistant"))
    read(new, size=1, stop=3)
    sent = send(space, sent)
    read(new)
    send(space, sent)
    assert space.texts() == {"any:s": ["heartbeat", "rejected", "heron", "otter", "done"]}
    assert set(space.scores("heartbeat", "heron", "otter")) == {"heron", "otter"}
    assert sorted(space.embed()) == ["heron", "otter"]
    assert space.count("vectors") == space.count("messages") == 3
