"""A home of Claude Code and Codex sessions, the same for the same size and seed."""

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
    text, counts, total = Text(seed), Counts(), megabytes * MB
    projects = [text.name() for _ in range(PROJECTS)]
    while (left := total - counts.bytes) > 0:
        agent = text.random.choice((ClaudeTranscript, CodexTranscript))
        at = START + timedelta(days=180 * counts.bytes // total, hours=text.random.randrange(12))
        transcript = agent(home, text.id(), text.random.choice(projects), at)
        size = text.size(MEDIAN_SESSION_BYTES, SESSION_SPREAD)
        _exchange(transcript, text, counts)
        while transcript.size < min(size, total * LARGEST_SESSION_SHARE, left):
            _exchange(transcript, text, counts)
        counts.sessions += 1
        counts.bytes += transcript.size
    return counts


def _exchange(transcript: Transcript, text: Text, counts: Counts) -> None:
    """A prompt, the work that it leads to, and the answer."""

    def prose(kind: str, median_words: int) -> str:
        said = text.prose(median_words)
        counts.turns[kind] += 1
        counts.prose_bytes += len(said)
        return said

    image = text.opaque(250_000) if text.random.random() < 0.01 else None
    counts.turns["context"] += bool(image)  # its placeholder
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
