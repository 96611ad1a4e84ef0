"""Runs, sweeps, their statistics and the papers' experiments."""

from offramp.report import PAGE_FILES

#: What `run` and `compare` take up in a folder. It is here because `saving` is slow to import.
RESULT_FILES = (
    *PAGE_FILES,
    "study.json",
    "scenario.toml",
    "replay.json",
    "runs.parquet",
    "tasks.parquet",
)
