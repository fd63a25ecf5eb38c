"""The key that each link, sign-in and grant came from. It is '' for the server's owner."""

SQL = """
ALTER TABLE sign_in_links ADD COLUMN member_key TEXT NOT NULL DEFAULT '';
ALTER TABLE sign_ins ADD COLUMN member_key TEXT NOT NULL DEFAULT '';
ALTER TABLE grants ADD COLUMN member_key TEXT NOT NULL DEFAULT ''
"""
