"""The settings that a model was trained on, and how a scenario differs from them."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from offramp.engine.layout import layout_of
from offramp.models.estimates import KB_PER_MBIT
from offramp.scenario.schema import Scenario

#: What a setting is about, by the first word of its name.
_SUBJECTS = {
    "servers": ("edge", "cloud", "onboard", "rsus"),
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
        stored = _layout_settings(layout) if layout else {}
        self._values = {name: [value] for name, value in stored.items()} | dict(beyond or {})
        self.observations: list[str] = self._values.get("observations", [])
        self.routes = sorted({*" ".join(self._values.get("options", [])).split()})

    def __contains__(self, name: str) -> bool:
        return name in self._values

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
    edge, sites = scenario.edge, scenario.sites
    gips = sum(
        (site.servers or edge.servers)
        * (site.cores or edge.cores)
        * (site.core_gips or edge.core_gips)
        for site in sites
    )
    settings = _layout_settings(layout_of(scenario)) | {
        "edge.placement": edge.placement,
        "edge.choices": edge.choices,
        "edge GIPS for each unit": gips / len(sites),
        "rsus in number": len(sites),
        "rsus.range_m": scenario.rsus.range_m,
        "cloud.servers": scenario.cloud and scenario.cloud.servers,
        "workload.kind": scenario.workload.kind,
        "load": scenario.load,
        "vehicles": scenario.vehicles,
    }
    return {name: value for name, value in settings.items() if value is not None}


def _layout_settings(layout: Mapping[str, Any]) -> dict[str, Any]:
    """Under the scenario's own keys, where it has them. Parts that no route uses are left out."""
    routes = set(layout["routes"])
    settings = {
        "options": " ".join(sorted(routes)),
        "observations": layout["observations"],
        "links.model": "windowed" if layout["windowed"] else "queue",
        "applications": " ".join(sorted(layout["applications"])),
        "onboard.misses_per_j": layout["misses_per_j"],
    }
    if layout["observations"] != "client":
        settings["telemetry's greatest age in seconds"] = layout["telemetry_age_s"]
    if "local" in routes:
        settings["onboard.core_gips"] = layout["onboard"]["core_gips"]
    for name in ("edge", "cloud"):
        if any(route.startswith(name) for route in routes):
            settings[f"{name}.cores"] = layout[name]["cores"]
            settings[f"{name}.core_gips"] = layout[name]["core_gips"]
            settings[f"{name}.discipline"] = "fifo" if layout[name]["fifo"] else "shared"
    used = {
        "wlan": {"edge", "cloud-rsu"} & routes,
        "backhaul": "edge" in routes,
        "wan": "cloud-rsu" in routes,
        "cell": "cloud-cell" in routes,
    }
    for name, link in layout["links"].items():
        if used[name]:
            settings[f"links.{name}.bandwidth_mbps"] = 1 / (link["s_per_kb"] * KB_PER_MBIT)
            settings[f"links.{name}.propagation_s"] = link["propagation_s"]
    for name, application in layout["applications"].items():
        settings |= {f"applications.{name}.{key}": value for key, value in application.items()}
    return settings | {f"radio {key}": value for key, value in layout["radio"].items()}
