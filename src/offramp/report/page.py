"""A report: one HTML page that needs nothing else, and its figures and tables as files."""

import base64
import gzip
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from offramp.report.charts import Chart, Panel
from offramp.report.tables import as_cells, as_csv, as_latex

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: A page shows this many rows of a table. Its files have them all.
MOST_ROWS = 500
_COORDINATES = ("x", "x_end", "y", "y_end")
_MARKS = "†‡"
_TYPES = {"pdf": "application/pdf", "svg": "image/svg+xml", "csv": "text/csv"}
_LIBRARIES = ("d3.min.js", "plot.umd.min.js", "jspdf.umd.min.js", "svg2pdf.umd.min.js")
_HERE = Path(__file__).parent


@dataclass(frozen=True)
class Part:
    """One section. The keys of its figures and tables name their files, so they are ours."""

    heading: str
    text: str = ""
    figures: "Mapping[str, Figure | Chart]" = field(default_factory=dict)
    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    notes: Sequence[str] = ()
    terms: Mapping[str, str] = field(default_factory=dict)  # explained after the first figure
    listings: Mapping[str, str] = field(default_factory=dict)  # code to copy, by file name
    footnotes: Sequence[str] = ()  # of its tables, beside those for the marks in them
    # The rest is for a page that has `Choices`.
    point: int | None = None  # it is shown only while this one is chosen
    said: Mapping[str, str] = field(default_factory=dict)  # of each policy, if that is chosen
    widget: str = ""  # "pair" or "replay", which the page's scripts fill


class Choices(NamedTuple):
    """What the reader may choose among, and what the page opens on."""

    points: dict[int, dict[str, str]]  # the varied values at each
    point: int
    policies: dict[str, str]  # the label of each
    pair: list[str]
    widgets: dict[str, Any]  # the data of each


@dataclass(frozen=True)
class Page:
    title: str
    finding: str
    parts: list[Part]
    warnings: list[str] = field(default_factory=list)
    subtitle: str = ""
    choices: Choices | None = None


def provenance(text: str, versions: Mapping[str, str], **more: Any) -> Part:
    software = ", ".join(f"{name} {version}" for name, version in versions.items())
    return Part("What reproduces this", text, notes=[f"Run with {software}."], **more)


def write_page(page: Page, folder: Path, earlier: Path | None = None) -> None:
    """Write report.html, figures/NAME.{pdf,svg} and tables/NAME.{csv,tex}.

    Those files are of what the page opens on. Drawing is slow, so a chart that the `earlier` folder
    holds just as it would come out is copied from there.
    """
    point, pair = (page.choices.point, page.choices.pair) if page.choices else (None, [])
    charts: list[Chart] = []
    sections, written = [], dict[str, bytes]()
    for part in page.parts:
        figures, tables, files = [], [], dict[str, bytes]()
        for name, figure in part.figures.items():
            if isinstance(figure, Chart):
                figures.append({"name": name, "chart": len(charts), "caption": figure.caption})
                charts.append(figure)
                if part.point in (None, point) and (shown := figure.of_pair(pair)).panels:
                    files |= _named(f"figures/{name}", _drawn(shown, earlier, name))
            else:
                from offramp.report.drawing import print_files  # Matplotlib is slow to import

                figures.append({"name": name, "files": (drawn := print_files(figure))})
                files |= _named(f"figures/{name}", drawn)
        for name, table in part.tables.items():
            notes = [*_footnotes(table, [*page.warnings, *part.notes]), *part.footnotes]
            saved = {"csv": as_csv(table).encode(), "tex": as_latex(table, notes).encode()}
            tables.append({"name": name, "table": table, "notes": notes, "files": saved})
            files |= _named(f"tables/{name}", saved)
        sections.append({"part": part, "figures": figures, "tables": tables})
        written |= files if part.point in (None, point) else {}

    scripts = _scripts(charts, page.choices) if charts else None
    html = render(
        "page.html", page=page, sections=sections, point=point, pair=pair, scripts=scripts
    )
    for name, content in (written | {"report.html": html.encode()}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)


