"""How each agent is connected: its hooks, its MCP settings, and what it says and hears."""
