"""foresight against its rivals, as the world changes, and with each ingredient taken out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from offramp.commands.compare import compare
from offramp.models.file import ModelFile
from offramp.models.foresight import HEADS, INPUTS, Network
from offramp.papers.sizes import Size
from offramp.policies.base import BasePolicy
from offramp.policies.catalogue import LEARNED, PolicyLike, trained_model
from offramp.policies.foresight.frozen import Frozen
from offramp.policies.foresight.live import Foresight
from offramp.policies.foresight.search import first_network
from offramp.policies.foresight.training import load, train
from offramp.report.comparison_figures import against_load
from offramp.report.comparison_page import HEADLINES, results_table
from offramp.report.finding import finding, paired_differences
from offramp.report.page import Page, Part
from offramp.report.point import Point
from offramp.report.when import misses_over_time
from offramp.scenario.loader import load_scenario
from offramp.scenario.schema import Scenario
from offramp.study.comparison import Comparison

FLEETS = [600, 1000, 1400, 1800, 2200]
RIVALS = ["dmnet", "least-delay", "moving-average", "bandit", "game", "random", "cloud-rsu"]
CROSSING_RIVALS = ["optimal", "least-delay", "random", "nearest"]

#: Each change, and the settings that make the changed world the normal one.
CHANGES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "wan-halved": (
        {"kind": "bandwidth", "link": "wan", "factor": 0.5},
        {"links.wan.bandwidth_mbps": 25},
    ),
    "demand-doubled": ({"kind": "surge", "factor": 2}, {"load": 2}),
}


#: A tiny experiment's runs are this short.
_TINY_TIMES = {
    "ring-congested": {"duration_s": 20, "warmup_s": 15},
    "crossing": {"duration_s": 3, "warmup_s": 0},
}


def against_rivals(*, size: Size) -> Page:
    """One model for all the fleets of each world. Rivals are trained for the same sweep."""
    worlds = {"ring-congested": ("ring-congested", 0.0), "crossing": ("crossing", 1.0)}
    if size is Size.FULL:
        worlds |= {
            f"ring-congested-{age_s}s-old": ("ring-congested", age_s) for age_s in (0.1, 0.5)
        }
        worlds |= {"ring": ("ring", 0.0)}
    parts = []
    for name, (preset, age_s) in worlds.items():
        cycles = preset == "crossing"
        fleets, rivals = ([60, 100], CROSSING_RIVALS) if cycles else (FLEETS, RIVALS)
        policies: list[PolicyLike] = ["foresight", *rivals]
        if size is Size.TINY:  # by name, a learned policy would be trained in full
            ours = load(_trained(size, preset, fleets, telemetry_age_s=age_s))
            policies = [
                *_named({"foresight": ours}),
                *(rival for rival in rivals if rival not in LEARNED),
            ]
        comparison = _compare(size, preset, policies, {"vehicles": fleets}, telemetry_age_s=age_s)
        parts.append(_part(name, comparison))
    return Page("foresight against its rivals", parts[0].text, parts)


def after_a_change(*, size: Size) -> Page:
    """Tasks created 30 to 60 s after a change that no model was trained for."""
    usual = load(_trained(size, "ring-congested", FLEETS))
    change_s, lag_s = (15, 2) if size is Size.TINY else (60, 30)
    parts = []
    for name, (change, normal) in CHANGES.items():
        expert = _trained(size, "ring-congested", [1400], **normal)
        policies = {
            "foresight": usual,
            "frozen": Frozen(usual.network),
            "trained for it": Frozen(Network.from_model(expert)),
        }
        timing = {"warmup_s": change_s + lag_s, "duration_s": change_s + 2 * lag_s}
        settings = {"vehicles": 1400, "changes": [change | {"at_s": change_s}], **timing}
        comparison = _compare(size, "ring-congested", _named(policies), {}, **settings)
        figures = {f"{name}-over-time": misses_over_time(Point(comparison, 0))}
        parts.append(replace(_part(name, comparison), figures=figures))
    return Page("foresight after a change", parts[0].text, parts)


def ingredients(*, size: Size) -> Page:
    """Each ingredient is taken out of the trained model, which is not trained again."""
    parts = []
    for age_s in (0.0, 0.5) if size is Size.FULL else (0.0,):
        scenarios = _fleets(size, "ring-congested", FLEETS, telemetry_age_s=age_s)
        network = Network.from_model(
            _trained(size, "ring-congested", FLEETS, telemetry_age_s=age_s)
        )
        variants = {
            "whole": network,
            "no search": first_network(network.scales, scenarios),
            "no prices": _silenced(network, ["upload_price", "download_price", "work_price"]),
            "no own risk": _silenced(network, ["miss"]),
            "no time in coverage": _blind_to(network, "leaving"),
            "no demand": _blind_to(network, "demand"),
            "no sampling": replace(network, sharpness=1e6),
        }
        comparison = _compare(
            size,
            "ring-congested",
            _named({name: Frozen(variant) for name, variant in variants.items()}),
            {"vehicles": [1000, 1800, 2200]},
            telemetry_age_s=age_s,
        )
        parts.append(_part(f"telemetry-{age_s}s-old", comparison))

    priced = Network.from_model(_trained(size, "crossing", [60, 100], telemetry_age_s=1.0))
    policies = {
        "whole": Foresight(priced),
        "no forecast": Foresight(priced, forecasts=False),
        "no prices": Frozen(priced),
    }
    comparison = _compare(
        size, "crossing", _named(policies), {"telemetry_age_s": [1.0, 4.0]}, vehicles=100
    )
    parts.append(_part("crossing", comparison))
    return Page("What each of foresight's ingredients adds", parts[0].text, parts)


def _compare(
    size: Size,
    preset: str,
    policies: Sequence[PolicyLike],
    vary: Mapping[str, Sequence[Any]],
    **settings: Any,
) -> Comparison:
    seeds = size.pick(tiny=1, quick=2, full=10)
    return compare(
        preset, policies, vary=vary, settings=_times(size, preset) | settings, seeds=seeds
    )


def _trained(size: Size, preset: str, fleets: Sequence[int], **settings: Any) -> ModelFile:
    scenarios = _fleets(size, preset, fleets, **settings)
    if size is Size.TINY:
        return train("foresight", scenarios[:1], budget_tasks=0)
    return trained_model("foresight", scenarios)


def _times(size: Size, preset: str) -> dict[str, Any]:
    return _TINY_TIMES[preset] if size is Size.TINY else {}


def _fleets(size: Size, preset: str, fleets: Sequence[int], **settings: Any) -> list[Scenario]:
    settings = _times(size, preset) | settings
    return [load_scenario(preset, {"vehicles": fleet, **settings}) for fleet in fleets]


def _named(policies: Mapping[str, BasePolicy]) -> list[BasePolicy]:
    for name, policy in policies.items():
        policy.name = name
    return list(policies.values())


def _silenced(network: Network, heads: Sequence[str]) -> Network:
    """A head without weights gives all options the same cost."""
    kept = np.isin(HEADS, heads, invert=True)
    return replace(network, weights=network.weights * kept[:, None])


def _blind_to(network: Network, name: str) -> Network:
    return replace(network, weights=network.weights * (np.array(INPUTS) != name))


def _part(name: str, comparison: Comparison) -> Part:
    tables = {name: results_table(comparison), f"{name}-paired": paired_differences(comparison)}
    if comparison.models:
        counts = {
            policy: model.get("card", model).get("simulated_tasks")
            for policy, model in comparison.models.items()
        }
        tables[f"{name}-training"] = pl.DataFrame(
            {"Policy": list(counts), "Simulated tasks trained on": list(counts.values())}
        )
    figures = {name: against_load(comparison, HEADLINES)}
    return Part(name, finding(comparison), figures, tables, comparison.warnings)
