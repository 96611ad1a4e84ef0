"""Traces of vehicles and pedestrians. Each format's reader fills one `Samples`."""
