"""Giving each task of a cycle a unit: the modelled delay, its optimum, and Q-learning."""
