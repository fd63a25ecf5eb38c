"""A history as a JSONL file, to keep or to merge into another. See docs/keeping.md."""
