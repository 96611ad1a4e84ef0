"""The fewest misses that any policy could have, bracketed from below and from above."""
