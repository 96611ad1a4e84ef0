"""The second paper's Figures 7 and 8: each part of the delay, against vehicles and time."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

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
    performance_evaluation,
)
from offramp.papers.verdicts import in_words, judged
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
RIVALS: dict[str, Method] = {
    "fine-tuned-no-forecast": Tuning(forecaster=Persistence()),
    "fine-tuned-as-written": AS_WRITTEN,
    **{name: name for name in ("imitation", "random", "nearest")},
}
ABLATIONS: dict[str, Method] = {
    "fine-tuned, with Payne": Tuning(forecaster=CarFollowing(crowd=Payne())),
    "fine-tuned, one stride": Tuning(strides=(1.0,)),
}
#: Each seed's run, by method and number of vehicles.
Runs = Mapping[tuple[str, int], list[Run]]


def over_time(*, full: bool) -> Page:
    bench, seeds = (Bench((60, 100), 60.0), 10) if full else (Bench((60,), 12.5), 2)
    methods = {name: name for name in DRAWN} | RIVALS | (ABLATIONS if full else {})
    runs = _run_all(bench, methods, seeds)
    table = pl.DataFrame([_row(runs, name, fleet) for fleet in bench.fleets for name in methods])
    tuned = table.filter(Policy="fine-tuned").iter_rows(named=True)
    finding = " ".join(
        f"With {row['Vehicles']} vehicles, fine-tuned has {row['× optimum']:.3f} times the"
        f" least possible modelled delay (PE {row['PE']:.3f})."
        for row in tuned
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
                "The lead is in the mean task's modelled delay, seed by seed.",
                tables={"claims": _claims(runs, bench.fleets)},
            ),
        ],
    )


def by_vehicles(*, full: bool) -> Page:
    bench, seeds = (
        (Bench((20, 40, 60, 80, 100), 15.0), 5) if full else (Bench((20, 60, 100), 4.0), 2)
    )
    runs = _run_all(bench, {name: name for name in DRAWN}, seeds)
    parts, totals = [], {}
    for second in (4, 15) if full else (4,):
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


def _run_all(bench: Bench, methods: Mapping[str, Method], seeds: int) -> Runs:
    runs: dict[tuple[str, int], list[Run]] = {}
    for name, fleet, seed in track(list(product(methods, bench.fleets, range(seeds))), "Running"):
        runs.setdefault((name, fleet), []).append(bench.run(methods[name], fleet, seed))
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


def _claims(runs: Runs, fleets: Sequence[int]) -> pl.DataFrame:
    def lead(better: str, worse: str, key: str, fleet: int) -> Estimate:
        pairs = zip(runs[better, fleet], runs[worse, fleet], strict=True)
        return estimate(
            1000 * (b.of(key).sum() - a.of(key).sum()) / a.of("tasks").sum() for a, b in pairs
        )

    claims = [
        ("fine-tuned", "dqn", "total"),
        ("fine-tuned-as-written", "dqn", "total"),
        ("fine-tuned", "fine-tuned-no-forecast", "total"),
        ("q-learning", "fine-tuned", "total"),
        ("dqn", "fine-tuned", "transmission_s"),
        ("fine-tuned", "random", "total"),
        ("fine-tuned", "imitation", "total"),
    ]
    rows = []
    for (better, worse, key), fleet in product(claims, fleets):
        gain = lead(better, worse, key, fleet)
        claim = f"{better} has less {TITLES[key].lower()} delay than {worse}"
        rows.append({"Claim": claim, "Vehicles": fleet, **judged(gain, "ms")})
    return pl.DataFrame(rows)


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
