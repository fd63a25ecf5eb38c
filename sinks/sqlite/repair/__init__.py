"""Finding damage in a database file, and saving what can still be read from it."""
