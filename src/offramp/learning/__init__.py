"""Fitting models to data or to an objective."""
