"""What a vehicle knows of its options from its set-up alone. A model file carries it as JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Self

from pydantic import TypeAdapter

from offramp.models.objective import Objective, Weights
from offramp.models.topology import Topology


@dataclass(frozen=True)
class Application:
    upload_kb: float
    download_kb: float
    work_gi: float
    deadline_s: float
    edge_hold_pct: float
    cloud_hold_pct: float
    graph: bool = False

    @cached_property
    def holds_pct(self) -> tuple[float, float, float]:
        """By `Hold`."""
        return 0.0, self.edge_hold_pct, self.cloud_hold_pct


@dataclass(frozen=True)
class Layout:
    topology: Topology
    applications: Mapping[str, Application]
    observations: str
    telemetry_age_s: float  # the oldest that a broadcast gets
    delay_cap_s: float
    objective: Objective
    slot_s: float = 0.0

    @property
    def routes(self) -> tuple[str, ...]:
        """Of each option."""
        return tuple(offer.route for offer in self.topology.offers)

    @property
    def options(self) -> tuple[str, ...]:
        """Each option's name: its route, numbered from 0 if the route has several."""
        return tuple(
            f"{offer.route}-{offer.nth}" if self.routes.count(offer.route) > 1 else offer.route
            for offer in self.topology.offers
        )

    @property
    def constants(self) -> dict[str, Any]:
        """The row `Network.constants`."""
        topology, radio = self.topology, self.topology.radio
        return {
            **topology.probes._asdict(),
            **{name: getattr(radio, name) for name in radio.__slots__},
            "unit_stride": len(topology.at_unit),
            "delay_cap_s": self.delay_cap_s,
            "slot_s": self.slot_s,
            "broadcasting": self.observations != "client",
        }

    def to_json(self) -> dict[str, Any]:
        return _schema().dump_python(self, mode="json", exclude_defaults=True)

    @classmethod
    def from_json(cls, table: Mapping[str, Any]) -> Self:
        if isinstance(old := table.get("objective"), list):  # the weight of a joule alone
            table = {**table, "objective": Objective(Weights(1.0, 0.0, *old))}
        return _schema().validate_python(table)


@cache
def _schema() -> TypeAdapter[Any]:
    return TypeAdapter(Layout)
