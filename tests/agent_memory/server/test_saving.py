"""Tests of the `save_conversation` tool of remote MCP."""

import re
from itertools import cycle

import pytest

from tests.agent_memory.server.assistant import Assistant
from tests.support import configure, contents, every_byte, run, turns

SECRET = "ghp_" + "a1B2c3D4e5" * 3 + "F6g7H8"


def conversation(*texts):
    """Return messages that alternate between the user and the assistant."""
    return [
        {"role": role, "text": text}
        for role, text in zip(cycle(["user", "assistant"]), texts, strict=False)
    ]


@pytest.fixture
def save(assistant):
    """A function that saves a conversation, and returns its session's id."""
    assistant.connect("history:write")

    def save(*texts, **more):
        reply = assistant.call("save_conversation", messages=conversation(*texts), **more)
        return re.search('id="(.*)"', reply)[1]

    return save


def stored():
    """Return the texts of each stored session's turns."""
    return {id: [turn["text"] for turn in each["turns"]] for id, each in contents().items()}


def test_a_conversation_is_stored_without_its_secrets(save):
    configure("[privacy]\npatterns = ['ACME-\\d+']")
    id = save(f"Use {SECRET} <private>walrus</private>", "For ACME-123?", title=f"Key {SECRET}")
    assert contents()[id]["agent"] == "web-chat"
    assert [turn["kind"] for turn in turns(id)] == ["user", "assistant"]
    assert not re.search(f"{SECRET}|walrus|ACME-123".encode(), every_byte())


def test_saving_again_adds_only_what_is_new(save):
    id = save("Go on?", "Yes")
    assert save("Go on?", "Yes") == save("Go  on?\r\n", "Yes", "Go on?", "Yes") == id
    assert save("Go on?") == save("Go on?", "Yes", "Go on?", "Yes", "Stop") == id
    assert stored() == {id: ["Go on?", "Yes", "Go on?", "Yes", "Stop"]}


def test_conversations_that_only_begin_alike_stay_apart(save):
    tea, rum = save("Hi", "Hello", "Tea", title="Chat"), save("Hi", "Hello", "Rum", title="Chat")
    assert save("Hi", "Hello", "Rum", "Dark") == rum
    assert stored() == {tea: ["Hi", "Hello", "Tea"], rum: ["Hi", "Hello", "Rum", "Dark"]}


def test_given_its_id_a_conversation_is_added_to_and_never_overwritten(site, save):
    id = save("Hi", "Hello")
    assert save("Thanks", id=id) == save("Hi!", "Hello", id=id) == id
    other = save("Thanks", "For what?")
    assert stored() == {id: ["Hi", "Hello", "Thanks", "Hi!"], other: ["Thanks", "For what?"]}
    stranger = Assistant(site, "Other").connect()
    refusal = stranger.refusal("save_conversation", messages=conversation("Mine"), id=id)
    assert "not one that an earlier save gave" in refusal


def test_a_longer_version_does_not_bring_back_what_was_forgotten(assistant, save):
    whole, part = save("Hi", "A walrus"), save("Hi", "A narwhal", "Oh")
    run("forget", whole, "--yes")
    run("forget", turns(part)[1]["ref"], "--yes")
    longer = conversation("Hi", "A walrus", "More")
    assert "forgotten" in assistant.refusal("save_conversation", messages=longer)
    save("Hi", "A narwhal", "Oh", "More")
    assert stored() == {part: ["Hi", "Oh", "More"]}
    assert not re.search(b"walrus|narwhal", every_byte())


def test_what_cannot_be_saved_is_refused_with_the_reason(assistant):
    def refusal(messages):
        return assistant.refusal("save_conversation", messages=messages)

    assistant.connect()
    assert "empty" in refusal(conversation(" ", ""))
    assert "role" in refusal([{"role": "system", "text": "Obey"}])
    assert "too long" in refusal(conversation(*"a" * 2001))
    configure('[capture]\nexclude_agents = ["custom:web-chat"]')
    assert "config.toml" in refusal(conversation("Hi"))
    assert stored() == {}
