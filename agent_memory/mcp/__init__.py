"""The MCP server. It only translates: the rules are in `recall`."""
