"""A report: one HTML page that needs nothing else, and its figures and tables as files."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import matplotlib as mpl
import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from offramp.report.figures import STYLE
from offramp.report.tables import as_cells, as_csv, as_latex


@dataclass(frozen=True)
class Part:
    """One section. The keys of its figures and tables name their files, so they are ours."""

    heading: str
    text: str = ""
    figures: dict[str, Figure] = field(default_factory=dict)
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    listing: str = ""  # shown as code
    replay: dict[str, Any] | None = None  # as `study.replay` records it


@dataclass(frozen=True)
class Page:
    title: str
    finding: str
    parts: list[Part]
    warnings: list[str] = field(default_factory=list)


def provenance(text: str, versions: Mapping[str, str], listing: str = "") -> Part:
    software = ", ".join(f"{name} {version}" for name, version in versions.items())
    return Part("What reproduces this", text, notes=[f"Run with {software}."], listing=listing)


def write_page(page: Page, folder: Path) -> None:
    """Write report.html, figures/NAME.{pdf,svg} and tables/NAME.{csv,tex}."""
    (folder / "figures").mkdir(exist_ok=True)
    (folder / "tables").mkdir(exist_ok=True)
    images = {}
    for part in page.parts:
        for name, figure in part.figures.items():
            with mpl.rc_context(STYLE):
                figure.savefig(folder / "figures" / f"{name}.pdf", metadata={"CreationDate": None})
                figure.savefig(svg := folder / "figures" / f"{name}.svg", metadata={"Date": None})
            images[name] = base64.b64encode(svg.read_bytes()).decode()
        for name, table in part.tables.items():
            (folder / "tables" / f"{name}.csv").write_text(as_csv(table), encoding="utf-8")
            (folder / "tables" / f"{name}.tex").write_text(as_latex(table), encoding="utf-8")

    (folder / "report.html").write_text(render("page.html", page=page, images=images), "utf-8")


def render(template: str, **values: Any) -> str:
    templates = Environment(
        loader=PackageLoader("offramp.report"), autoescape=True, undefined=StrictUndefined
    )
    return templates.get_template(template).render(as_cells=as_cells, **values)
