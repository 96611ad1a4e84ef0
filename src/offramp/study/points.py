"""The points of a sweep, and the scenario at each."""

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby, pairwise, product
from numbers import Real
from typing import Any

from offramp.messages.errors import InputError
from offramp.scenario.loader import ScenarioLike, load_scenario, plain_value
from offramp.scenario.schema import Scenario

MAX_RUNS = 100_000
_MOST_NAMED = 3


def usual_sweep(scenario: ScenarioLike, settings: Mapping[str, Any]) -> dict[str, list[Any]]:
    """From light traffic to heavy, unless the settings already say how heavy."""
    if {"vehicles", "load"} & set(settings):
        return {}
    world = load_scenario(scenario, settings)
    if world.vehicles is None or getattr(world.mobility, "positions_m", None):
        return {"load": [world.load * factor for factor in (1, 2, 3)]}
    fleets = {math.ceil(world.vehicles * ninths / 9) for ninths in (3, 5, 7, 9, 11)}
    return {"vehicles": sorted(fleets)}


def sweep_points(
    vary: Mapping[str, Sequence[Any]], settings: Mapping[str, Any], runs_each: int = 1
) -> list[dict[str, Any]]:
    """Every combination of the varied values."""
    for key, values in vary.items():
        if key in settings:
            raise InputError(f"{key} is both set and varied. Do one or the other.")
        if not len(values) or any(a == b for a, b in pairwise(sorted(values, key=_order))):
            raise InputError(f"{key} is varied over {list(values)}. List each value once.")
    runs = math.prod(map(len, vary.values())) * runs_each
    if runs > MAX_RUNS:
        raise InputError(f"That is {runs:,} runs, and the limit is {MAX_RUNS:,}. Split the study.")
    plain = [list(map(plain_value, each)) for each in vary.values()]
    return [dict(zip(vary, values, strict=True)) for values in product(*plain)]


def rank(point: Mapping[str, Any]) -> list[tuple[float, str]]:
    """Sorts points by their values, whatever order those were given in."""
    return list(map(_order, point.values()))


def describe_points(points: Sequence[Mapping[str, Any]], chosen: Collection[int]) -> str:
    """Some of a sweep's points, as in "load = 2 to 6 and vehicles = 300"."""
    some = sorted((points[number] for number in chosen), key=rank)
    if len(some) == len(points):
        return "every point"
    every, used = (
        {key: sorted({_order(point[key]) for point in group}) for key in points[0]}
        for group in (points, some)
    )
    if math.prod(map(len, used.values())) == len(some):
        return " and ".join(
            f"{key} = {_spans(every[key], used[key])}" for key in used if used[key] != every[key]
        )
    named = [", ".join(f"{key} = {value}" for key, value in p.items()) for p in some[:_MOST_NAMED]]
    more = f" and {len(some) - len(named)} more" if len(some) > len(named) else ""
    return ", ".join(f"({text})" for text in named) + more


def _spans(every: list[tuple[float, str]], used: Collection[tuple[float, str]]) -> str:
    spans: list[str] = []
    for inside, group in groupby(every, set(used).__contains__):
        numbers, texts = zip(*group, strict=True)
        if inside:
            spans += (
                [f"{texts[0]} to {texts[-1]}"] if texts[2:] and numbers[-1] < math.inf else texts
            )
    return ", ".join(spans)


def _order(value: Any) -> tuple[float, str]:
    """Puts equal values side by side, 1 and 1.0 included."""
    return (float(value) if isinstance(value, Real) else math.inf), str(value)


def scenarios_at(
    scenario: ScenarioLike, settings: Mapping[str, Any], points: Sequence[Mapping[str, Any]]
) -> list[Scenario]:
    """All are checked here, so that a bad one is refused before any work."""
    from offramp.study.summary import dry_run  # a report need not wait for Numba

    scenarios = [load_scenario(scenario, {**settings, **point}) for point in points]
    for one in scenarios:
        dry_run(one)
    return scenarios


def training_scenarios(
    scenario: ScenarioLike,
    vary: Mapping[str, Sequence[Any]] | None,
    settings: Mapping[str, Any] | None,
) -> list[Scenario]:
    """Unless the user fixes or varies the load, the range that `compare` sweeps by default."""
    settings = settings or {}
    points = sweep_points(vary or usual_sweep(scenario, settings), settings)
    return scenarios_at(scenario, settings, points)
