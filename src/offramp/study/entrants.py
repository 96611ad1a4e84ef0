"""The policies of a study, each ready to run at every point, under a name that tells it apart."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from offramp.assignment.delay import unsuitable
from offramp.messages.errors import InputError
from offramp.messages.progress import notify
from offramp.models.observation import ROUTE_NAMES, Route
from offramp.policies.arguments import Arguments
from offramp.policies.base import BasePolicy, UnfitError
from offramp.policies.catalogue import (
    PolicyFactory,
    PolicyLike,
    each_policy,
    factories_for,
    needs_training,
)
from offramp.scenario.schema import Scenario

#: The usual rivals for a choice among routes, and for a cycle's tasks to be assigned to units.
ROUTE_POLICIES = ("foresight", "dmnet", "least-delay", "random", *ROUTE_NAMES[: Route.DECLINE])
GRAPH_POLICIES = ("planner", "heft", "whole-task")
CYCLE_POLICIES = ("foresight", "fine-tuned", "dqn", "optimal", "random", "nearest")
_LONGEST_SHOWN = 40


def listed(policies: PolicyLike | Sequence[PolicyLike]) -> list[PolicyLike]:
    """Each once, with swept arguments spelt out."""
    given = [policies] if isinstance(policies, str) or not np.iterable(policies) else policies
    every = (one for policy in given for one in each_policy(policy))
    return list({id(one) if isinstance(one, BasePolicy) else one: one for one in every}.values())


def entrants(
    policies: Sequence[PolicyLike], scenarios: Sequence[Scenario]
) -> tuple[list[list[PolicyFactory]], dict[str, str]]:
    """For each policy that fits, its factory in each scenario; and why the others were left out."""
    tiers = (name for scenario in scenarios for name in scenario.tiers)
    more = (*tiers, "v2v", *GRAPH_POLICIES * any(scenario.graphs for scenario in scenarios))
    usual = (*ROUTE_POLICIES, *more) if unsuitable(scenarios[0]) else CYCLE_POLICIES
    wanted, found, left_out = policies or listed(usual), {}, {}
    # A typing mistake shows before any training.
    for place, policy in sorted(enumerate(wanted), key=lambda pair: needs_training(pair[1])):
        try:
            found[place] = factories_for(policy, scenarios)
        except UnfitError as reason:
            if policies:
                name = str(getattr(policy, "name", policy))
                left_out[name] = str(reason)
                notify(f"Leaving out {name}: {reason}")
    if not found:
        raise InputError(f"No policy fits {scenarios[0].name}. Choose others.")

    rows = [found[place] for place in sorted(found)]
    names = _distinct_names([row[0] for row in rows])
    return [
        [replace(factory, name=name) for factory in row]
        for row, name in zip(rows, names, strict=True)
    ], left_out


def _distinct_names(factories: Sequence[PolicyFactory]) -> list[str]:
    """Objects of one name show the attributes in which they differ. Failing that, a number."""
    namesakes = defaultdict(list)
    for factory in factories:
        namesakes[factory.name].append(_attributes(factory.source))
    names, uses = [], Counter[str]()
    for factory in factories:
        telling = tuple(
            (key, value)
            for key, value in _attributes(factory.source).items()
            if any(other.get(key, value) != value for other in namesakes[factory.name])
        )
        uses[name := f"{factory.name}{Arguments((), telling)}"] += 1
        names.append(f"{name} ({uses[name]})" if uses[name] > 1 else name)
    return names


def _attributes(source: Any) -> dict[str, Any]:
    """Those of a policy object that are short enough for its name."""
    own = vars(source) if isinstance(source, BasePolicy) else {}
    plain = {k.lstrip("_"): v.item() if isinstance(v, np.generic) else v for k, v in own.items()}
    return {
        key: value
        for key, value in plain.items()
        if isinstance(value, int | float | str | None) and len(repr(value)) <= _LONGEST_SHOWN
    }
