"""Charts of horizontal bars."""

from collections.abc import Mapping, Sequence

import numpy as np

from offramp.report.charts import Axis, Boxes, Chart, Look, Mark, Panel, Texts, Values, rows_axis
from offramp.report.tables import cell

_HALF = 0.38
#: A narrower part of a bar has no room for its number.
_LEAST_LABELLED_PCT = 12


def stacks(
    caption: str,
    label: str,
    names: Sequence[str],
    parts: Mapping[str, tuple[str, Values]],
    totals: Sequence[str] = (),
) -> Chart:
    """A bar for each name, in which each part has its colour and its share.

    Bars are all as long, or the best policy's would be too short to read. Each ends in its total.
    """
    rows, height = rows_axis(names, least_px=26)
    amounts = np.nan_to_num(np.array([values for _, values in parts.values()], float))
    shares = 100 * amounts / np.where(amounts.sum(axis=0), amounts.sum(axis=0), 1)
    marks: list[Mark] = []
    keys = {}
    for (part, (colour, _)), width, end in zip(
        parts.items(), shares, shares.cumsum(0), strict=True
    ):
        if len(y := np.flatnonzero(width)):
            keys[part], tips = Look(colour), [f"{part}: {cell(pct)}%" for pct in width[y].tolist()]
            marks.append(Boxes((end - width)[y], end[y], y - _HALF, y + _HALF, colour, tips))
            y = np.flatnonzero(width >= _LEAST_LABELLED_PCT)
            texts = [f"{pct:.0f}" for pct in width[y]]
            marks.append(Texts((end - width / 2)[y], y, texts, colour="#ffffff"))
    marks.append(Texts([100] * len(totals), np.arange(len(totals)), totals, "start", dx=5))
    axis = Axis(label, 0, 100, ticks=[(pct, str(pct)) for pct in (0, 25, 50, 75, 100)])
    room = 14 + 7 * max(map(len, totals), default=0)
    return Chart(caption, [Panel(axis, rows, marks, height=height, room=room)], keys)


def bars(
    label: str, names: Sequence[str], values: Values, colours: Sequence[str], texts: Sequence[str]
) -> Panel:
    rows, height = rows_axis(names)
    values, y = np.asarray(values, float), np.arange(len(names))
    marks: list[Mark] = [
        Boxes(0 * values[its], values[its], y[its] - _HALF, y[its] + _HALF, colour)
        for colour in dict.fromkeys(colours)
        for its in [np.array(colours) == colour]
    ]
    marks.append(Texts(values, y, texts, "start", dx=4))
    axis, room = Axis(label, 0, values.max(initial=0) or 1), 8 + 7 * max(map(len, texts), default=0)
    return Panel(axis, rows, marks, height=height, room=room)
