"""The Python function behind each command: it checks, calls the layers below, and writes."""

from offramp.report import PAGE_FILES

#: What `run` and `compare` take up in a folder. It is here because `results` is slow to import.
RESULT_FILES = (
    *PAGE_FILES,
    "study.json",
    "scenario.toml",
    "replay.json",
    "runs.parquet",
    "tasks.parquet",
)
