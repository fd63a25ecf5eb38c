"""Remote MCP: the tools that a web assistant gets, within what the person granted it."""
