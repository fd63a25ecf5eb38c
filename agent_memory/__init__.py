"""What people and agents call: the command line, the MCP server and what they share."""

__version__ = "0.1.0"
