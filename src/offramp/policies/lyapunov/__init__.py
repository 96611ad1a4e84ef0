"""`lyapunov`: drift plus penalty, with its constants tuned for a scenario."""
