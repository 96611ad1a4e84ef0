"""All that the runtime knows of a layout. A model whose layout says anything else is refused.

That covers a file from a newer offramp, and a part of the simulator that no client offers. Codes
are spelt as numbers, so that a new member of an enum is not known until it is added here.
"""

from collections.abc import Iterator, Mapping
from typing import Any

ROUTES = ("edge", "cloud-rsu", "cloud-cell", "local", "decline")


def _keys(free: str, **held: Any) -> dict[str, Any]:
    """A table's keys. Those in `free` may hold anything; a `range` lists the known codes."""
    return dict.fromkeys(free.split()) | held


def _each(known: Any) -> dict[str, Any]:
    """A list, or a table whose keys are names."""
    return {"*": known}


_RESOURCE = _keys(
    "servers slots speed max_wait_s vehicle_w part_of link s_per_kb propagation_s ranged cells"
    " sensed overhead replay",
    discipline=range(4),
    scope=range(3),
    order=range(3),
    access=range(4),
    way=range(-1, 4),
)
_STEP = _keys(
    "resource expected fragile", amount=range(3), place=range(2), when=range(3), hold=range(3)
)
_LAYOUT = _keys(
    "telemetry_age_s delay_cap_s slot_s",
    observations=("broadcast", "client", "both"),
    objective=_keys("usual applications miss_cost fit"),
    applications=_each(
        _keys("upload_kb download_kb work_gi deadline_s edge_hold_pct cloud_hold_pct")
    ),
    topology=_keys(
        "",
        offers=_each(_keys("route nth", gateway=range(4))),
        plans=_each(_each(_STEP)),
        resources=_each(_RESOURCE),
        exceptions=_each(_each(_RESOURCE)),
        radio=_keys("shannon_kb_per_s snr_at_1m path_loss_exponent height_m"),
    ),
)


def unsupported(layout: Mapping[str, Any]) -> list[str]:
    """The name of each part of a layout's JSON that the runtime does not know, options first."""
    topology = layout["topology"]
    options = [
        f"the option '{route}'"
        for route in topology["plans"]
        if route not in ROUTES and f"tiers.{route}.servers" not in topology["resources"]
    ]
    return [*options, *_unknown(layout, _LAYOUT, ())]


def _unknown(value: Any, known: Any, place: tuple[str, ...]) -> Iterator[str]:
    if isinstance(known, range | tuple) and value not in known:
        yield f"{'.'.join(place)} = {value!r}"
    elif isinstance(known, dict) and isinstance(value, list) and "*" in known:
        for number, item in enumerate(value):
            yield from _unknown(item, known["*"], (*place, str(number)))
    elif isinstance(known, dict) and isinstance(value, Mapping):
        for key, item in value.items():
            if key in known or "*" in known:
                yield from _unknown(item, known.get(key, known.get("*")), (*place, str(key)))
            else:
                yield ".".join((*place, key))
