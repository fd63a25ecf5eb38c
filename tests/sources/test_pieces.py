"""A source is a pure fold: how its files arrive makes no difference to what is stored."""

import random

import pytest

from sources import tailer
from tests.sources.homes import JSONL_RUNTIMES, damage, files_in, install
from tests.support import contents, ingest

PASSES = 15
DAMAGE = (b'{"cut": "sh', b'{"cut": 1\n', b"\0\0\0\n", b"[]\n", b"\r\n", b"\xff\n")


def spoil(data, rng):
    """Put damage between some lines, and splice others together."""
    lines = data.splitlines(keepends=True)
    for number in rng.sample(range(len(lines)), len(lines) // 8):
        line = lines[number]
        lines[number] = rng.choice([line.rstrip(), *(each + line for each in DAMAGE)])
    return b"".join(lines)


def cuts(data, rng):
    """Choose offsets at which to cut a file: anywhere, but often right beside a newline."""
    newlines = [at for at, byte in enumerate(data) if byte == ord("\n")] or [0]
    anywhere = (rng.randint(0, len(data)) for _ in range(PASSES // 2))
    beside = (rng.choice(newlines) + rng.randint(0, 1) for _ in range(PASSES // 2))
    return [0, *sorted([*anywhere, *beside]), len(data)]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("runtime", JSONL_RUNTIMES)
def test_files_fed_in_pieces_store_the_same_as_files_read_whole(
    runtime, seed, home, tmp_path, monkeypatch
):
    rng = random.Random(seed)
    install(runtime, home)
    logs = {file: file.read_bytes() for file in files_in(home) if file.suffix == ".jsonl"}
    if seed >= 2:
        logs = {file: spoil(data, rng) for file, data in logs.items()}
    for file, data in logs.items():
        file.write_bytes(data)
    ingest(tmp_path / "whole")

    if seed % 2:
        monkeypatch.setattr(tailer, "BATCH_BYTES", rng.choice([1, 500]))
    for file in logs:
        file.unlink()
    # Files grow side by side, unless one goes on from another: that one is finished first.
    later = [file for file, data in logs.items() if b"history_base" in data or "_0" in file.name]
    for together in [[file for file in logs if file not in later], *([file] for file in later)]:
        ends = {file: cuts(logs[file], rng) for file in together}
        step = 1 if len(together) > 1 else PASSES // 3
        for number in range(0, PASSES, step):
            for file in together:
                with file.open("ab") as log:
                    log.write(logs[file][ends[file][number] : ends[file][number + step]])
            assert ingest().failures == []

    assert contents() == contents(tmp_path / "whole")
    assert damage() == damage(tmp_path / "whole")