def render(template: str, **values: Any) -> str:
    templates = Environment(
        loader=PackageLoader("offramp.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(as_cells=as_cells, address=_address, most_rows=MOST_ROWS)
    return templates.get_template(template).render(**values)


def _named(stem: str, files: Mapping[str, bytes]) -> dict[str, bytes]:
    return {f"{stem}.{kind}": content for kind, content in files.items()}


def _footnotes(table: pl.DataFrame, notes: Sequence[str]) -> list[str]:
    """Those that explain a mark in the table."""
    texts = table.select(pl.col(pl.String)).get_columns()
    used = [mark for mark in _MARKS if any(one.str.contains(mark).any() for one in texts)]
    return [note for note in dict.fromkeys(notes) if note[:1] in used]


def _drawn(chart: Chart, earlier: Path | None, name: str) -> dict[str, bytes]:
    code = b"".join(
        (_HERE / f"{file}.py").read_bytes() for file in ("charts", "drawing", "figures")
    )
    stamp = sha256(code + json.dumps(chart, default=_plain).encode()).hexdigest()
    paths = [earlier / "figures" / f"{name}.{kind}" for kind in ("pdf", "svg")] if earlier else []
    kept = {path.suffix[1:]: path.read_bytes() for path in paths if path.is_file()}
    if len(kept) == 2 and all(stamp.encode() in content for content in kept.values()):
        return kept
    from offramp.report.drawing import draw, print_files

    return print_files(draw(chart), stamp)


def _scripts(charts: list[Chart], choices: Choices | None) -> dict[str, Any]:
    """A mark that several panels share, as maps do their roads, is sent once."""
    marks: dict[int, tuple[int, Any]] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, Chart):
            return vars(value) | {"least_px": value.least_px}
        if not isinstance(value, Panel):
            return _plain(value)
        numbers = [marks.setdefault(id(mark), (len(marks), mark))[0] for mark in value.marks]
        return vars(value) | {"marks": numbers}

    def text(value: Any) -> str:
        return json.dumps(value, default=plain, separators=(",", ":"), allow_nan=False)

    shown = text({"charts": charts, "choices": choices and _listed(choices)})
    data = f"[{shown},{text([mark for _, mark in marks.values()])}]"
    matplotlib = Path(cast(Any, find_spec("matplotlib")).origin).parent  # without importing it
    font = matplotlib / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf"
    vendor = _HERE / "templates" / "vendor"
    return {
        "data": _packed(data.encode()),
        "font": _packed(font.read_bytes()),
        "libraries": [(vendor / name).read_text("utf-8") for name in _LIBRARIES],
        "licences": (vendor / "LICENCES.txt").read_text("utf-8").partition("\n\n")[2],
    }


def _listed(choices: Choices) -> dict[str, Any]:
    """An object would put a policy named by a number first."""
    return choices._asdict() | {"policies": [*choices.policies.items()]}


def _plain(value: Any) -> Any:
    """For JSON, which has null for NaN. Five figures are more than a screen can show."""
    if is_dataclass(value):
        fields = {
            key: np.asarray(part, float) if key in _COORDINATES and isinstance(part, list) else part
            for key, part in vars(value).items()
        }
        return fields | {"kind": type(value).__name__}
    array = np.asarray(value)
    if array.dtype.kind != "f" or not array.ndim:
        return array.tolist()
    with np.errstate(all="ignore"):
        scale = 10.0 ** (4 - np.floor(np.log10(np.abs(array)))).clip(0, 15)
        rounded = (np.rint(array * scale) / scale).astype(object)
    rounded[~np.isfinite(array)] = None
    return rounded.tolist()


def _packed(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, 4, mtime=0)).decode()


def _address(content: bytes, kind: str) -> str:
    return f"data:{_TYPES.get(kind, 'text/plain')};base64,{base64.b64encode(content).decode()}"
