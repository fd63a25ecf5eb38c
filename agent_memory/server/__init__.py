"""The web application that `serve` runs: the viewer, remote MCP with OAuth, and the team API."""
