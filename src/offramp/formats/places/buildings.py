"""Buildings, from the polygons that SUMO's polyconvert writes."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from offramp.arrays import Floats, Ints
from offramp.files.inputs import kept_until_changed
from offramp.formats.streams.xml import walk_xml
from offramp.messages.errors import InputError

MAX_CORNERS = 5_000_000


class Outlines(NamedTuple):
    corners: Floats  # (corners, 2)
    starts: Ints  # building i has corners[starts[i]:starts[i + 1]]


@kept_until_changed
def read_buildings(path: Path) -> Outlines:
    """Those whose type begins with "building", or all of them if none has a type."""
    outlines: dict[str, list[Floats]] = {"building": [], "": []}
    others, corners = set[str](), 0

    def visit(name: str, attributes: dict[str, str], depth: int) -> None:
        nonlocal corners
        if name != "poly":
            return
        kind = attributes.get("type", "").strip().lower()
        kind = "building" if kind.startswith("building") else kind
        if kind not in outlines:
            others.add(kind)
            return
        outlines[kind].append(outline := _outline(attributes))
        if (corners := corners + len(outline)) > MAX_CORNERS:
            raise ValueError(f"there are over {MAX_CORNERS:,} corners, which is the limit.")

    for _ in walk_xml(path, visit):
        pass
    if not (found := outlines["building"] or ([] if others else outlines[""])):
        seen = f"Its types are: {', '.join(sorted(others)[:10])}." if others else "It has no poly."
        raise InputError(f'{path} has no <poly type="building">. {seen}')
    return Outlines(np.concatenate(found), np.cumsum([0, *map(len, found)]))


def _outline(attributes: dict[str, str]) -> Floats:
    name = attributes.get("id", "")[:40]
    if attributes.get("geo", "0").lower() in ("1", "true"):
        raise ValueError(
            f"the polygon '{name}' is in degrees. Run polyconvert with --net-file, for metres."
        )
    try:
        points = [point.split(",")[:2] for point in attributes.get("shape", "").split()]
        outline = np.array([(float(x_m), float(y_m)) for x_m, y_m in points])
    except ValueError:
        outline = np.zeros(0)
    if len(outline) < 2 or not np.isfinite(outline).all():
        raise ValueError(f"the polygon '{name}' needs a shape of points, as in \"0,0 10,0 10,8\".")
    return outline
