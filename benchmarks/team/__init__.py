"""A team server, through a real `serve` and its API."""
