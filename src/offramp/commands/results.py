"""A folder of results: written whole, and read back by any later release."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from functools import partial
from os import fspath
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from offramp.files.inputs import unwatched
from offramp.files.outputs import atomic_folder, claim
from offramp.messages.errors import InputError
from offramp.report import PAGE_FILES
from offramp.report.comparison_page import comparison_page
from offramp.report.display import Comparison
from offramp.report.finding import busiest_point
from offramp.report.page import write_page
from offramp.scenario.fingerprints import named_files
from offramp.scenario.loader import load_scenario
from offramp.scenario.writer import scenario_toml
from offramp.study.migration import second_format

FORMAT_VERSION = 2
#: What only some studies write, and would be stale beside another's results.
_OPTIONAL_TABLES = ("differences", "model-cards", "bottlenecks", "input-files")
_OPTIONAL_FIGURES = (
    *("optimum-ratio", "calibration", "routes", "ranked", "metrics", "causes", "applications"),
    *("misses-by-unit", "misses-map", "utilisation", "tail-and-fairness", "graphs"),
)
_OPTIONAL = [
    *(f"tables/{name}.{kind}" for name in _OPTIONAL_TABLES for kind in ("csv", "tex")),
    *(f"figures/{name}.{kind}" for name in _OPTIONAL_FIGURES for kind in ("pdf", "svg")),
]
_DAMAGE = (json.JSONDecodeError, UnicodeError, KeyError, TypeError, pl.exceptions.PolarsError)
_IN_MANIFEST = [
    f.name for f in fields(Comparison) if f.name not in ("scenario", "runs", "replay", "kept_tasks")
]
#: What older manifests lack.
_UNSAID: dict[str, Any] = {
    "cautions": [],
    "rank_by": "missed_pct",
    "higher_is_better": False,
    "recipe": None,
    "planned_pct": [],
}


class TaskParts:
    """The tasks of a sweep's runs, on disk until they are gathered."""

    def __init__(self) -> None:
        self._scratch: TemporaryDirectory[str] | None = None
        self._paths: dict[int, Path] = {}

    def add(self, number: int, parquet: bytes) -> None:
        self._scratch = self._scratch or TemporaryDirectory(prefix="offramp-")
        self._paths[number] = Path(self._scratch.name, f"{number}.parquet")
        self._paths[number].write_bytes(parquet)

    def scan(self, cases: Sequence[tuple[int, str, int]]) -> pl.LazyFrame | None:
        """`cases` has each run's point, policy and seed, by its number."""
        parts = [_of_run(path, *cases[number]) for number, path in sorted(self._paths.items())]
        return pl.concat(parts, how="diagonal_relaxed") if parts else None

    def close(self) -> None:
        if self._scratch:
            self._scratch.cleanup()


def _of_run(path: Path, point: int, policy: str, seed: int) -> pl.LazyFrame:
    numbers = (pl.lit(n, pl.Int64).alias(key) for key, n in {"point": point, "seed": seed}.items())
    return pl.scan_parquet(path, glob=False).select(
        pl.lit(policy).alias("policy"), *numbers, pl.all()
    )


def kept_tasks(folder: Path) -> pl.LazyFrame:
    return pl.scan_parquet((folder / "tasks.parquet").absolute(), glob=False)


def save_comparison(comparison: Comparison, folder: Path, *, force: bool) -> None:
    with atomic_folder(folder, force=force, outdates=outdated(folder)) as draft:
        if comparison.kept_tasks is not None:
            comparison.kept_tasks.sink_parquet(draft / "tasks.parquet")
        write_results(comparison, draft, folder)


def outdated(folder: Path) -> list[str]:
    """What an earlier study left there. In any other folder, files of these names are a user's."""
    replay = folder / "replay.json"
    if not (replay.is_file() and (folder / "study.json").is_file()):
        return []
    return [*_OPTIONAL, "tasks.parquet"] if _has_tasks(folder) else _OPTIONAL


def _has_tasks(folder: Path) -> bool:
    """In the first format `run` always wrote them, and it alone had no replay."""
    with suppress(*_DAMAGE):
        if json.loads(unwatched((folder / "study.json").read_bytes))["keep_tasks"]:
            return True
    return (folder / "replay.json").stat().st_size == len("null")


def write_results(comparison: Comparison, draft: Path, folder: Path) -> None:
    """Fill `draft`, which will become `folder`."""
    manifest = {"format_version": FORMAT_VERSION, "seeds": comparison.seeds}
    manifest["keep_tasks"] = comparison.kept_tasks is not None
    manifest |= {key: getattr(comparison, key) for key in _IN_MANIFEST}
    (draft / "study.json").write_text(json.dumps(manifest, indent=2, default=fspath), "utf-8")
    (draft / "scenario.toml").write_text(scenario_toml(comparison.scenario, folder), "utf-8")
    (draft / "replay.json").write_text(
        json.dumps(comparison.replay, separators=(",", ":")), "utf-8"
    )
    comparison.runs.write_parquet(draft / "runs.parquet")
    write_page(comparison_page(comparison), draft)


def load_comparison(folder: Path | str) -> Comparison:
    """The results that `run` or `compare` wrote into a folder."""
    path = Path(folder, "study.json")
    if not path.is_file():
        raise InputError(f"{folder} holds no study.json. Give a folder that compare or run wrote.")
    try:
        manifest = json.loads(path.read_bytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} has a newer format. Upgrade offramp.")
        runs = pl.read_parquet(path.with_name("runs.parquet"), glob=False)
        recorded = {key: (_UNSAID | manifest)[key] for key in _IN_MANIFEST}
        recorded["replay"] = json.loads(path.with_name("replay.json").read_bytes())
        if _has_tasks(path.parent) and path.with_name("tasks.parquet").is_file():
            recorded["kept_tasks"] = kept_tasks(path.parent)
        study = Comparison(load_scenario(path.with_name("scenario.toml")), runs=runs, **recorded)
        if manifest["format_version"] == 1 and study.replay:
            return replace(study, replay=second_format(study.replay, busiest_point(study)))
    except _DAMAGE as error:
        raise InputError(f"The results in {folder} are damaged: {error!r}.") from None
    return study


def write_report(
    folder: Path | str,
    *,
    force: bool = False,
    at: Mapping[str, Any] | None = None,
    pair: Sequence[str] = (),
) -> Path:
    """Draw the report of stored results again, and return its page.

    It opens, and its files are drawn, `at` some values of the varied keys and for a `pair` of
    policies. By default those are the busiest point and the two best.
    """
    comparison, path = load_comparison(folder), Path(folder, "report.html")
    if path.exists() and not force:
        raise InputError(f"{path} already exists. Pass --force to draw it again.")
    page, inputs = comparison_page(comparison, at, pair), named_files(comparison.scenario).values()
    with (
        claim(folder, force=True, inputs=inputs, holds=PAGE_FILES),
        atomic_folder(Path(folder), force=True, outdates=_OPTIONAL) as draft,
    ):
        unwatched(partial(write_page, page, draft, earlier=Path(folder)))
    return path
