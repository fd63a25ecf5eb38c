"""History in one SQLite file, which capture writes through aiosqlite and others read directly."""
