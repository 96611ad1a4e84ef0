"""Longitude and latitude into metres."""

from pathlib import Path

import numpy as np

from offramp.arrays import Bools, Floats
from offramp.formats.streams.xml import walk_xml
from offramp.formats.trace import Projection
from offramp.messages.errors import InputError

MAX_COORDINATE_M = 1e8
_FAR_M = 1e5


def on_earth(longitude: Floats, latitude: Floats) -> Bools:
    return (abs(longitude) <= 180) & (abs(latitude) <= 90)


def fit_degrees(x: Floats, y: Floats) -> bool:
    """In either order."""
    return bool(on_earth(x, y).all() or on_earth(y, x).all())


def resemble_degrees(x: Floats, y: Floats) -> bool:
    """Whether points that stand still might be degrees: in bounds, and huddled or very precise."""
    points = np.column_stack([x, y])
    if not fit_degrees(x, y) or (points == points.round(1)).all():
        return False
    return bool(np.ptp(points, axis=0).max() < 5 or (points != points.round(3)).any())


def off_earth(longitude: float, latitude: float) -> str:
    swapped = abs(latitude) <= 180 and abs(longitude) <= 90
    fix = "Are the two swapped?" if swapped else "If these are metres, pass --unit m."
    return f"longitude {longitude:g}, latitude {latitude:g} is not on Earth. {fix}"


def local_projection(longitude: Floats, latitude: Floats) -> Projection:
    """Metres east and north of the points' middle. Lengths err by under 0.02% within 100 km."""
    middle = [np.quantile(axis, 0.5, method="lower") for axis in (longitude, latitude)]
    return Projection(f"+proj=tmerc +lon_0={middle[0]:.4f} +lat_0={middle[1]:.4f} +datum=WGS84")


def project(
    path: Path, projection: Projection, longitude: Floats, latitude: Floats
) -> tuple[Floats, Floats]:
    import pyproj  # slow to load, and most files are in metres

    try:
        x_m, y_m = pyproj.Proj(projection.definition)(longitude, latitude)
    except pyproj.exceptions.ProjError as error:
        raise InputError(f"{path} cannot be projected: {error}") from None
    if len(lost := np.flatnonzero(~np.isfinite(x_m + y_m))):
        raise InputError(
            f"{path}: longitude {longitude[lost[0]]:g}, latitude {latitude[lost[0]]:g} is too far "
            "from the rest of the map to project. Correct it, or remove the row."
        )
    return x_m + projection.offset_x_m, y_m + projection.offset_y_m


def onto_network(network: Projection | None, x_m: Floats, y_m: Floats) -> tuple[Floats, Floats]:
    """Points in a network's metres, whether given in those or in its projection's, such as UTM.

    SUMO's --fcd-output.utm mixes the two: it leaves persons in the network's metres.
    """
    if network is None or np.hypot(network.offset_x_m, network.offset_y_m) < _FAR_M:
        return x_m, y_m
    east_m, north_m = x_m + network.offset_x_m, y_m + network.offset_y_m
    nearer = np.hypot(east_m, north_m) < np.hypot(x_m, y_m) / 2
    return np.where(nearer, east_m, x_m), np.where(nearer, north_m, y_m)


def network_projection(path: Path) -> Projection:
    """The projection in a SUMO network's `location` element, which stands near the top."""
    locations: list[dict[str, str]] = []

    def visit(name: str, attributes: dict[str, str], depth: int) -> None:
        if name == "location":
            locations.append(attributes)

    if not any(locations for _ in walk_xml(path, visit)):
        raise InputError(f"{path} has no <location>. Give --net the .net.xml that SUMO ran on.")
    definition = locations[0].get("projParameter", "!")
    if definition in ("!", "-", "."):
        raise InputError(
            f'{path} is not tied to a place on Earth: its projParameter is "{definition}". '
            "Give positions in the network's metres."
        )
    offset = locations[0].get("netOffset", "0,0")
    try:
        x_m, y_m, *_ = map(float, offset.split(","))
    except ValueError:
        x_m = y_m = np.nan
    if not np.isfinite(x_m + y_m):
        raise InputError(f'{path}: netOffset is "{offset}". It must be two numbers.')
    return Projection(definition, x_m, y_m)
