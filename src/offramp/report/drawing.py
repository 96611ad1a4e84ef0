"""A chart or a Matplotlib figure as PDF and SVG, with names in any script."""

import math
import string
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from io import BytesIO
from tempfile import TemporaryDirectory
from typing import Any, cast
from warnings import catch_warnings, filterwarnings

import matplotlib as mpl
import numpy as np
from fontTools import subset
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.transforms import offset_copy

from offramp.messages.progress import notify
from offramp.report.charts import (
    LINE_PX,
    LINEAR_BELOW,
    Axis,
    Boxes,
    Cells,
    Chart,
    Line,
    Mark,
    Panel,
    Points,
    Texts,
    shortened,
    width_of,
    wrapped,
)
from offramp.report.figures import STYLE, panels

_WIDTH_PX, _PX_PER_IN, _PT = 720, 96, 0.75
_SYMBOLS = {"circle": "o", "square": "s", "diamond": "D", "triangle": "^", "cross": "P"}
_SYMBOLS |= {"star": "*", "wye": "v", "times": "x", "": ""}
_ANCHORS = {"start": "left", "middle": "center", "end": "right"}
_USUAL_FONT = "DejaVu Sans"
_PLAIN_LETTERS = frozenset(string.printable + "µ×−–…†‡")
#: The families found so far that Matplotlib can embed in a PDF only as outlines.
_NOT_TRUETYPE: set[str] = set()


