"""Where history is stored, and the queries over it."""
