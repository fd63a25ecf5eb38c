"""The floor for ingest: a program that only reads, parses and compresses transcripts.

Any ingester must do at least this much. Its argument is a file with one path on each line.
"""

import sys

import orjson
import zstandard


def main(files: list[str]) -> None:
    compressor = zstandard.ZstdCompressor(level=1)
    for path in files:
        with open(path, "rb") as file:
            data = file.read()
        for line in data.split(b"\n"):
            try:
                orjson.loads(line)
            except orjson.JSONDecodeError:  # blank, or damaged in a real history
                continue
        compressor.compress(data)


if __name__ == "__main__":
    with open(sys.argv[1]) as listing:
        main(listing.read().splitlines())
