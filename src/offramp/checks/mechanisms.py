"""Time slots, aborts, disciplines, actions and batteries: in plain words, and what looks wrong."""

from offramp.models.actions import CPU_GIPS, POWER_W, QUANTITIES
from offramp.scenario.functions import UserFunction
from offramp.scenario.schema import Scenario
from offramp.scenario.traffic import BernoulliTasks, PeriodicTasks
from offramp.workload.kinds import longest_deadline_s

_DISCIPLINES = {
    "by-vehicle": "is shared among vehicles, with a queue for each",
    "fifo": "serves in order of arrival",
    "edf": "serves the earliest deadline first",
}


def mechanism_topics(scenario: Scenario) -> dict[str, str]:
    """A paragraph for each topic on which the scenario has anything to say."""
    topics = {
        "Timing": _timing(scenario),
        "Queues": [
            f"A server of {key} serves by {rule.function} in {rule.file.name}."
            if isinstance(rule := pool.discipline, UserFunction)
            else f"A server of {key} {_DISCIPLINES[rule]}."
            for key, pool in scenario.pools.items()
            if pool.discipline != "shared"
        ],
        "Actions": _actions(scenario),
        "Battery": [
            f"It holds {battery.capacity_j:,g} J, starts with {battery.first_j:,g} J, and is "
            + (f"charged at {battery.harvest_w:g} W." if battery.harvest_w else "never charged.")
            for battery in filter(None, [scenario.onboard.battery])
        ],
    }
    return {topic: " ".join(sentences) for topic, sentences in topics.items() if sentences}


def mechanism_warnings(scenario: Scenario) -> list[str]:
    warnings = [
        f"A policy that does not choose {name} gets {nominal:.4g}, which is outside"
        f" actions.{name}, {low:g} to {high:g}."
        for name, nominal, (low, high) in _offered(scenario)
        if not low * 0.999 <= nominal <= high * 1.001
    ]
    if scenario.slot_s or scenario.abort_at_deadline:
        deadline_s, sends = longest_deadline_s(scenario), bool(scenario.radios)
        warnings += [
            f"{key}.max_backlog_s drops a task that would wait over {limit_s:g} s, and deadlines"
            f" reach {deadline_s:g} s. Raise it if queues have no limit."
            for key, used in (("links", sends), ("onboard", "local" in scenario.options))
            if used and (limit_s := getattr(scenario, key).max_backlog_s) < deadline_s
        ]
    return warnings + [
        f"A vehicle's chance of a {name} task in a slot is {chance:.3g}, so it may send several."
        " Lengthen interval_s, or lower load."
        for name, chance in _chances(scenario).items()
        if chance > 1 + 1e-6
    ]


def _timing(scenario: Scenario) -> list[str]:
    sentences = []
    if scenario.slot_s:
        sentences.append(f"Slots last {scenario.slot_s:g} s, and each step takes whole ones.")
    if chances := _chances(scenario):
        listed = ", ".join(f"{chance:.3g}" for chance in dict.fromkeys(chances.values()))
        sentences.append(f"In each, a vehicle sends a task with the chance {listed}.")
    if isinstance(rule := scenario.workload, PeriodicTasks):
        how = "each from a start of its own" if rule.staggered else "in step"
        sentences.append(f"Vehicles send periodically, {how}.")
    return sentences + ["A task is dropped at its deadline."] * scenario.abort_at_deadline


def _chances(scenario: Scenario) -> dict[str, float]:
    if not isinstance(scenario.workload, BernoulliTasks):
        return {}
    per_slot = scenario.load * (scenario.slot_s or 0)
    return {name: per_slot / (kind.interval_s or 1) for name, kind in scenario.applications.items()}


def _offered(scenario: Scenario) -> list[tuple[str, float, list[float]]]:
    """Each quantity's name, nominal value and range."""
    ranges = (getattr(scenario.actions, name, None) for name in QUANTITIES)
    rows = zip(QUANTITIES, scenario.nominal_action, ranges, strict=True)
    return [(name, nominal, ends) for name, nominal, ends in rows if ends]


def _actions(scenario: Scenario) -> list[str]:
    onboard, nominal, offered = scenario.onboard, scenario.nominal_action, _offered(scenario)
    sentences = [
        f"{name} is {low:g} to {high:g}, or {usual:.4g} unless it is chosen."
        for name, usual, (low, high) in offered
    ]
    if getattr(scenario.actions, "cpu_gips", None):
        kappa = onboard.processor_w / (1e9 * nominal[CPU_GIPS]) ** 3
        sentences.append(f"The processor draws κf³ watts at f Hz, with κ = {kappa:.3g}.")
    if getattr(scenario.actions, "power_w", None):
        sentences += [
            f"The {name} radio draws {getattr(onboard, f'{name}_send_w') / nominal[POWER_W]:.3g}"
            " times the power that it sends."
            for name in scenario.radios
        ]
    return sentences
