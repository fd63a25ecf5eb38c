"""Teams: the protocol, a member's client and the server, built on top of a single store."""
