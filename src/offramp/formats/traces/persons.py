"""Telling persons and containers from vehicles, in a table that mixes them.

SUMO writes all three into the same columns, whichever attributes it was asked for.
"""

import re
from collections.abc import Mapping, Sequence
from enum import IntEnum
from fnmatch import translate
from pathlib import Path

import numpy as np
import polars as pl

from offramp.arrays import Ints
from offramp.formats.options import TraceOptions
from offramp.formats.tables.columns import Header
from offramp.formats.trace import GAP_PERIODS, Tracks
from offramp.messages.errors import InputError

_LABELS = ("type", "label", "class", "agent_type", "vclass", "kind")
_PERSON = r"(?i)^(ped(estrian)?s?|persons?|default_pedtype)$"
_CONTAINER = r"(?i)^(default_)?container(_?type)?(@|$)"
_ON_WHEELS = r"(?i)(^|[^a-z])(veh(icle)?|car|bus|truck|van|taxi|(veh|bike|taxi|rail)type)([^a-z]|$)"
_ON_FOOT = r"(?i)(^|[^a-z])(ped(s|estrians?|type)?|walk(er|ing)?)([^a-z]|$)"
_PERSONAL = r"(?i)(^|[^a-z])persons?([^a-z]|$)"
#: A vehicle passes this speed within this distance, even in a queue. Most persons do not.
_WALKING_MPS, _WALK_M = 2.5, 30.0
#: In a jam, this share of the vehicles may crawl all the same.
_CRAWLING_SHARE = 0.01
#: A container that SUMO moves goes at one pace, which rounding varies by less than this.
_PACE_M = 0.025
_FEWEST_STEPS = 10
SAY_WHO = (
    "Name the persons' types or ids with --pedestrian-types and any containers' with "
    "--container-types, add tag to SUMO's --fcd-output.attributes, or pass --movers."
)


class Kind(IntEnum):
    VEHICLE = 0
    PERSON = 1  # on foot, unless exactly where a vehicle is
    UNSURE = 2  # off any lane: a person if the file has lanes, otherwise a vehicle
    IGNORED = 3


class Sorter:
    """Sorts one set of a table's columns into kinds, a batch of rows at a time."""

    def __init__(
        self, header: Header, prefix: str, id_column: str | None, options: TraceOptions
    ) -> None:
        def find(*names: str) -> str | None:
            column = header.peek(prefix + names[0], *names)
            return None if column == id_column else column

        self._columns = [find("tag"), find("lane"), find(*_LABELS), find("vehicle")]
        self.by_sumo = bool(header.peek("timestep_time", prefix + "edge"))
        plain = header.table.columns[:4] == ["time", "id", "x", "y"] and self._columns[1]
        self._usual = Kind.UNSURE if self.by_sumo or plain else Kind.VEHICLE
        if options.movers == "pedestrians":
            self._usual = Kind.PERSON
        self._options, self._first = options, prefix.removeprefix("timestep_")
        self._first_label: str | None = None
        self._has_lanes = False
        #: The type of each id that no column placed.
        self.unsure: dict[str, str] = {}

    def kinds(self, batch: pl.DataFrame, ids: pl.Series) -> Ints:
        blank = ids.clear(len(ids))
        tag, lane, label, carrier = (
            batch[name].cast(pl.String).replace("", None) if name else blank
            for name in self._columns
        )
        name = label if self._columns[2] else ids
        on_lane = lane.str.contains(r"_\d+$") | (lane.is_not_null() & self.by_sumo)
        self._has_lanes |= bool(on_lane.any())
        # SUMO names the columns after whoever comes first, which gives one type away.
        self._first_label = self._first_label or next(iter(name.drop_nulls()), None)
        first = (name == (self._first_label or "")) & self.by_sumo
        contained = label.str.contains(_CONTAINER) | (first & (self._first == "container_"))
        riding = carrier.is_not_null() & self.by_sumo
        rules = [
            (tag == "container", Kind.IGNORED),
            ((tag == "person") & riding, Kind.IGNORED),
            (tag == "person", Kind.PERSON),
            # With every attribute, SUMO shifts a vehicle's cells under the persons' names.
            ((tag == "vehicle") | (tag.is_not_null() & self.by_sumo), Kind.VEHICLE),
            (on_lane & ~label.str.contains(_PERSON).fill_null(False), Kind.VEHICLE),
            (riding | _matches(name, self._options.container_types), Kind.IGNORED),
            (_matches(name, self._options.pedestrian_types), Kind.PERSON),
            (contained, Kind.IGNORED),
            (first & (self._first == "person_"), Kind.PERSON),
            (label.str.contains(_ON_WHEELS), Kind.VEHICLE),
            (label.str.contains(_ON_FOOT) | label.str.contains(_PERSON), Kind.PERSON),
            (label.str.contains(_PERSONAL) & (not self.by_sumo), Kind.PERSON),
        ]
        holds = [rule.fill_null(False).to_numpy() for rule, _ in rules]
        kinds = np.select(holds, [kind for _, kind in rules], self._usual)
        rest = pl.DataFrame({"id": ids, "type": label.fill_null("")}).filter(kinds == Kind.UNSURE)
        self.unsure |= dict(rest.drop_nulls().unique().iter_rows())
        return kinds

    def verdict(self) -> tuple[Kind, dict[str, str]]:
        """What the unsure movers are taken for, and the types of those that no option settled."""
        options = self._options
        if self._has_lanes:
            told = options.pedestrian_types or options.container_types
            return Kind.PERSON, {} if told else self.unsure
        in_doubt = self.by_sumo and not (options.pedestrian_types or options.movers)
        return Kind.VEHICLE, self.unsure if in_doubt else {}


