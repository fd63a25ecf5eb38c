"""The MCP server. Each tool parses its arguments, calls `app`, and renders the result."""
