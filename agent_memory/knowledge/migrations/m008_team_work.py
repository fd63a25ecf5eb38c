"""Tasks that a team shares."""

SQL = """
SELECT 1
"""
