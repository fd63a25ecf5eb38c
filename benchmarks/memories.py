"""Memories for the store in which searches and hooks are timed."""

import random

from agent_memory.app.stores import open_store
from agent_memory.core.config import Config
from agent_memory.memory import vectors, word_index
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


def remember(product: Product, synthetic: SyntheticVectors, seed: int) -> None:
    """All apply to the latest session's project, and have the words of the history's messages."""
    project = product.json("sessions", "--limit", "1")["sessions"][0]["project"]
    with open_store(product.store, Config(), OWNER) as shelf, shelf.knowledge.writing() as sql:
        if word_index.size(sql):
            return
        memories, chance = Memories(shelf, Caller(project=project)), random.Random(seed)
        made: list[str] = []
        for number, text in enumerate(chance.choices(product.messages(), k=MEMORIES)):
            path = f"{folder_of(chance.choice(['', project]))}/topic-{number}.md"
            relation = chance.choice(["supersedes", "supports", "contradicts"])
            links = [Link(relation, chance.choice(made))] if number % 10 == 9 else []
            facts = Metadata(chance.choice(TYPES), links)
            made.append(memories.create(path, text.strip()[:MAX_CHARS], facts).id)
        for id in made[:PINNED]:
            memories.pin(id)
        waiting = word_index.unembedded(sql, DEFAULT_MODEL, MEMORIES)
        vectors.embed(shelf.knowledge, DEFAULT_MODEL, synthetic, waiting, MEMORIES * MAX_CHARS)
