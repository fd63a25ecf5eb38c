"""Knowledge that is copied between machines."""

SQL = """
SELECT 1
"""
