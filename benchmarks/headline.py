"""The README's picture: missed tasks against load, on the ring and on a trace. It times nothing.

python benchmarks/headline.py BOLOGNA.toml docs/figures/missed.svg
"""

import sys
from pathlib import Path

import offramp
from offramp.report.figures import add_legend, as_svg, draw_series, misses_scale, panels

POLICIES, SEEDS = ["foresight", "foresight-general", "lyapunov", "least-delay", "random"], 10


def main(trace: str, out: str) -> None:
    declining = {"options": [*offramp.load_scenario(trace).options, "decline"]}
    worlds = {
        "EdgeCloudSim's ring": ("ring-congested", {}, "vehicles", [600, 1000, 1400, 1800, 2200]),
        "Bologna, where tasks may be declined": (trace, declining, "load", [1, 1.5, 2, 2.5, 3]),
    }
    with panels(len(worlds), height_in=2.9, sharey=True) as (figure, axes):
        for panel, (title, world) in zip(axes, worlds.items(), strict=True):
            scenario, settings, key, values = world
            study = offramp.compare(
                scenario, POLICIES, vary={key: values}, settings=settings, seeds=SEEDS
            )
            for number, policy in enumerate(POLICIES):
                rows = [row for row in study.results if row["policy"] == policy]
                misses = [(row["missed_pct"], *row["missed_ci"]) for row in rows]
                draw_series(panel, number, policy, values, misses)
                print(title, policy, *(f"{mean:.2f}" for mean, *_ in misses))
            panel.set(title=title, xlabel=key.capitalize(), xticks=values)
        axes[0].set_ylabel("Missed (%)")
        misses_scale(axes[0])
        add_legend(figure, axes[0], len(POLICIES))
    Path(out).write_text(as_svg(figure), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
