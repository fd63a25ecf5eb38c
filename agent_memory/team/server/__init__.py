"""The team server: its members, its spaces, and the API that members' machines call."""