def _movers(tracks: Tracks, types: Mapping[str, str]) -> pl.DataFrame:
    ids = pl.Series("id", tracks.ids, pl.String)
    return ids.to_frame().with_columns(
        type=ids.replace_strict(types, default=None, return_dtype=pl.String)
    )


def _matches(names: pl.Series, patterns: Sequence[str]) -> pl.Series:
    if not patterns:
        return pl.repeat(False, len(names), eager=True)
    wanted = re.compile("|".join(map(translate, patterns)))
    return names.is_in([name for name in names.drop_nulls().unique() if wanted.match(name)])


def refuse_persons(path: Path, vehicles: Tracks, types: Mapping[str, str]) -> None:
    """Stop where movers of `types` that were taken for vehicles walk, or ride in another."""
    count, stepper, strides_m = len(vehicles.ids), vehicles.steppers(), vehicles.strides_m()
    quick = np.bincount(stepper, vehicles.speeds_mps() > _WALKING_MPS, count)
    walks = (np.bincount(stepper, strides_m, count) > _WALK_M) & (quick == 0)
    places = pl.DataFrame({"t": vehicles.time_s, "x": vehicles.x_m, "y": vehicles.y_m})
    arrives_with_another = np.delete(places.is_duplicated().to_numpy(), vehicles.offsets[:-1])
    carried = np.bincount(stepper, arrives_with_another & (strides_m > 0), count)
    rides = (carried >= 3) & (carried > 0.9 * quick)
    movers = _movers(vehicles, types).with_columns(odd=walks | rides)
    share = pl.when(pl.col("type") == "").then(_CRAWLING_SHARE).otherwise(0.25)
    odd = movers.drop_nulls().filter("odd", pl.col("odd").mean().over("type") > share)
    if odd.height:
        named = ", ".join(odd["type"].unique(maintain_order=True).head(5))
        raise InputError(
            f"{path}: {odd.height:,} of {count:,} ids, such as '{odd['id'][0]}', move at a walk or "
            "ride along with another, and no column tells persons from vehicles. "
            + (f"Their types are {named}. " if named else "")
            + SAY_WHO
        )


def refuse_containers(path: Path, pedestrians: Tracks, types: Mapping[str, str]) -> None:
    """Stop where movers of `types` that were taken for persons never walk as persons do."""
    movers, on_foot = _movers(pedestrians, types), pedestrians.speeds_mps() < _WALKING_MPS
    stepper, span_s = pedestrians.steppers(), pedestrians.steps(pedestrians.time_s)
    steady = span_s <= GAP_PERIODS * np.median(span_s) if len(span_s) else on_foot
    steps = movers[stepper].with_columns(stride_m=pedestrians.strides_m()).filter(on_foot & steady)
    moving = pl.col("stride_m").filter(pl.col("stride_m") > 0)
    paces = steps.group_by("id", "type").agg(
        steps=pl.len(), moves=moving.len(), varied=moving.quantile(0.75) - moving.quantile(0.25)
    )
    # The one type that moves on foot is a person's, at any pace.
    typed = (pl.col("type") != "") & (movers["type"].n_unique() > 1)
    walks = (pl.col("varied") > _PACE_M) | (~typed & (pl.col("moves") > 2))
    paces = paces.drop_nulls("type").with_columns(walks=walks)
    group = pl.when(pl.col("type") == "").then("id").otherwise("type")
    groups = paces.group_by(name=group).agg(pl.sum("steps", "moves"), pl.any("walks"))
    telling = (pl.col("steps") >= _FEWEST_STEPS) | (pl.col("moves") < pl.col("steps"))
    odd = groups.filter(~pl.col("walks"), telling)["name"].sort()
    if len(odd):
        names = ",".join(odd.head(5))
        raise InputError(
            f"{path}: no column tells persons from containers, and '{odd[0]}' never walks as a "
            f"person does. Pass --container-types {names} or --pedestrian-types {names}, or add "
            "tag to SUMO's --fcd-output.attributes."
        )
