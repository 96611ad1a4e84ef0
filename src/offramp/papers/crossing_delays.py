"""The second paper's Figures 7 and 8: each part of the delay, against vehicles and time."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from offramp.arrays import Floats
from offramp.forecast.crowd import Payne
from offramp.forecast.following import CarFollowing
from offramp.forecast.scene import Persistence
from offramp.messages.progress import track
from offramp.papers.crossing_runs import (
    DRAWN,
    PE_MEANING,
    Bench,
    Method,
    Run,
    judged,
    performance_evaluation,
)
from offramp.papers.sizes import Size
from offramp.papers.trials import Design, Seeds
from offramp.papers.verdicts import in_words
from offramp.policies.tuned import AS_WRITTEN, Tuning
from offramp.report.figures import draw_series, log_scale, panels, series_style
from offramp.report.page import Page, Part
from offramp.study.statistics import Estimate, estimate

TITLES = {
    "total": "Total",
    "transmission_s": "Transmission",
    "computation_s": "Computation",
    "transmission_wait_s": "Transmission wait",
    "computation_wait_s": "Computation wait",
}
METHODS: dict[str, Method] = {
    **{name: name for name in DRAWN},
    "fine-tuned-no-forecast": Tuning(forecaster=Persistence()),
    "fine-tuned-as-written": AS_WRITTEN,
    **{name: name for name in ("imitation", "random", "nearest")},
    "fine-tuned, with Payne": Tuning(forecaster=CarFollowing(crowd=Payne())),
    "fine-tuned, one stride": Tuning(strides=(1.0,)),
}
_ABLATIONS = 2  # the last of the methods, which the quick size leaves out


class Claim(NamedTuple):
    """That one method has less of a part of the delay than another."""

    better: str
    worse: str
    part: str = "total"

    def __str__(self) -> str:
        return f"{self.better} has less {TITLES[self.part].lower()} delay than {self.worse}"


#: Its lead is the least sure, so a pilot sets its number of seeds.
FORECASTING = Claim("fine-tuned", "fine-tuned-no-forecast")
CLAIMS = (
    Claim("fine-tuned", "dqn"),
    Claim("fine-tuned-as-written", "dqn"),
    FORECASTING,
    Claim("q-learning", "fine-tuned"),
    Claim("dqn", "fine-tuned", "transmission_s"),
    Claim("fine-tuned", "random"),
    Claim("fine-tuned", "imitation"),
)
SMALLEST_LEAD_MS = 0.03  # about 2% of the mean task's delay
#: Each seed's run, by method and number of vehicles.
Runs = Mapping[tuple[str, int], list[Run]]


def over_time(*, size: Size) -> Page:
    bench, seeds, powered = size.pick(
        tiny=(Bench((60,), 4.0), 2, Seeds(3, 3, pilot=2)),
        quick=(Bench((60,), 12.5), 2, Seeds(2, 2)),
        full=(Bench((60, 100), 60.0), 10, Seeds(10, 300, pilot=20)),
    )
    names = list(METHODS)[: -_ABLATIONS if size is Size.QUICK else None]
    runs = _run_all(bench, names, range(seeds))
    design = Design(powered, SMALLEST_LEAD_MS, len(CLAIMS) * len(bench.fleets))
    more, sampling = design.sample(
        partial(_run_all, bench, FORECASTING[:2]),
        lambda pilot: {f"{n} vehicles": _leads_ms(pilot, FORECASTING, n) for n in bench.fleets},
    )
    claims = [
        {
            "Claim": str(claim),
            "Vehicles": fleet,
            **judged(
                _leads_ms(more if claim is FORECASTING else runs, claim, fleet),
                design.comparisons,
                design.smallest,
            ),
        }
        for claim, fleet in product(CLAIMS, bench.fleets)
    ]
    table = pl.DataFrame([_row(runs, name, fleet) for fleet in bench.fleets for name in names])
    finding = " ".join(
        f"With {row['Vehicles']} vehicles, fine-tuned has {row['× optimum']:.3f} times the"
        f" least possible modelled delay (PE {row['PE']:.3f})."
        for row in table.filter(Policy="fine-tuned").iter_rows(named=True)
    )
    scope = f"The first {bench.duration_s:g} s of crossing, on {seeds} seeds."
    return Page(
        "Delay through the jam",
        finding,
        [
            Part(
                "Each part against time (Figure 8)",
                f"{scope} Modelled delay of the mean task, with 60 vehicles.",
                {"delay-over-time": _against_time(runs, 60)},
            ),
            Part(
                "Every policy",
                "Means over seeds, with the 95% interval of the ratio to the optimum."
                f" {PE_MEANING} The last two columns come from playing the same decisions through"
                " real queues. All but random and nearest see a whole cycle's tasks at once.",
                tables={"methods": table},
            ),
            Part(
                "Claims",
                "A lead is the milliseconds of modelled delay that the mean task saves, seed by"
                f" seed. The {design.comparisons} intervals hold together 95% of the time, and a"
                f" lead under {design.smallest:g} is taken to be of no interest. The claim about"
                f" forecasting has its own number of seeds. {sampling}",
                tables={"claims": pl.DataFrame(claims)},
            ),
        ],
    )


def by_vehicles(*, size: Size) -> Page:
    bench, seeds, seconds = size.pick(
        tiny=(Bench((20, 100), 4.0), 2, (4,)),
        quick=(Bench((20, 60, 100), 4.0), 2, (4,)),
        full=(Bench((20, 40, 60, 80, 100), 15.0), 5, (4, 15)),
    )
    runs, parts, totals = _run_all(bench, DRAWN, range(seeds)), [], {}
    for second in seconds:
        means = {
            (name, fleet, key): estimate(_mean_ms(run, key, second) for run in runs[name, fleet])
            for name, fleet, key in product(DRAWN, bench.fleets, TITLES)
        }
        rows = [
            {"Policy": name, "Vehicles": fleet}
            | {f"{title} (ms)": means[name, fleet, key].mean for key, title in TITLES.items()}
            for fleet, name in product(bench.fleets, DRAWN)
        ]
        totals[second] = {name: means[name, bench.fleets[-1], "total"].mean for name in DRAWN}
        text = f"Modelled delay of the mean task, with 95% intervals over {seeds} seeds."
        stem, figure = f"delay-in-second-{second}", _against_vehicles(means, bench.fleets)
        parts.append(
            Part(f"In the {second}th second", text, {stem: figure}, {stem: pl.DataFrame(rows)})
        )
    listed = in_words(f"{total_ms:.2f} ms under {name}" for name, total_ms in totals[4].items())
    finding = f"In the 4th second, with {bench.fleets[-1]} vehicles, the mean task takes {listed}."
    return Page("Delay against vehicles (Figure 7)", finding, parts)


def _run_all(bench: Bench, names: Sequence[str], seeds: range) -> Runs:
    runs: dict[tuple[str, int], list[Run]] = {}
    for name, fleet, seed in track(list(product(names, bench.fleets, seeds)), "Running"):
        runs.setdefault((name, fleet), []).append(bench.run(METHODS[name], fleet, seed))
    return runs


def _mean_ms(run: Run, key: str, second: int) -> float:
    within = np.floor(run.time_s + 1e-9) == second - 1
    return float(1000 * run.of(key)[within].sum() / run.of("tasks")[within].sum())


def _row(runs: Runs, name: str, fleet: int) -> dict[str, Any]:
    own = runs[name, fleet]
    ratio = estimate(run.optimum_ratio for run in own)
    pes = map(performance_evaluation, own, runs["q-learning", fleet], runs["dqn", fleet])
    return {
        "Policy": name,
        "Vehicles": fleet,
        "× optimum": ratio.mean,
        "95% low": ratio.low,
        "95% high": ratio.high,
        "PE": estimate(pes).mean,
        "Modelled late (%)": np.mean([100 * r.of("late").sum() / r.of("tasks").sum() for r in own]),
        "Delay (ms)": np.mean([1000 * run.delay_s for run in own]),
        "Missed (%)": np.mean([run.missed_pct for run in own]),
    }


def _leads_ms(runs: Runs, claim: Claim, fleet: int) -> Floats:
    better, worse = (
        np.array(
            [1000 * run.of(claim.part).sum() / run.of("tasks").sum() for run in runs[name, fleet]]
        )
        for name in (claim.better, claim.worse)
    )
    return worse - better


def _against_time(runs: Runs, fleet: int) -> Figure:
    with panels(3, 2, height_in=2.5) as (figure, every):
        for axes, key in zip(every, TITLES, strict=False):
            for number, name in enumerate(DRAWN):
                own = runs[name, fleet]
                mean_ms = (
                    1000 * sum(run.of(key) for run in own) / sum(run.of("tasks") for run in own)
                )
                look: dict[str, Any] = series_style(number) | {"marker": None, "linewidth": 1.0}
                axes.plot(own[0].time_s, mean_ms, label=name, **look)
        _finish(every, "Time (s)")
    return figure


def _against_vehicles(
    means: Mapping[tuple[str, int, str], Estimate], fleets: Sequence[int]
) -> Figure:
    with panels(3, 2, height_in=2.5) as (figure, every):
        for axes, key in zip(every, TITLES, strict=False):
            for number, name in enumerate(DRAWN):
                draw_series(axes, number, name, fleets, [means[name, n, key] for n in fleets])
        _finish(every, "Vehicles")
    return figure


def _finish(every: list[Axes], x_label: str) -> None:
    """Title the five parts' panels, and put the legend in the sixth."""
    for axes, (key, title) in zip(every, TITLES.items(), strict=False):
        axes.set(title=title, xlabel=x_label, ylabel="Delay (ms)")
        lowest, highest = axes.dataLim.intervaly
        if key != "computation_s" and highest > 12 * lowest > 0:
            log_scale(axes, (1, 3))
        else:
            axes.set_ylim(0, 1.1 * highest)
    every[-1].axis("off")
    every[-1].legend(*every[0].get_legend_handles_labels(), loc="center")
