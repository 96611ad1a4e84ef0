"""A scenario's objective in plain words."""

from offramp.models.objective import Weights
from offramp.scenario.schema import Scenario


def describe_objective(scenario: Scenario) -> str:
    if (stated := scenario.objective) and stated.file:
        return f"A task's cost is given by {stated.function} in {stated.file.name}."
    objective = scenario.weights
    text = f"A task costs {_sum(objective.usual)}."
    for name, weights in objective.applications.items():
        text += f" One of {name} costs {_sum(weights)}."
    if any(weights.delay_s for weights in objective.of(scenario.applications)):
        text += " A dropped task's delay counts as its deadline."
    return text


def _sum(weights: Weights) -> str:
    terms = zip(weights, ("if missed", "a second", "a joule"), strict=True)
    return ", plus ".join(f"{weight:g} {term}" for weight, term in terms if weight) or "nothing"
