"""How the time and memory of reading a trace grow with its length.

The trace is gzipped SUMO XML or CSV with every default attribute, and has 412,000 samples, as
Bologna's does, or ten times as many. The long one is also read with a tenth of it kept. Each
read has its own process.
"""

import gzip
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from offramp import TraceOptions, read_trace
from offramp.cli.common import print_table

MOVERS, STEPS = 1373, 300
LAYOUTS = {
    "xml": (
        "<fcd-export>\n",
        '<timestep time="@">\n{rows}</timestep>\n',
        '<vehicle id="car_{n}" x="~.{n}" y="{y:.2f}" angle="90.00" type="car" speed="13.83"'
        ' pos="{y:.2f}" lane="{n}_1" slope="0.00"/>\n',
        "</fcd-export>\n",
    ),
    "csv": (
        "time;id;x;y;angle;type;speed;pos;lane;edge;slope\n",
        "{rows}",
        "@;car_{n};~.{n};{y:.2f};90.00;car;13.83;{y:.2f};{n}_1;;0.00\n",
        "",
    ),
}
TENTHS = {
    "span": TraceOptions(begin=9 * STEPS),
    "area": TraceOptions(area=(0, 0, 1e6, 0.137 * MOVERS)),
    "period": TraceOptions(every_s=10),
}


def write_sample(path: Path, form: str, steps: int) -> None:
    head, step, row, tail = LAYOUTS[form]
    step = step.format(rows="".join(row.format(n=n, y=1.37 * n) for n in range(MOVERS)))
    with gzip.open(path, "wt", compresslevel=1) as file:
        file.write(head)
        for time_s in range(steps):
            file.write(step.replace("@", str(time_s)).replace("~", str(14 * time_s)))
        file.write(tail)


def timed_read(path: Path, options: TraceOptions | None) -> tuple[int, float, int]:
    """Samples, seconds, and the process's peak bytes."""
    started_s = time.perf_counter()
    samples = len(read_trace(path, options).vehicles.time_s)
    seconds = time.perf_counter() - started_s
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return samples, seconds, peak * (1 if sys.platform == "darwin" else 1024)


def measure(path: Path, options: TraceOptions | None = None) -> tuple[int, float, int]:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(timed_read, path, options).result()


if __name__ == "__main__":
    rows = []
    for form in LAYOUTS:
        with TemporaryDirectory() as folder:
            path = Path(folder, f"fcd.{form}.gz")
            write_sample(path, form, STEPS)
            reads = {"all": measure(path)}
            write_sample(path, form, 10 * STEPS)
            reads["all of ten times"] = measure(path)
            reads |= {f"a tenth by {name}": measure(path, kept) for name, kept in TENTHS.items()}
        for kept, (samples, seconds, peak) in reads.items():
            rows.append([form, kept, f"{samples:,}", f"{seconds:.2f}", f"{peak / 1e6:.0f}"])
    print_table(["Form", "Kept", "Samples", "Seconds", "Peak MB"], rows, names=2)
