"""What goes into an exported client's calls, and what comes out. NaN stands for left out."""

import math
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple, get_args, get_type_hints

from pydantic import TypeAdapter

from offramp.learning.export.ports import MEANINGS
from offramp.learning.export.records import Array, Number, Record, Shape, slots
from offramp.models.routes import LINKS
from offramp.runtime.broadcast import Broadcast, TierState, UnitState
from offramp.runtime.model import Model
from offramp.runtime.observer import Signal, Unit

#: By their codes. The names are those of the Python client's counters.
TROUBLES = ("none", "no_option", "bad_requests", "missing_telemetry", "stale_telemetry")
SIZES = ("upload_kb", "download_kb", "work_gi", "deadline_s")
#: A request and a broadcast have room for this many units, or for every one that is an option.
UNITS = 8


class Signature(NamedTuple):
    doc: str
    given: Record
    answer: Record


def signatures(model: Model) -> dict[str, Signature]:
    """By the name of each call, in the order of their codes."""

    def by_option(doc: str) -> Array:
        return Array(Number(), model.options, "option", doc)

    decision: dict[str, Shape] = {
        "option": Number("Where to send the task, or -1 if no option is available.", whole=True),
        "unit": Number("The number of the unit that it goes through, or -1.", whole=True),
        "trouble": Number("0, or why the model did not decide.", whole=True),
        "outside_training": Number("1 if an input lay far outside training.", whole=True),
        "ticket": Number("Names the task in its report. 0 if there is nothing to report."),
        "probabilities": by_option("The chance that each option had."),
        "predicted_success": by_option("The chance of being on time, or NaN."),
        "predicted_delay_s": by_option("The delay if it finishes, or NaN."),
    }
    outcome = {
        "ticket": Number("The decision's."),
        "failed": Number("1 if no result will come."),
        "delay_s": Number("Left out, it is measured from the decision."),
    }
    accepted = Number("0 if a number was out of range. The last good one stays.", whole=True)
    result = {
        "awaited": Number("0 if the ticket was not in flight, and nothing changed.", whole=True),
        "success": Number("1 if it was on time.", whole=True),
    }
    return {
        "hear": Signature(
            "Take telemetry.", _broadcast(model), Record("receipt", {"accepted": accepted})
        ),
        "choose": Signature(
            "Decide a task, which counts as in flight until it is reported.",
            _request(model),
            Record("decision", decision),
        ),
        "report": Signature(
            "The result has come back, or never will.",
            Record("outcome", outcome),
            Record("result", result),
        ),
    }


def applications(model: Model) -> list[str]:
    return list(model.layout.applications) if model.layout else []


def callers_features(model: Model) -> list[str]:
    return [name for name in model.features if not model.computes(name)]


def units_by_default(model: Model) -> int:
    """How many are taken to be in reach when the caller does not say."""
    return 1 + max(offer.nth for offer in model.layout.topology.offers) if model.layout else 1


def _request(model: Model) -> Record:
    def named(kind: Any) -> dict[str, Shape]:
        defaults = {k: v for k, v in kind._field_defaults.items() if v is not None}
        return {name: Number(default=defaults.get(name, math.nan)) for name in kind._fields}

    signal = Record("signal", named(Signal), "What the modem measures.")
    unit = Record("unit", named(Unit) | {"signal": signal})
    option: dict[str, Shape] = {"without": Number("1 to mask it.")}
    if features := callers_features(model):
        option["features"] = Array(Number(), features, "feature", "The training log's columns.")
    return Record(
        "request",
        {
            "application": Number("It supplies the sizes that are left out."),
            **{name: Number(MEANINGS[name]) for name in SIZES},
            "draw": Number(MEANINGS["draw"]),
            "unit_count": Number("How many of units are filled. Left out, all are in reach."),
            "units": slots(unit, max(UNITS, units_by_default(model)), "Those in reach."),
            "cell": signal,
            "options": Array(Record("option", option), model.options, "option"),
            "taken": Number("In shadow mode, the option that the program takes anyway."),
        },
    )


def _broadcast(model: Model) -> Record:
    told = dict(_schema(Broadcast, ["age_s", "vehicles", *LINKS[1:], "edge", "cloud"]).fields)
    count = Number(low=0, high=getattr(told["age_s"], "high", math.inf))
    routes = list(dict.fromkeys(model.routes))
    told["recent_tasks"] = Array(count, routes, "route", "Sent by the fleet in the last second.")
    unit = Record("unit_state", {"number": count, **_schema(UnitState).fields})
    told["units"] = slots(unit, max(UNITS, units_by_default(model)), "Each under its number.")
    resources = model.layout.topology.resources if model.layout else {}
    if tiers := [route for route in routes if f"tiers.{route}.servers" in resources]:
        told["tiers"] = Array(_schema(TierState), tiers, "tier")
    return Record("broadcast", told)


def _schema(kind: Any, names: list[str] | None = None) -> Record:
    """One of a broadcast's classes, with the bounds and defaults that Python checks it by."""
    shapes: dict[str, Shape] = {}
    for name in names or [one.name for one in fields(kind)]:
        hint = get_type_hints(kind)[name]
        if inner := next(filter(is_dataclass, (hint, *get_args(hint))), None):
            shapes[name] = _schema(inner)
            continue
        rules = TypeAdapter(kind).json_schema()["properties"][name]
        rules = rules | rules.get("anyOf", [{}])[0]
        low = math.nextafter(rules.get("exclusiveMinimum", -math.inf), math.inf)
        default = math.nan if rules["default"] is None else float(rules["default"])
        high = rules.get("maximum", math.nextafter(math.inf, 0))
        shapes[name] = Number(low=rules.get("minimum", low), high=high, default=default)
    return Record(kind.__name__.replace("State", "_state").lower(), shapes)
