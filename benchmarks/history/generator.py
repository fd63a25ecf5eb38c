"""Generates a home of Claude Code and Codex sessions, the same for the same size and seed."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from benchmarks.figures import MB
from benchmarks.history.text import Text
from benchmarks.history.transcripts import START, ClaudeTranscript, CodexTranscript, Transcript

MEDIAN_SESSION_BYTES = 250_000
SESSION_SPREAD = 1.6  # of the logarithm: a few sessions hold most of the bytes
LARGEST_SESSION_SHARE = 0.1
PROJECTS = 12


@dataclass
class Counts:
    """What was written, and so what capture should find."""

    sessions: int = 0
    bytes: int = 0
    prose_bytes: int = 0
    turns: Counter[str] = field(default_factory=Counter)  # by kind


def generate(home: Path, megabytes: float, seed: int = 0) -> Counts:
    """Write about this many megabytes of transcripts under `home`, and return their counts."""
    text = Text(seed)
    counts = Counts()
    total = megabytes * MB
    projects = [text.name() for _ in range(PROJECTS)]
    while counts.bytes < total:
        bytes_left = total - counts.bytes
        agent = text.random.choice((ClaudeTranscript, CodexTranscript))
        at = START + timedelta(days=180 * counts.bytes // total, hours=text.random.randrange(12))
        transcript = agent(home, text.id(), text.random.choice(projects), at)
        size = text.size(MEDIAN_SESSION_BYTES, SESSION_SPREAD)
        _write_exchange(transcript, text, counts)
        while transcript.size < min(size, total * LARGEST_SESSION_SHARE, bytes_left):
            _write_exchange(transcript, text, counts)
        counts.sessions += 1
        counts.bytes += transcript.size
    return counts


def _write_exchange(transcript: Transcript, text: Text, counts: Counts) -> None:
    """Write a prompt, the thinking and tool calls that it leads to, and the answer."""

    def prose(kind: str, median_words: int) -> str:
        said = text.prose(median_words)
        counts.turns[kind] += 1
        counts.prose_bytes += len(said)
        return said

    image = text.opaque(250_000) if text.random.random() < 0.01 else None
    if image:
        counts.turns["context"] += 1  # the image's placeholder
    transcript.prompt(prose("user", 25), image)
    for _ in range(text.size(6, 0.8)):
        if text.random.random() < 0.4:
            transcript.think(text.prose(40), text.opaque(900))
            counts.turns["thinking"] += 1
        if text.random.random() < 0.4:
            transcript.reply(prose("assistant", 15))
        transcript.call(f"rg {text.name()} {text.code(100)}", f"ok\n{text.code(2000)}")
        counts.turns.update(("tool_call", "tool_result"))
    transcript.reply(prose("assistant", 90))
    transcript.flush()
