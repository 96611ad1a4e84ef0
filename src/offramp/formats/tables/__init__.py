"""Any table: its dialect, its columns, and its cells as numbers or times."""
