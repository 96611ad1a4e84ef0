"""The scenario: a whole world, validated."""

import math
import re
from functools import lru_cache
from itertools import product
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from offramp.arrays import Floats
from offramp.graphs.graph import Graph
from offramp.messages.errors import suggest
from offramp.models.objective import Objective
from offramp.models.observation import MAX_TIERS, ROUTE_NAMES
from offramp.models.routes import LINKS
from offramp.scenario.actions import Actions
from offramp.scenario.changes import Change
from offramp.scenario.channels import Buildings, GainTable, MeasuredChannel, ThreeGpp
from offramp.scenario.crossing import CrossingRoad, CrowdTasks
from offramp.scenario.helpers import Helpers
from offramp.scenario.infrastructure import (
    EdgeServers,
    Link,
    Links,
    Onboard,
    Radio,
    Rsus,
    Servers,
    Site,
    Tier,
)
from offramp.scenario.objective import Metric, MetricName, StatedObjective, weighted_objective
from offramp.scenario.replayed import ReplayedTasks
from offramp.scenario.section import Factor, PositiveSeconds, Seconds, Section
from offramp.scenario.traffic import (
    Application,
    BernoulliTasks,
    GeneratedTasks,
    PeriodicTasks,
    PoissonTasks,
    ReplayedTrace,
    RingRoad,
    StaticDevices,
    Town,
)

FORMAT_VERSION = 1
MAX_BROADCASTS_IN_FLIGHT = 1000

#: Results have a key NAME_pct for each route, which these words would clash with.
_TAKEN = re.compile(r"(missed|late|dropped|modelled|on-time|all|none)(-.*)?|edge-\d+")
#: A log's reader takes these for the usual routes, with or without hyphens.
_SPELLINGS = re.compile("edge|local|decline|v2v|cloud((via)?(rsu|cell|gsm))?")


