"""A team server's storage in PostgreSQL. Only the `postgres` extra can import it."""
