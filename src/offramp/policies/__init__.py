"""Choosing an option for a task: one family a file."""
