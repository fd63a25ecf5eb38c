"""Stores history in SQLite or PostgreSQL, and runs the queries over it."""
