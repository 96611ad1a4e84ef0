"""foresight against its rivals, as the world changes, and with each ingredient taken out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from offramp.commands.compare import compare
from offramp.messages.progress import track
from offramp.models.file import ModelFile
from offramp.models.foresight import HEADS, INPUTS, STAGES, Network
from offramp.papers.sizes import Size
from offramp.policies.base import BasePolicy
from offramp.policies.catalogue import LEARNED, PolicyLike, trained_model
from offramp.policies.foresight.frozen import Frozen
from offramp.policies.foresight.general import general_network
from offramp.policies.foresight.live import Foresight
from offramp.policies.foresight.pretraining import loaded_episodes
from offramp.policies.foresight.training import load, train
from offramp.policies.rules import LeastDelay
from offramp.report.comparison_figures import against_load
from offramp.report.comparison_page import HEADLINES, results_table
from offramp.report.finding import finding, paired_differences
from offramp.report.page import Page, Part
from offramp.report.point import Point
from offramp.report.when import misses_over_time
from offramp.scenario.loader import load_scenario
from offramp.study.comparison import Comparison
from offramp.study.points import scenarios_at, sweep_points

FLEETS = [600, 1000, 1400, 1800, 2200]
GENERAL, RIVALS = "foresight-general", ["lyapunov", "ppo", "least-delay"]
CROSSING_RIVALS = ["optimal", "least-delay", "random", "nearest"]
TRAINING_SEEDS = 3


class World(NamedTuple):
    """A preset, and the sweep for which each learned policy has one model."""

    preset: str
    vary: Mapping[str, Sequence[Any]]
    settings: Mapping[str, Any] = {}
    rivals: Sequence[str] = RIVALS


def _declining(preset: str, vary: Mapping[str, Sequence[Any]], *more: str) -> World:
    options = [*load_scenario(preset).options, "decline"]
    return World(preset, vary, {"options": options}, [*RIVALS, *more])


_HEAVY = {"vehicles": [1800, 2200]}
#: The first two are all that a quick experiment has.
WORLDS = {
    "ring-congested": World("ring-congested", _HEAVY),
    "crossing": World(
        "crossing", {"telemetry_age_s": [0, 1, 2, 4, 8]}, {"vehicles": 100}, CROSSING_RIVALS
    ),
    "ring-congested-0.1s-old": World("ring-congested", _HEAVY, {"telemetry_age_s": 0.1}),
    "highway": _declining("highway", {"load": [1.5, 2]}),
    "slotted": _declining("slotted", {"vehicles": [100, 130]}),
    "perception": _declining("perception", {"vehicles": [60, 75, 90]}, "planner"),
}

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
    """Rivals are trained for the same sweep, and offered the same options."""
    parts = []
    for name, world in [*WORLDS.items()][: None if size is Size.FULL else 2]:
        policies: list[PolicyLike] = ["foresight", GENERAL, *world.rivals]
        if size is Size.TINY:  # by name, a learned policy would be trained in full
            ours = load(_trained(size, world.preset, world.vary, **world.settings))
            policies = [*_named({"foresight": ours}), *(p for p in policies if p not in LEARNED)]
        comparison = _compare(size, world.preset, policies, world.vary, **world.settings)
        parts.append(_part(name, comparison))
    return Page("foresight against its rivals", parts[0].text, parts)


def over_training_seeds(*, size: Size) -> Page:
    """The same training, from other episodes and other trials."""
    preset, vary, *_ = WORLDS["ring-congested"]
    seeds = range(size.pick(tiny=2, quick=2, full=TRAINING_SEEDS))
    policies = {f"seed {seed}": load(_trained(size, preset, vary, seed)) for seed in seeds}
    part = _part(preset, _compare(size, preset, _named(policies), vary))
    return Page("foresight's spread over training seeds", part.text, [part])


def in_unseen_worlds(*, size: Size) -> Page:
    """Random worlds like those that foresight-general learned in, but from evaluation seeds."""
    rows = []
    for seed in track(range(size.pick(tiny=4, quick=60, full=400)), "Running unseen worlds"):
        episode = loaded_episodes(seed)[0][1]
        scenario, general, rule = (
            episode.scenario,
            Frozen(general_network(episode.scenario)),
            LeastDelay(),
        )
        general.start_in(scenario, episode.layout)
        rule.start(scenario, np.random.default_rng(seed))
        if not scenario.objective:
            costs = (100 * episode.cost(policy, haste=0.0) for policy in (general, rule))
            rows.append((seed, scenario.name, *costs))
    worlds = pl.DataFrame(rows, ["Seed", "Kind", GENERAL, "least-delay"], orient="row")
    ratio = pl.col(GENERAL) / pl.col("least-delay")
    hard = worlds.filter(pl.col("least-delay") > 2)
    summary = (
        pl.concat([hard.with_columns(Kind=pl.lit("all")), hard.sort("Kind")])
        .group_by("Kind", maintain_order=True)
        .agg(
            pl.len().alias("Worlds"),
            ratio.median().alias("Median ratio"),
            (100 * (ratio <= 0.5).mean()).alias("Half or less, %"),
            (100 * (ratio > 1).mean()).alias("Worse, %"),
        )
    )
    text = "The misses of foresight-general over those of least-delay, where that misses over 2%."
    part = Part("unseen worlds", text, tables={"ratios": summary, "missed": worlds})
    return Page("foresight-general in worlds that it never saw", text, [part])


def after_a_change(*, size: Size) -> Page:
    """Tasks created 30 to 60 s after a change that no model was trained for."""
    usual = load(_trained(size, "ring-congested", {"vehicles": FLEETS}))
    change_s, lag_s = (15, 2) if size is Size.TINY else (60, 30)
    parts = []
    for name, (change, normal) in CHANGES.items():
        expert = _trained(size, "ring-congested", {"vehicles": [1400]}, **normal)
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
    for name in ("ring-congested", "ring-congested-0.1s-old")[: 1 + (size is Size.FULL)]:
        preset, vary, settings, _ = WORLDS[name]
        network = Network.from_model(_trained(size, preset, vary, **settings))
        variants = {
            "whole": network,
            "no prices": _silenced(network, [f"{stage}_price" for stage in STAGES]),
            "no own risk": _silenced(network, ["miss"]),
            "no time in coverage": _blind_to(network, "leaving"),
            "no demand": _blind_to(network, "demand", "route_demand"),
            "no sampling": replace(network, sharpness=1e6),
        }
        frozen = _named({name: Frozen(variant) for name, variant in variants.items()})
        parts.append(_part(name, _compare(size, preset, [*frozen, GENERAL], vary, **settings)))

    priced = Network.from_model(_trained(Size.TINY, "crossing", {"vehicles": [100]}))
    policies = {
        "whole": Foresight(priced),
        "no forecast": Foresight(priced, forecasts=False),
        "no doubt": Foresight(replace(priced, doubt_per_s=0.0)),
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


def _trained(
    size: Size, preset: str, vary: Mapping[str, Sequence[Any]], seed: int = 0, **settings: Any
) -> ModelFile:
    scenarios = scenarios_at(preset, _times(size, preset) | settings, sweep_points(vary, {}))
    if size is Size.TINY:
        return train("foresight", scenarios[:1], budget_tasks=0, seed=seed)
    return (
        train("foresight", scenarios, seed=seed) if seed else trained_model("foresight", scenarios)
    )


def _times(size: Size, preset: str) -> dict[str, Any]:
    return _TINY_TIMES[preset] if size is Size.TINY else {}


def _named(policies: Mapping[str, BasePolicy]) -> list[BasePolicy]:
    for name, policy in policies.items():
        policy.name = name
    return list(policies.values())


def _silenced(network: Network, heads: Sequence[str]) -> Network:
    """A head without weights gives all options the same cost."""
    kept = np.isin(HEADS, heads, invert=True)
    return replace(network, weights=network.weights * kept[:, None])


def _blind_to(network: Network, *names: str) -> Network:
    return replace(network, weights=network.weights * np.isin(INPUTS, names, invert=True))


def _by_application(comparison: Comparison) -> pl.DataFrame:
    """The percentage missed, so that starving one application cannot pass for a gain."""
    rows = []
    for number, varied in enumerate(comparison.points):
        point = Point(comparison, number)
        for policy in comparison.policies:
            missed = np.nanmean(point.by_seed(policy, "missed_pct_by_application"), axis=0)
            named = zip(point.scenario.applications, missed.tolist(), strict=True)
            rows.append({**varied, "Policy": policy, **dict(named)})
    return pl.DataFrame(rows)


def _part(name: str, comparison: Comparison) -> Part:
    tables = {name: results_table(comparison), f"{name}-paired": paired_differences(comparison)}
    tables[f"{name}-by-application"] = _by_application(comparison)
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
