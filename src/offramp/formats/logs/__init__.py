"""Logs of past offloads, as features and outcomes to train on."""
