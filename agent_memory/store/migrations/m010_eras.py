"""A share's era ends when its sessions are removed, so that a machine that was away notices."""

SQL = "ALTER TABLE shares ADD COLUMN era TEXT NOT NULL DEFAULT ''"
