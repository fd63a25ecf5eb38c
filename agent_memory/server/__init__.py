"""`serve`: the viewer and Remote MCP, from one application."""
