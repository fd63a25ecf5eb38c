"""The local store: one SQLite database, written through aiosqlite and read with sqlite3."""
