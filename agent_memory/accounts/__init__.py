"""Who may use a server: members and their keys, signed-in browsers, and OAuth clients."""
