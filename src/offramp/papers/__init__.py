"""The papers' experiments, and ours. Each returns the page of its findings."""
