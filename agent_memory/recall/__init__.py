"""Search, list and replay: one code path for the command line and MCP."""
