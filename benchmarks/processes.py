"""Timing whole processes, for the other benchmarks."""

import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

OFFRAMP = str(Path(sys.executable).with_name("offramp"))
ALL_CORES = os.sched_getaffinity(0)
ONE_CORE = {min(ALL_CORES)}


class Finished(NamedTuple):
    seconds: float
    peak_mb: float
    output: str
    cpu_s: float


def timed(command: Sequence[str], cores: set[int] = ONE_CORE, **environment: str) -> Finished:
    started_s = time.perf_counter()
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command[0]} failed:\n{output}")
    cpu_s = usage.ru_utime + usage.ru_stime
    return Finished(time.perf_counter() - started_s, usage.ru_maxrss / 1000, output, cpu_s)


def offramp_run(*arguments: str, **environment: str) -> Finished:
    return timed([OFFRAMP, "run", *arguments, "--json"], ONE_CORE, **environment)


def spread(these: Iterable[float], those: Iterable[float]) -> str:
    """The median and the range of the ratios between two series, round by round."""
    ratios = [this / that for this, that in zip(these, those, strict=True)]
    return f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
