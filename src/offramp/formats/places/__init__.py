"""Positions in a table, and longitude and latitude into metres."""
