"""Proximal policy optimisation, with one network for all vehicles and options."""
