"""The embed stage: what it embeds, on which device, and with which model."""

from contextlib import asynccontextmanager

import pytest

from pipeline.embedding import child, gpu
from pipeline.embedding.model import DEFAULT_MODEL, ModelUnavailableError
from pipeline.embedding.stage import Unembedded, embed_backlog
from pipeline.narration import is_narration

pytestmark = pytest.mark.anyio


class ListBacklog:
    """A `Backlog` in memory, of messages by an assistant."""

    def __init__(self, *texts, model=None):
        self.waiting = [Unembedded(turn, 0, text, "assistant") for turn, text in enumerate(texts)]
        self.model = model
        self.vectors = {}

    async def model_in_use(self):
        return self.model

    async def use_model(self, name):
        self.model = name

    async def size(self):
        return len(self.waiting)

    async def newest(self, count):
        return self.waiting[:count]

    async def store(self, embedded, skipped=()):
        self.vectors |= {each.message.turn: each.vector for each in embedded}
        done = {*(each.message for each in embedded), *skipped}
        self.waiting = [each for each in self.waiting if each not in done]


@pytest.fixture
def requests(monkeypatch, encoder):
    """The texts and the device of each request to the model, which runs in this process."""
    made = []

    class Running:
        async def encode(self, texts, device, may_fall_back):
            made.append((texts, device))
            return encoder.encode_passages(texts)

    @asynccontextmanager
    async def embedder(models, name):
        yield Running()

    monkeypatch.setattr(child, "embedder", embedder)
    return made


async def test_a_repeated_text_is_embedded_once_and_narration_never(requests, prepared_models):
    backlog = ListBacklog(*["The **cache** was stale."] * 200, "Now let me run the tests.")
    assert await embed_backlog(backlog, prepared_models, DEFAULT_MODEL) == 201
    assert [text for texts, _ in requests for text in texts] == ["The cache was stale."]
    assert (sorted(backlog.vectors), backlog.waiting) == (list(range(200)), [])


@pytest.mark.parametrize(
    ("setting", "waiting", "device", "stays"),
    [("auto", 2, "cpu", True), ("auto", 3, "mps", False), ("cpu", 3, "cpu", True),
     ("cuda", 1, "cuda", True)],
)  # fmt: skip
async def test_a_gpu_is_used_only_while_a_backlog_repays_it(
    requests, prepared_models, monkeypatch, setting, waiting, device, stays
):
    monkeypatch.setattr(gpu, "likely_device", lambda: "mps")
    monkeypatch.setattr(gpu, "MIN_MESSAGES", 3)
    waits = []

    async def more():
        waits.append(True)
        return False

    backlog = ListBacklog(*["Done."] * waiting)
    await embed_backlog(backlog, prepared_models, DEFAULT_MODEL, more=more, device=setting)
    assert ([used for _, used in requests], bool(waits)) == ([device], stays)


async def test_the_earlier_model_carries_on_while_the_new_one_cannot_be_had(
    prepared_models, offline
):
    backlog = ListBacklog("The cache was stale.", model=DEFAULT_MODEL)
    with pytest.raises(ModelUnavailableError, match="acme/newer"):
        await embed_backlog(backlog, prepared_models, "acme/newer")
    assert (backlog.model, list(backlog.vectors)) == (DEFAULT_MODEL, [0])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Now let me run the tests.", True),
        ("All tests pass. Let me check the linter.", True),
        ("Next, I'll update the handler.", True),
        ("Now the same for the second file:", True),
        (
            "The deadlock comes from taking the cache's lock inside the pool's. Let me fix it.",
            False,
        ),
        ("I'll use PostgreSQL, because we need transactions.", False),
        ("Now the cache is cleared on every write.", False),
        ("Done. Let me know if the retry limit should be higher.", False),
    ],
)
def test_narration_is_told_from_findings_and_decisions(text, expected):
    assert is_narration("assistant", text) == expected
    assert not is_narration("user", text)
