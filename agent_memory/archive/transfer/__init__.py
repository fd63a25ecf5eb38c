"""The JSONL that carries a store to another: its records, the export and the import."""
