"""Generates the memories for the store in which searches and hooks are timed."""

import random

from agent_memory.app.stores import open_store
from agent_memory.core.config import Config
from agent_memory.memory import word_index
from agent_memory.memory.embedding import embed
from agent_memory.memory.model import TYPES, Link, folder_of
from agent_memory.memory.service import Memories, Metadata
from agent_memory.store.caller import Caller
from agent_memory.store.privacy import OWNER
from benchmarks.product import Product
from benchmarks.vectors import SyntheticVectors
from pipeline.embedding.model import DEFAULT_MODEL

MEMORIES = 5000
PINNED = 3
MAX_CHARS = 1000


def add_memories(product: Product, synthetic: SyntheticVectors, seed: int) -> None:
    """Fill the store with memories and their vectors, unless it already has memories.

    All of them apply to the latest session's project, and take their text from the history.
    """
    project = product.json("sessions", "--limit", "1")["sessions"][0]["project"]
    with open_store(product.store, Config(), OWNER) as store, store.knowledge.writing() as sql:
        if word_index.size(sql):
            return
        memories = Memories(store, Caller(project=project))
        rng = random.Random(seed)
        ids: list[str] = []
        for number, text in enumerate(rng.choices(product.messages(), k=MEMORIES)):
            path = f"{folder_of(rng.choice(['', project]))}/topic-{number}.md"
            relation = rng.choice(["supersedes", "supports", "contradicts"])
            links = [Link(relation, rng.choice(ids))] if number % 10 == 9 else []
            metadata = Metadata(type=rng.choice(TYPES), links=links)
            ids.append(memories.create(path, text.strip()[:MAX_CHARS], metadata).id)
        for id in ids[:PINNED]:
            memories.pin(id)
        waiting = word_index.unembedded(sql, DEFAULT_MODEL, MEMORIES)
        embed(store.knowledge, DEFAULT_MODEL, synthetic.encode, waiting, MEMORIES * MAX_CHARS)
