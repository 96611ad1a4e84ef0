"""Policies that plan a whole task graph at once."""
