"""OAuth 2.1 for remote MCP. The SDK speaks the protocol, and `accounts/` stores the grants."""
