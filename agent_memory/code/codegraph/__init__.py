"""A client of the `codegraph` program, whose index gives callers, callees and impact."""
