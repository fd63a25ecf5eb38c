"""Creates a session's files for an agent, without ever replacing one, and reads them back."""

import os
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from pipeline.protocols import Source, Transcript
from sources.writing import Draft, NewFile, WriteError, Writer, marks_of


class FileWriter(Writer):
    """A writer for an agent that keeps each session in files."""

    @abstractmethod
    def files(self, draft: Draft) -> list[NewFile]:
        """Return a session's files, the transcript first. Their content is made when it is read."""

    def destination(self, draft: Draft) -> Path:
        return self.files(draft)[0].path

    def write(self, draft: Draft) -> None:
        """Write each file under a hidden name, check them, and only then give them their names.

        The transcript comes last, so the session appears whole or not at all. Any other file that
        the agent has left behind stays as it is.
        """
        files = self.files(draft)
        with ExitStack() as cleanup:
            staged = [cleanup.enter_context(_staged(file)) for file in files]
            read = tuple(path for path, file in zip(staged, files, strict=True) if file.is_read)
            check_reading(self.source, Transcript(draft.native_id, staged[0], read), draft)
            for path, file in zip(staged[1:], files[1:], strict=True):
                with suppress(FileExistsError):
                    os.link(path, file.path)
            try:
                os.link(staged[0], files[0].path)  # unlike a rename, it fails if the name is taken
            except FileExistsError:
                raise WriteError(f"{files[0].path} exists, and is left as it is.") from None


def check_reading(source: Source, transcript: Transcript, draft: Draft) -> None:
    """Raise WriteError unless a transcript is read without damage, as exactly a draft's turns."""
    keys: Counter[int] = Counter()
    is_damaged = False
    for batch in source.read(transcript, None):
        keys.update(turn.key for turn in batch.turns)
        is_damaged |= bool(batch.skipped)
    marks = (mark for step in draft.steps for mark in marks_of(step))
    if is_damaged or keys != Counter(int(mark["key"], 16) for mark in marks):
        raise WriteError("What was written does not read back as the same session.")


@contextmanager
def _staged(file: NewFile) -> Iterator[str]:
    """Write a file beside its place, for its owner only, and yield its temporary path."""
    for folder in reversed(file.path.parents):
        if not folder.is_dir():
            folder.mkdir(mode=0o700, exist_ok=True)
    with NamedTemporaryFile(dir=file.path.parent, prefix=".restoring-", suffix=".tmp") as stream:
        stream.writelines(file.content)
        stream.flush()
        os.fsync(stream.fileno())
        yield stream.name
