"""Describes each agent: its hooks, its MCP settings, and how to read and answer its events."""