def draw(chart: Chart) -> Figure:
    is_map = chart.panels[0].height is None  # which would be too tall at the whole width
    columns = chart.columns if is_map else min(chart.columns, len(chart.panels))
    columns = columns if _WIDTH_PX / columns >= chart.least_px else 1
    rows = [chart.panels[at : at + columns] for at in range(0, len(chart.panels), columns)]
    heights = [max(_height_px(panel, _WIDTH_PX / columns) for panel in row) for row in rows]
    names = [shortened(name, 80) for name in chart.keys]
    abreast = max(95 // (max(map(width_of, names), default=0) + 8), 1)
    height_px = sum(heights) + 19 * math.ceil(len(names) / abreast) + 10
    height_in = height_px / _PX_PER_IN / len(rows)
    with panels(columns, len(rows), height_in=height_in, height_ratios=heights) as (figure, every):
        for axes, panel in zip(every, chart.panels, strict=False):
            _draw_panel(axes, panel, int((_WIDTH_PX / columns - panel.margins_px) / 7.7))
        for axes in every[len(chart.panels) :]:
            axes.remove()
        handles = [
            Line2D([], [], color=look.colour, marker=_SYMBOLS[look.symbol], ls=_dashes(look.dashes))
            for look in chart.keys.values()
        ]
        if handles:  # Matplotlib hides labels that start with _
            labels = [f" {name}" for name in names]
            lines = any(look.dashes is not None for look in chart.keys.values())
            figure.legend(
                handles,
                labels,
                loc="outside lower center",
                ncols=abreast,
                handlelength=3 if lines else 1,
            )
    _find_fonts(figure)
    return figure


def print_files(figure: Figure, stamp: str = "") -> dict[str, bytes]:
    """By their endings. Each holds the `stamp`."""
    metadata = {
        "pdf": {"CreationDate": None, "Keywords": stamp},
        "svg": {"Date": None, "Identifier": stamp},
    }
    files = {}
    if missing := _find_fonts(figure):
        notify(f"No installed font has {missing[:8]}, so a PDF in figures/ lacks it. Install Noto.")
    families = {family for text in figure.findobj(Text) for family in text.get_fontfamily()}
    style: Any = STYLE | ({"pdf.fonttype": 3} if families & _NOT_TRUETYPE else {})
    with mpl.rc_context(style), catch_warnings():
        filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        # With an engine, even the one called "none", saving draws the figure twice.
        if engine := figure.get_layout_engine():
            FigureCanvasSVG(figure)  # whose text is measured without hinting
            engine.execute(figure)
            figure.set_layout_engine(None)
        for text in filter(_is_plain, figure.findobj(Text)):  # the ticks have their texts now
            text.set_fontproperties(text.get_fontproperties())  # a copy: Matplotlib caches by these
            text.get_fontproperties().set_file(_small_font()[0])
        for kind, about in metadata.items():
            figure.savefig(content := BytesIO(), format=kind, metadata=about)
            files[kind] = content.getvalue()
    return files


def _is_plain(text: Text) -> bool:
    if not (letters := set(text.get_text())) or letters - _PLAIN_LETTERS:
        return False
    return font_manager.findfont(text.get_fontproperties()) == font_manager.findfont(_USUAL_FONT)


@cache
def _small_font() -> tuple[str, TemporaryDirectory[str]]:
    """A file of the usual font's plain letters, and its folder, which lasts while it is held.

    A PDF cuts a font down to its letters, which from the whole one is a third of the work.
    """
    options = subset.Options(layout_features=["kern"], notdef_outline=True, hinting=False)
    options.drop_tables += ["FFTM", "GSUB", "MATH"]
    font = subset.load_font(font_manager.findfont(_USUAL_FONT), options)
    subsetter = subset.Subsetter(options)
    subsetter.populate(text="".join(_PLAIN_LETTERS))
    subsetter.subset(font)
    folder = TemporaryDirectory(prefix="offramp-")
    font.save(file := f"{folder.name}/plain.ttf")
    return file, folder


def _height_px(panel: Panel, width_px: float) -> float:
    above = 30 * bool(panel.title) + LINE_PX * sum(bool(span.label) for span in panel.spans)
    if panel.height is None:
        return above + 10 + width_px * (panel.y.high - panel.y.low) / (panel.x.high - panel.x.low)
    return above + 55 + panel.height


def _draw_panel(axes: Axes, panel: Panel, letters: int) -> None:
    _set_axis(axes, "x", panel.x, letters)
    _set_axis(axes, "y", panel.y, max(int((panel.height or 0) / 6), 20))
    for order, mark in enumerate(panel.marks, 2):
        _draw_mark(axes, mark, order)
    rows = row = sum(bool(span.label) for span in panel.spans)
    for start, end, label, colour in panel.spans:
        if end > start:
            axes.axvspan(start, end, color=colour, alpha=0.1, linewidth=0)
        else:
            axes.axvline(start, color=colour, lw=0.7, ls=(0, (4, 3)), zorder=len(panel.marks) + 2)
        if label:  # on a pole, the first highest, so that none crosses a later name
            row -= 1
            at = axes.transLimits.transform(axes.transScale.transform((start, 1)))[0]
            side, top = (
                1 if at + width_of(label) / letters < 1.15 else -1,
                (row + 1) * LINE_PX * _PT,
            )
            place: dict[str, Any] = {
                "xycoords": axes.get_xaxis_transform(),
                "textcoords": "offset points",
            }
            pole = {"arrowstyle": "-", "color": colour, "lw": 0.7, "shrinkA": 0, "shrinkB": 0}
            axes.annotate("", (start, 1), (0, top), arrowprops=pole, **place)
            place |= {
                "ha": "left" if side > 0 else "right",
                "va": "top",
                "color": colour,
                "size": 8,
            }
            axes.annotate(label, (start, 1), (2 * side, top), **place)
    axes.set_title(wrapped(panel.title, letters, 2), loc="left", pad=6 + rows * LINE_PX * _PT, y=1)
    if panel.height is None:
        axes.set(aspect="equal", xticks=[], yticks=[])
        axes.spines[:].set(visible=True, color="#c9ced6")


def _set_axis(axes: Axes, direction: str, axis: Axis, letters: int) -> None:
    set_scale, ruler = getattr(axes, f"set_{direction}scale"), getattr(axes, f"{direction}axis")
    if axis.scale == "symlog":  # D3's, which has no kink
        set_scale(
            "function",
            functions=(
                lambda value: np.sign(value) * np.log1p(np.abs(value) / LINEAR_BELOW),
                lambda place: np.sign(place) * np.expm1(np.abs(place)) * LINEAR_BELOW,
            ),
        )
    else:
        set_scale(axis.scale)
    if axis.ticks is not None:
        ruler.set_ticks([at for at, _ in axis.ticks], [text for _, text in axis.ticks])
    else:
        axes.locator_params(direction, nbins=5)  # type: ignore[arg-type]
    ruler.minorticks_off()
    ruler.grid(not axis.names)
    ruler.set_tick_params(length=0 if axis.names else 3)
    axes.set(**{f"{direction}lim": (axis.low, axis.high)})
    ruler.set_label_text(wrapped(axis.label, letters, 3))


def _draw_mark(axes: Axes, mark: Mark, order: int) -> None:
    look: dict[str, Any] = {"zorder": order}
    match mark:
        case Line(x, y, colour, dashes, width, fill):
            if fill:
                axes.add_artist(PathPatch(_rings(x, y), fc=fill, alpha=0.08, lw=0, **look))
            axes.plot(
                x,
                y,
                color=colour,
                ls=_dashes(dashes),
                lw=width * _PT,
                solid_capstyle="round",
                **look,
            )
        case Points(x, y, colour, symbol, size):
            look |= {"marker": _SYMBOLS[symbol], "ms": size * _PT, "clip_on": False}
            axes.plot(
                x,
                y,
                color=colour,
                ls="",
                mew=1 if symbol == "times" else 0,
                in_layout=False,
                **look,
            )
        case Boxes(x, x_end, y, y_end, colour):
            corners = np.array([[x, x_end, x_end, x], [y, y, y_end, y_end]], float).T.tolist()
            axes.add_collection(
                PolyCollection(corners, fc=colour, ec="white", lw=0.5, **look), False
            )
        case Texts(x, y, texts, anchor, dx, dy, colour, halo):
            place = offset_copy(
                axes.transData, axes.get_figure(root=True), dx * _PT, -dy * _PT, "points"
            )
            look |= {"ha": _ANCHORS[anchor], "va": "center", "color": colour, "size": 8}
            look |= {"bbox": {"fc": "white", "alpha": 0.75, "lw": 0, "pad": 0.5}} if halo else {}
            for one in zip(x, y, texts, strict=True):
                axes.text(*one, transform=place, **look)
        case Cells(x, x_end, classes, colours):
            rows = len(classes)
            look |= {
                "cmap": ListedColormap(list(colours)),
                "vmin": -0.5,
                "vmax": len(colours) - 0.5,
            }
            extent = x, x_end, rows - 0.5, -0.5
            axes.imshow(classes, aspect="auto", interpolation="none", extent=extent, **look)
            axes.hlines(np.arange(rows) - 0.5, x, x_end, color="white", lw=1, zorder=order)


def _rings(x: Any, y: Any) -> Path:
    points = np.column_stack([x, y])
    gaps = np.isnan(points[:, 0])
    return Path(points[~gaps], np.where(np.roll(gaps, 1), Path.MOVETO, Path.LINETO)[~gaps])


def _dashes(dashes: tuple[float, ...] | None) -> Any:
    return "" if dashes is None else (0, [length / 1.8 for length in dashes]) if dashes else "-"


def _find_fonts(figure: Figure) -> str:
    """Give each text the installed fonts that its letters need. Returns those that none has."""
    missing = ""
    for text in figure.findobj(Text):
        if not text.get_text().isascii():
            families, lacking = _families(text.get_text())
            text.set_fontfamily([*families, "sans-serif"])
            missing += lacking
    return missing


def _families(text: Iterable[str]) -> tuple[list[str], str]:
    letters = [letter for letter in dict.fromkeys(text) if letter.isprintable()]
    found = {letter: _family_with(letter) for letter in letters}
    families = dict.fromkeys([_USUAL_FONT, *filter(None, found.values())])
    return list(families), "".join(letter for letter in letters if not found[letter])


@cache
def _family_with(letter: str) -> str | None:
    if font_manager.get_font(font_manager.findfont(_USUAL_FONT)).get_char_index(ord(letter)):
        return _USUAL_FONT
    for file in _plain_fonts():
        with suppress(RuntimeError, OSError, NotImplementedError):  # as for a font of pictures
            if (font := FT2Font(file)).get_char_index(ord(letter)) and font.scalable:
                font_manager.fontManager.addfont(file)  # it may be newer than Matplotlib's list
                if cast(Any, font.get_sfnt_table("maxp"))["version"] != (1, 0):
                    _NOT_TRUETYPE.add(font.family_name)
                return font.family_name
    return None


@cache
def _plain_fonts() -> list[str]:
    files = font_manager.findSystemFonts()
    return sorted(files, key=lambda file: ("Regular" not in file, "Sans" not in file, file))
