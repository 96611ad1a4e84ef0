"""The settings that a model was trained on, and how a scenario differs from them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from offramp.engine.wiring import layout_of
from offramp.models.layout import Layout
from offramp.models.routes import link_key
from offramp.models.topology import KB_PER_MBIT, Discipline, Order, Resource, Scope
from offramp.policies.base import UnfitError
from offramp.scenario.schema import Scenario

#: What a setting is about, by the first word of its name.
_SUBJECTS = {
    "servers": ("edge", "cloud", "onboard", "rsus", "tiers"),
    "links": ("links", "radio"),
    "tasks": ("applications", "workload", "load", "vehicles"),
    "telemetry": ("observations", "telemetry"),
}
#: A number is familiar between these multiples of the least and the greatest in training.
_MARGINS, _DEMAND_MARGINS = (0.9, 1.1), (0.5, 1.25)
_MOST_LISTED = 4


def settings_beyond_layout(scenarios: Sequence[Scenario]) -> dict[str, list[Any]]:
    """For a model's file: each setting's values, where the first scenario's layout lacks them."""
    values: dict[str, dict[Any, None]] = {}
    for scenario in scenarios:
        for name, value in _settings(scenario).items():
            values.setdefault(name, {})[value] = None
    stored = _layout_settings(layout_of(scenarios[0]))
    return {name: [*met] for name, met in values.items() if [*met] != [stored.get(name)]}


class TrainingRange:
    """A setting that the model's file does not record, as after training on a log, is unknown."""

    def __init__(
        self, layout: Mapping[str, Any] | None = None, beyond: Mapping[str, list[Any]] | None = None
    ) -> None:
        stored = _layout_settings(Layout.from_json(layout)) if layout else {}
        self._values = {name: [value] for name, value in stored.items()} | dict(beyond or {})
        self.observations: list[str] = self._values.get("observations", [])
        self.routes = sorted({*" ".join(self._values.get("options", [])).split()})

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def check(self, name: str, scenario: Scenario) -> None:
        """Refuse a scenario in which the model of this name could not work."""
        if scenario.observations not in (*self.observations, "both"):
            raise UnfitError(
                f'The model {name} was trained with observations "{self.observations[0]}",'
                f' and would be blind with "{scenario.observations}". Set it to "both", or train'
                " a model on this scenario."
            )
        if not set(scenario.options) & set(self.routes):
            raise UnfitError(
                f"The model {name} knows the routes {', '.join(self.routes)}, and "
                f"{scenario.name} offers {', '.join(scenario.options)}. Train it on those."
            )

    def cautions(self, scenario: Scenario, subjects: Collection[str] = _SUBJECTS) -> list[str]:
        """A sentence for each subject on which `scenario` is unlike the training."""
        cautions = [
            f"It was trained with {route}, which this scenario lacks."
            for route in self.routes
            if route not in scenario.options
        ]
        strange = {
            name: f"{name} is {_shown([value])} (trained on {_shown(met)})"
            for name, value in _settings(scenario).items()
            if (met := self._values.get(name)) and not _familiar(name, value, met)
        }
        for subject in subjects:
            listed = [text for name, text in strange.items() if name.startswith(_SUBJECTS[subject])]
            if len(listed) > _MOST_LISTED:
                listed[_MOST_LISTED:] = [f"and {len(listed) - _MOST_LISTED} more"]
            if listed:
                cautions.append(f"It was trained on other {subject}: {', '.join(listed)}.")
        return cautions


def _familiar(name: str, value: Any, met: list[Any]) -> bool:
    if isinstance(value, str):
        return value in met
    low, high = _DEMAND_MARGINS if name in ("load", "vehicles") else _MARGINS
    return low * min(met) <= value <= high * max(met)


def _shown(values: list[Any]) -> str:
    if isinstance(values[0], str):
        return " or ".join(f'"{value}"' for value in values)
    return " to ".join(f"{value:g}" for value in sorted({min(values), max(values)}))


def _settings(scenario: Scenario) -> dict[str, Any]:
    edge, sites, layout = scenario.edge, scenario.sites, layout_of(scenario)
    settings = _layout_settings(layout) | {
        **{f"tiers.{name}.servers": tier.servers for name, tier in scenario.tiers.items()},
        "edge.placement": edge.placement,
        "edge.choices": edge.choices,
        "edge GIPS for each unit": layout.topology.resources["edge"].capacity / len(sites),
        "rsus in number": len(sites),
        "rsus.range_m": scenario.rsus.range_m,
        "cloud.servers": scenario.cloud and scenario.cloud.servers,
        "workload.kind": scenario.workload.kind,
        "load": scenario.load,
        "vehicles": scenario.vehicles,
    }
    return {name: value for name, value in settings.items() if value is not None}


def _discipline(pool: Resource) -> str:
    orders = {Order.DEADLINE: "edf", Order.OWN: "a function"}
    return "by-vehicle" if pool.access else orders.get(pool.order, pool.discipline.name.lower())


def _layout_settings(layout: Layout) -> dict[str, Any]:
    """Under the scenario's own keys, where it has them. Parts that no route uses are left out."""
    topology = layout.topology
    settings: dict[str, Any] = {
        "options": " ".join(sorted(topology.plans)),
        "observations": layout.observations,
        "applications": " ".join(sorted(layout.applications)),
        **{f"radio {key}": value for key, value in asdict(topology.radio).items()},
    }
    if layout.observations != "client":
        settings["telemetry's greatest age in seconds"] = layout.telemetry_age_s
    for name in dict.fromkeys(step.resource for step in topology.steps):
        used = topology.resources[name]
        if used.link:
            key = link_key(used.link)
            formula = used.discipline == Discipline.FORMULA
            settings["links.model"] = "windowed" if formula else "queue"
            if used.link in ("wlan", "cell"):
                settings[f"{key}.access"] = used.access.name.lower().replace("contended", "802.11p")
                settings[f"{key}.channel"] = "present" if used.sensed else "absent"
            settings[f"{key}.bandwidth_mbps"] = 1 / (used.s_per_kb * KB_PER_MBIT)
            settings[f"{key}.propagation_s"] = used.propagation_s
            continue
        key = "edge" if name == "servers" else name.removesuffix(".servers")
        settings[f"{key}.core_gips"] = used.speed
        if used.scope != Scope.VEHICLE:
            settings |= {
                f"{key}.cores": used.slots,
                f"{key}.discipline": _discipline(used),
            }
    for name, kind in layout.applications.items():
        settings |= {f"applications.{name}.{key}": value for key, value in asdict(kind).items()}
    return settings
