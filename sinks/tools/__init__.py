"""The index of tool use: what agents ran, and what came back."""
