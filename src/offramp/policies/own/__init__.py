"""Users' policy files: read once, and run apart from each other."""
