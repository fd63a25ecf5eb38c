"""A team server's history in PostgreSQL. These modules need the `postgres` extra."""
