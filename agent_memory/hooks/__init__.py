"""What runs inside an agent's hook. The agent waits for it, so it imports next to nothing."""
