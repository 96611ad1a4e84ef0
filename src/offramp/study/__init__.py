"""Runs and sweeps: doing them, on any number of cores, and measuring them."""
