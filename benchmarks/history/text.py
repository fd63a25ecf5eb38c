"""Generates prose, code and identifiers with realistic statistics and no meaning."""

import base64
import random
import uuid
from itertools import accumulate

VOCABULARY = 30_000
CODE_FILES = 400
LINES_PER_FILE = 100

# The most frequent words, in order. The rest of the vocabulary is made up.
_COMMON_WORDS = """the to a and is of in it that for this i with not on we be so as now but if are
    can from test file when error should function then change run code all there fix check call
    value use add type return case line new data config build update request path user import
    module method class name string list server query cache schema branch commit fail pass read
    write handle response client field default missing option version table index session timeout
    retry token parse output input script package install migration database connection thread
    lock queue worker event message state memory buffer stream format header route handler model
    view component render deploy release review merge conflict refactor remove rename replace
    expected actual instead because before after still already only again first last empty invalid
    slow broken""".split()  # noqa: SIM905
_SYLLABLES = [start + vowel for start in "bcdfghklmnprstvz" for vowel in "aeiou"]
_CODE_LINES = (
    "def {0}(self, {1}, {2}=None):",
    "        {0} = self.{1}({2})",
    "        if {0} is not None and len({1}) > {n}:",
    '            raise ValueError(f"unexpected {0}: {{{1}!r}}")',
    "        for {0} in sorted({1}.values()):",
    "            {0}.append({1}[{n}])",
    "        return {0}",
    "from {0} import {1}",
    "src/{0}/{1}.py:{n}: in {2}",
    "tests/test_{0}.py::test_{1} PASSED",
    "        # {prose}",
    "",
)


class Text:
    """A seeded source of random text, whose word frequencies follow Zipf's law."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        words = dict.fromkeys(_COMMON_WORDS)
        while len(words) < VOCABULARY:
            words["".join(self.random.choices(_SYLLABLES, k=self.random.randint(2, 4)))] = None
        self._words = list(words)
        self._zipf = list(accumulate(1 / (rank + 2.7) for rank in range(VOCABULARY)))
        # `code` returns slices of this, which is much quicker than generating each one.
        self._code = "\n".join(self._code_file() for _ in range(CODE_FILES))

    def size(self, median: float, spread: float) -> int:
        """Draw a log-normal size: mostly near the median, and now and then many times it."""
        return max(1, round(median * self.random.lognormvariate(0, spread)))

    def prose(self, median_words: int) -> str:
        """Return some sentences, whose number of words varies around the median."""
        sentences = []
        left = self.size(median_words, 0.9)
        while left > 0:
            words = self._draw(self.random.randint(5, 18))
            if self.random.random() < 0.2:
                words[-2] = f"`{self.name()}`"
            sentences.append(" ".join(words).capitalize() + ".")
            left -= len(words)
        return " ".join(sentences)

    def code(self, median_bytes: int) -> str:
        """Return a piece of code or tool output, whose size varies around the median."""
        size = min(self.size(median_bytes, 1.3), 60_000)  # agents cut longer output
        start = self.random.randrange(len(self._code) - size)
        return self._code[start : start + size]

    def name(self) -> str:
        """Return an identifier of two words."""
        return "_".join(self._draw(2))

    def id(self) -> str:
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def opaque(self, median_bytes: int) -> str:
        """Return random base64, to stand for an image, a signature or encrypted reasoning."""
        return base64.b64encode(self.random.randbytes(self.size(median_bytes, 0.6))).decode()

    def _draw(self, count: int) -> list[str]:
        return self.random.choices(self._words, cum_weights=self._zipf, k=count)

    def _code_file(self) -> str:
        """Return a file of code that reuses a few names, so that it compresses like real code."""
        names = [self.name() for _ in range(30)]
        return "\n".join(
            line.format(
                *self.random.sample(names, 3),
                n=self.random.randrange(500),
                prose=" ".join(self._draw(9)),
            )
            for line in self.random.choices(_CODE_LINES, k=LINES_PER_FILE)
        )