class Scenario(Section):
    """An offramp scenario. Units are in the names of the keys; 1 kB is 1,000 bytes."""

    format_version: int = FORMAT_VERSION
    """The version of this file's format."""
    name: str = "scenario"
    """Shown in results and reports."""
    vehicles: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    """How many drive. A trace brings its own."""
    load: Factor = 1.0
    """Multiplies every task rate."""
    duration_s: PositiveSeconds
    """How long tasks are created, warm-up included."""
    warmup_s: Seconds = 0.0
    """Tasks created before this time are simulated but not counted."""
    slot_s: PositiveSeconds | None = None
    """If given, tasks arrive, are decided together and move on only at multiples of it."""
    abort_at_deadline: bool = False
    """Whether a task that reaches its deadline is dropped wherever it is."""
    telemetry_age_s: Seconds = 0.0
    """How old a broadcast is when sent. 0 is a central orchestrator with live counters."""
    telemetry_period_s: Annotated[float, Field(ge=1e-3, le=1e4)] = 0.1
    """Time between broadcasts, when their age is above 0."""
    observations: Literal["broadcast", "client", "both"] = "broadcast"
    """What policies see: the broadcast telemetry, what a client measures for itself, or both."""
    options: list[str] = Field(default=["edge", "cloud-rsu", "cloud-cell"], min_length=1)
    """Where a task may go: edge, cloud-rsu, cloud-cell, local, v2v, decline, or a tier's name."""

    mobility: Annotated[
        RingRoad | Town | ReplayedTrace | CrossingRoad | StaticDevices, Field(discriminator="kind")
    ]
    workload: Annotated[
        PoissonTasks | BernoulliTasks | PeriodicTasks | CrowdTasks | ReplayedTasks,
        Field(discriminator="kind"),
    ] = PoissonTasks()
    applications: dict[str, Application] = Field(min_length=1, max_length=100)
    edge: EdgeServers
    cloud: Servers | None = None
    tiers: dict[str, Tier] = Field(default={}, max_length=MAX_TIERS)
    onboard: Onboard = Onboard()
    v2v: Helpers | None = None
    links: Links
    rsus: Rsus
    buildings: Buildings | None = None
    actions: Actions | None = None
    changes: list[Change] = Field(default=[], max_length=10_000)
    objective: StatedObjective | None = None
    metrics: dict[MetricName, Metric] = Field(default={}, max_length=20)

    @property
    def sites(self) -> list[Site]:
        """The roadside units, in the order of their numbers."""
        if self.rsus.sites or not isinstance(self.mobility, RingRoad):
            return self.rsus.sites
        return _along_ring(len(self.mobility.speeds_kmh), self.mobility.segment_m).copy()

    @property
    def option_routes(self) -> list[str]:
        """The route of each option, in the order in which a policy is shown them."""
        choices = {"edge": self.edge.choices, "v2v": self.helpers.choices}
        return [route for route in self.options for _ in range(choices.get(route, 1))]

    @property
    def helpers(self) -> Helpers:
        return self.v2v or Helpers()

    @property
    def graphs(self) -> dict[str, Graph]:
        """Of the applications that have one."""
        return {name: kind.graph.load() for name, kind in self.applications.items() if kind.graph}

    @property
    def divided(self) -> bool:
        """Whether a task may have parts."""
        graphs = any(kind.graph for kind in self.applications.values())
        return graphs or bool(self.actions and self.actions.fraction)

    @property
    def edge_order(self) -> Literal["nearest", "unit"]:
        """How the options of the edge are ordered, where there is a choice of unit."""
        return self.edge.order or ("unit" if self.edge.choices == len(self.sites) else "nearest")

    @property
    def option_names(self) -> list[str]:
        """As `option_routes`, and saying which unit each of several edge options goes to."""
        if self.edge.choices == 1:
            return self.option_routes
        if self.edge_order == "unit":
            units = [f"edge (unit {site.id})" for site in self.sites]
        else:
            units = [f"edge (nearest {place + 1})" for place in range(self.edge.choices)]
        return [name for route in self.options for name in (units if route == "edge" else [route])]

    @property
    def weights(self) -> Objective:
        """Those of the objective. `engine.scoring` also follows one that is a function."""
        return weighted_objective(self.objective, self.applications, self.onboard.misses_per_j)

    @property
    def pools(self) -> dict[str, Servers]:
        """Every kind of server, by its key."""
        tiers = {f"tiers.{name}": tier for name, tier in self.tiers.items()}
        return {"edge": self.edge, **({"cloud": self.cloud} if self.cloud else {}), **tiers}

    @property
    def radios(self) -> dict[str, Radio]:
        """Those that some option starts on."""
        starts = {"edge": "wlan", "cloud-rsu": "wlan", "cloud-cell": "cell"}
        starts |= {name: tier.access for name, tier in self.tiers.items()}
        used = (starts[route] for route in self.options if route in starts)
        return {name: getattr(self.links, name) for name in used}

    @property
    def action_ranges(self) -> Floats:
        """(2, quantities): the lowest and the highest of each, or NaN if it is not on offer."""
        return np.array([ends or [math.nan] * 2 for _, ends in self.actions or Actions()]).T

    @property
    def action_limits(self) -> Floats:
        """The ranges, widened to where single precision puts their ends."""
        forms = np.stack([self.action_ranges, self.action_ranges.astype(np.float32)])
        return np.stack([forms[:, 0].min(axis=0), forms[:, 1].max(axis=0)])

    @property
    def mean_deadline_s(self) -> float:
        """Over the applications, by their shares."""
        return sum(kind.share_pct * kind.deadline_s for kind in self.applications.values()) / 100

    @property
    def offered_ranges(self) -> dict[str, list[float]]:
        """Those that are on offer, by name."""
        return {name: ends for name, ends in self.actions or () if ends}

    @property
    def nominal_action(self) -> tuple[float, ...]:
        """What each quantity is unless a policy chooses it."""
        dbm = [radio.budget.power_dbm for radio in self.radios.values() if radio.budget] or [30]
        return 10 ** (dbm[0] / 10 - 3), self.onboard.core_gips, 1.0, 1.0, 1.0, 1.0

    @property
    def basic(self) -> bool:
        """Whether it uses none of the engine's extensions."""
        radios = (link for link in (self.links.wlan, self.links.cell) if link and link.modelled)
        others = (pool for pool in self.pools.values() if pool.discipline not in ("shared", "fifo"))
        keys = self.slot_s, self.abort_at_deadline, self.actions, self.onboard.battery
        return not any(
            [*radios, *others, *keys, *self.measured_links, self.divided, "v2v" in self.options]
        )

    @property
    def named_links(self) -> dict[str, Link]:
        """Those of `LINKS` that it has, and then its tiers'."""
        links = {name: link for name in LINKS if (link := getattr(self.links, name))}
        return links | {name: tier.link for name, tier in self.tiers.items()}

    @property
    def measured_links(self) -> dict[str, tuple[Link, MeasuredChannel]]:
        return {name: (one, one.measured) for name, one in self.named_links.items() if one.measured}

    @property
    def centralised(self) -> bool:
        """Whether one orchestrator decides for everyone, from live counters."""
        return self.telemetry_age_s == 0 and self.observations != "client"

    @model_validator(mode="after")
    def _check_times(self) -> Self:
        if self.warmup_s >= self.duration_s:
            raise ValueError(
                f"warmup_s ({self.warmup_s:g}) leaves nothing of duration_s ({self.duration_s:g}),"
                " which includes it. Shorten the warm-up or lengthen the run."
            )
        if self.telemetry_age_s > MAX_BROADCASTS_IN_FLIGHT * self.telemetry_period_s:
            raise ValueError(
                f"telemetry_age_s is over {MAX_BROADCASTS_IN_FLIGHT} times telemetry_period_s."
                " Lower the age or lengthen the period."
            )
        return self

    @model_validator(mode="after")
    def _check_fleet(self) -> Self:
        replayed = isinstance(self.mobility, ReplayedTrace)
        if replayed and self.vehicles is not None:
            raise ValueError(
                "vehicles cannot be set on a trace, which brings its own. Change load instead."
            )
        if not replayed and self.vehicles is None:
            raise ValueError("vehicles is missing. Say how many drive on this road.")
        listed = len(self.mobility.positions_m) if isinstance(self.mobility, StaticDevices) else 0
        if listed and listed != self.vehicles:
            raise ValueError(
                f"vehicles is {self.vehicles}, and mobility.positions_m lists {listed}."
                " Give each a position."
            )
        return self

    @model_validator(mode="after")
    def _check_applications(self) -> Self:
        total_pct = sum(application.share_pct for application in self.applications.values())
        if not math.isclose(total_pct, 100, abs_tol=0.011):
            raise ValueError(
                f"the applications' share_pct add up to {total_pct:g}. Make them add up to 100."
            )
        for name, application in self.applications.items():
            if isinstance(self.workload, GeneratedTasks) and application.interval_s is None:
                raise ValueError(f"applications.{name}.interval_s is missing. Add it.")
        if isinstance(self.workload, BernoulliTasks) and not self.slot_s:
            raise ValueError("Bernoulli tasks arrive in time slots. Set slot_s.")
        if self.links.model == "windowed" and not isinstance(self.workload, PoissonTasks):
            raise ValueError('windowed links need Poisson tasks. Set links.model = "queue".')
        return self

    @model_validator(mode="after")
    def _check_objective(self) -> Self:
        _ = self.weights
        return self

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        if len(set(self.options)) < len(self.options):
            raise ValueError("options names a route twice. List each once.")
        if self.options == ["decline"]:
            raise ValueError("options has only decline. Add a place to compute.")
        routes = [*ROUTE_NAMES, *self.tiers]
        for route in set(self.options) - set(routes):
            raise ValueError(f"options has no route '{route}'. {suggest(route, routes)}")
        for route, link in (("cloud-rsu", "wan"), ("cloud-cell", "cell")):
            if route in self.options and not (self.cloud and getattr(self.links, link)):
                raise ValueError(
                    f"the option {route} needs [cloud] and [links.{link}]."
                    " Add them, or take it out of options."
                )
        return self

    @model_validator(mode="after")
    def _check_tiers(self) -> Self:
        for name, tier in self.tiers.items():
            if not re.fullmatch(r"[a-z][a-z0-9-]*", name):
                raise ValueError(f"the tier '{name}' needs a name of a to z, digits and hyphens.")
            if (
                name in LINKS
                or _TAKEN.fullmatch(name)
                or _SPELLINGS.fullmatch(name.replace("-", ""))
            ):
                raise ValueError(f"'{name}' has a meaning already. Give the tier another name.")
            if tier.access == "cell" and not self.links.cell:
                raise ValueError(f"the tier {name} needs [links.cell]. Add it, or change access.")
        return self

    @model_validator(mode="after")
    def _check_units(self) -> Self:
        ids = dict.fromkeys(site.id for site in self.sites)
        if not ids:
            raise ValueError("rsus.sites is empty. List at least one roadside unit.")
        if self.edge.choices > len(ids):
            raise ValueError(f"edge.choices is more than the {len(ids)} units there are. Lower it.")
        if self.edge.order == "unit" and self.edge.choices < len(ids):
            raise ValueError(
                f'edge.order = "unit" offers every unit. Set edge.choices = {len(ids)}.'
            )
        return self

    @model_validator(mode="after")
    def _check_changes(self) -> Self:
        cells = self.links.cell.sites if self.links.cell else []
        known = {
            "rsu": ("unit", dict.fromkeys(site.id for site in self.sites)),
            "cell": ("cell", dict.fromkeys(site.id for site in cells)),
            "link": ("link", dict.fromkeys([*LINKS, *self.tiers, *{"v2v"} & {*self.options}])),
        }
        for change, (key, (what, names)) in product(self.changes, known.items()):
            if (name := getattr(change, key, None)) is not None and name not in names:
                hint = suggest(name, names) if names else "Add links.cell.sites."
                raise ValueError(f"no {what} is called '{name}'. {hint}")
        return self

    @model_validator(mode="after")
    def _check_actions(self) -> Self:
        offered, radios = self.actions or Actions(), self.radios.values()
        if offered.cpu_gips and "local" not in self.options:
            raise ValueError("actions.cpu_gips needs the option local. Add it to options.")
        if offered.power_w and not all(hasattr(radio.channel, "power_dbm") for radio in radios):
            raise ValueError(
                "actions.power_w needs a channel with a power_dbm on each radio in use."
            )
        if (
            offered.power_w
            and len({getattr(radio.channel, "power_dbm", 0) for radio in radios}) > 1
        ):
            raise ValueError(
                "actions.power_w needs one nominal power. Give both the same power_dbm."
            )
        if offered.band_share and any(radio.measured for radio in radios):
            raise ValueError("a measured radio has no band to share. Leave actions.band_share out.")
        if offered.band_share and {radio.sharing for radio in radios} - {"shared", "dedicated"}:
            raise ValueError(
                'actions.band_share needs access "shared" or "dedicated" on each radio.'
            )
        if offered.backlog_share and not (self.objective and self.objective.file):
            raise ValueError(
                "actions.backlog_share needs a function in [objective], since no weight charges"
                " for what is left waiting. Give one that reads the outcome's backlog_kb."
            )
        return self

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        offered = self.actions or Actions()
        graphs = any(kind.graph for kind in self.applications.values())
        what = "a graph" if graphs else "actions.fraction"
        if self.divided and "local" not in self.options:
            raise ValueError(f"{what} needs the option local. Add it to options.")
        if self.divided and self.links.model == "windowed":
            raise ValueError(f'{what} needs links that go by size. Set links.model = "queue".')
        if graphs and self.edge.placement == "pool":
            raise ValueError('a graph needs to know its server. Set edge.placement = "serving".')
        if graphs and isinstance(self.workload, CrowdTasks):
            raise ValueError("a crowd's tasks have no subtasks. Leave the graph out.")
        for key in ("fraction", "backlog_share"):
            if graphs and getattr(offered, key):
                raise ValueError(f"a graph is divided only into subtasks. Leave actions.{key} out.")
        return self

    @model_validator(mode="after")
    def _check_helpers(self) -> Self:
        offered, wlan = self.actions or Actions(), self.links.wlan
        if "v2v" not in self.options:
            return self
        if (
            not self.links.v2v
            and (wlan.shannon or wlan.channel)
            and not self.links.sidelink.channel
        ):
            raise ValueError("v2v cannot use the units' channel. Give it its own in [links.v2v].")
        if self.helpers.parked_count and isinstance(wlan.channel, GainTable):
            raise ValueError("a table of gains knows no parked vehicles. Leave v2v.parked out.")
        if offered.server_share or offered.band_share:
            raise ValueError("v2v has no shares. Leave actions.server_share and band_share out.")
        if offered.power_w and not self.links.sidelink.channel:
            raise ValueError("actions.power_w needs a channel for v2v. Give [links.v2v] one.")
        return self

    @model_validator(mode="after")
    def _check_slots(self) -> Self:
        for name, application in self.applications.items():
            if self.slot_s and application.deadline_s < self.slot_s * (1 - 1e-9):
                raise ValueError(
                    f"applications.{name}.deadline_s is under one slot. Shorten slot_s."
                )
        return self

    @model_validator(mode="after")
    def _check_channels(self) -> Self:
        wlan, cell = self.links.wlan, self.links.cell
        heights = [("rsus", wlan, self.rsus.height_m), ("links.cell", cell, cell and cell.height_m)]
        standard = [row for row in heights if row[1] and isinstance(row[1].channel, ThreeGpp)]
        for key, _, height_m in standard:
            if not height_m or height_m <= 1:
                raise ValueError(f"a 3GPP channel needs its antennas' height. Set {key}.height_m.")
        if self.buildings and not standard:
            raise ValueError('buildings block only a channel of kind "3gpp". Add one.')
        return self


@lru_cache(maxsize=4)
def _along_ring(segments: int, segment_m: float) -> list[Site]:
    return [Site(id=str(n), x_m=(n + 0.5) * segment_m, y_m=0) for n in range(segments)]
