"""What a scenario was understood to mean, and what looks wrong in it."""
