"""Validation curves, which show whether each network was trained until it stopped improving."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from offramp.learning.settings import Descent
from offramp.report.figures import add_legend, log_scale, panels, series_style

#: Explains the cells of `training_summary`.
TRAINING_NOTE = (
    "A network is cut short if it reached the limit on steps. One that is best at its first check"
    " may have been better still before it."
)


class Curve(NamedTuple):
    network: str
    route: str
    losses: Sequence[float]
    settings: Descent

    @property
    def best_step(self) -> int:
        return (1 + int(np.argmin(self.losses))) * self.settings.steps_per_check


def training_summary(curves: Iterable[Curve]) -> Mapping[str, Any]:
    """The cells of a table's row about some networks."""
    trained = [curve for curve in curves if curve.losses]
    return {
        "Best step (median)": round(np.median([one.best_step for one in trained] or 0)),
        "Best at first check": sum(one.losses[0] == min(one.losses) for one in trained),
        "Cut short": sum(len(one.losses) == one.settings.max_checks for one in trained),
    }


def draw_curves(curves: Sequence[Curve], legend_title: str = "Network") -> Figure:
    """A panel for each route. Each curve is measured from its own least loss."""
    routes = sorted({curve.route for curve in curves})
    networks = list(dict.fromkeys(curve.network for curve in curves))
    # Among hundreds of curves, those drawn last would otherwise hide the other networks'.
    shuffled = [curves[index] for index in np.random.default_rng(0).permutation(len(curves))]
    alpha = min(0.5, 6 / len(curves) ** 0.5)
    with panels(len(routes), sharey=True) as (figure, axes):
        for curve in (curve for curve in shuffled if curve.losses):
            steps = curve.settings.steps_per_check * np.arange(1, 1 + len(curve.losses))
            excess_pct = 100 * (np.array(curve.losses) / min(curve.losses) - 1)
            colour = series_style(networks.index(curve.network))["color"]
            panel = axes[routes.index(curve.route)]
            panel.plot(steps, excess_pct, color=colour, linewidth=0.6, alpha=alpha)
        for number, network in enumerate(networks):
            axes[0].plot([], [], color=series_style(number)["color"], label=network)
        for panel, route in zip(axes, routes, strict=True):
            panel.set(title=route, xlabel="Steps")
            log_scale(panel, (1, 3), "x")
        axes[0].set(ylabel="Validation loss above its least (%)", ylim=(-1, 40))
        add_legend(figure, axes[0], len(networks))
        figure.legends[0].set_title(legend_title)
    return figure
