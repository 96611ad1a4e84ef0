"""Runs, sweeps, their statistics and the papers' experiments."""
