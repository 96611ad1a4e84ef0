"""Scenarios from presets, TOML files and dotted settings."""

import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from offramp.messages.errors import InputError, suggest
from offramp.scenario.schema import FORMAT_VERSION, Scenario

ScenarioLike: TypeAlias = Scenario | Mapping[str, Any] | str | Path

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.toml"))}
MAX_FILE_BYTES = 20_000_000


def load_scenario(source: ScenarioLike, settings: Mapping[str, Any] | None = None) -> Scenario:
    """A preset, a TOML file, a dict or a scenario, with `settings` applied by their dotted keys."""
    if isinstance(source, Scenario):
        if not settings:
            return source
        table, origin = source.model_dump(), source.name
    elif isinstance(source, Mapping):
        table, origin = plain_value(source), str(source.get("name", "The scenario"))
    else:
        table, origin = _read(source), str(source)
    # A new kind empties its table, so it goes first.
    for key, value in sorted((settings or {}).items(), key=lambda s: not s[0].endswith(".kind")):
        _assign(table, key, plain_value(value), origin)
    if isinstance(table.get("workload"), dict):
        table["workload"].setdefault("kind", "poisson")
    return validate_scenario(table, origin)


def plain_value(value: Any) -> Any:
    """A copy in the types of TOML, without NumPy's numbers and arrays, tuples or ranges."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain_value(item) for key, item in value.items()}
    return list(map(plain_value, value)) if isinstance(value, list | tuple | range) else value


def validate_scenario(table: Mapping[str, Any], origin: str) -> Scenario:
    """The scenario that a table of keys describes. Messages name `origin` as its source."""
    try:
        return Scenario.model_validate(table)
    except ValidationError as error:
        raise InputError(f"{origin}: {_explain(error.errors()[0], table)}") from None


def _read(source: str | Path) -> dict[str, Any]:
    path = PRESETS.get(str(source), Path(source))
    if not path.is_file():
        raise InputError(f"{source} is neither a file nor a preset. {suggest(path.name, PRESETS)}")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES // 10**6} MB, too large for a scenario.")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Give a TOML file saved as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None

    version = table.get("format_version", FORMAT_VERSION)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}, which is newer. Upgrade offramp.")
    table.setdefault("name", path.stem)
    _anchor_files(table, path.parent.absolute())
    return table


def _anchor_files(table: dict[str, Any], folder: Path) -> None:
    unseen = [table]
    while unseen:
        section = unseen.pop()
        unseen += [inner for inner in section.values() if isinstance(inner, dict)]
        if isinstance(section.get("file"), str):
            section["file"] = folder / section["file"]


def _assign(table: dict[str, Any], key: str, value: Any, origin: str) -> None:
    *parents, leaf = key.split(".")
    place: Any = table
    try:
        for part in parents:
            if isinstance(place, dict) and place.get(part) is None:
                place[part] = {}
            place = place[int(part) if isinstance(place, list) else part]
        if leaf == "kind" and isinstance(place, dict) and place.get(leaf) != value:
            place.clear()
        place[int(leaf) if isinstance(place, list) else leaf] = value
    except (TypeError, ValueError, IndexError):
        raise InputError(f"{origin}: there is no key {key} to set. Check its path.") from None


def _explain(error: ErrorDetails, table: Mapping[str, Any]) -> str:
    place = _dotted(error["loc"], table)
    if error["type"] == "missing":
        return f"{place} is missing. Add it{_or_a_namesake(error['loc'], table)}."
    if error["type"] == "union_tag_not_found":
        return f"{place}.kind is missing. Add it."
    if error["type"] == "value_error":
        cause = str(error["ctx"]["error"])
        return f"in [{place}], {cause}" if place else cause
    need = error["msg"].replace("Input should", "it should")
    found = "" if isinstance(error["input"], dict) else f" is {error['input']!r:.60}"
    return f"{place}{found}: {need}."


def _or_a_namesake(location: tuple[int | str, ...], table: Mapping[str, Any]) -> str:
    """A setting under a misspelt name starts a new application or tier, which then lacks keys."""
    if location[0] not in ("applications", "tiers") or len(location) < 3:
        return ""
    others = table[str(location[0])].keys() - {location[1]}
    alike = get_close_matches(str(location[1]), others, n=1)
    return f", unless you meant '{alike[0]}'" if alike else ""


def _dotted(location: tuple[int | str, ...], table: Any) -> str:
    """The key as users write it. Pydantic's path also holds the `kind` of each table."""
    parts: list[str] = []
    for part in location:
        if isinstance(table, dict) and table.get("kind") == part:
            continue
        if parts[-1:] == ["discipline"] and part in ("", "own"):
            continue
        parts.append(str(part))
        table = table[int(part)] if isinstance(table, list) else dict(table or {}).get(part)
    return ".".join(parts)
