"""What reproduces a study: a command to copy, its scenario, and the digests of its files."""

import json
import re
import shlex
from collections.abc import Mapping
from typing import Any

import polars as pl

from offramp.report.page import Part, provenance
from offramp.scenario.fingerprints import named_files
from offramp.scenario.writer import scenario_toml
from offramp.study.comparison import Comparison

_BARE = re.compile(r"(?!(true|false|inf|infinity|nan)$)[a-z][\w./-]*", re.IGNORECASE | re.ASCII)


def reproduction_part(comparison: Comparison) -> Part:
    recipe = comparison.recipe or _guessed_recipe(comparison)
    names = {
        path: recipe["scenario_files"][key]
        for key, path in named_files(comparison.scenario).items()
    }
    text = "Save the scenario as scenario.toml, and run the command in its folder."
    text += " The keys that were set are part of it." * bool(recipe["settings"])
    text += " Put these files beside it." * bool(recipe["files"])
    if objects := [name for name, given in recipe["policies"].items() if given is None]:
        text += f" The command lacks {', '.join(objects)}, passed from Python."
        text += " Add each as --policy file.py:Name."
    if not comparison.recipe:
        text += (
            " An earlier release stored these results without digests, and with only the names of"
            " the policies: give a model or a policy of your own as its file."
        )
    files = [
        {"File": name, "Used as": file["use"], "SHA-256": file["sha256"]}
        for name, file in recipe["files"].items()
    ]
    return provenance(
        text,
        comparison.versions,
        listings={
            "command.sh": _command(comparison, recipe),
            "scenario.toml": scenario_toml(comparison.scenario, names),
        },
        tables={"input-files": pl.DataFrame(files).cast(pl.String)} if files else {},
    )


def toml_value(value: Any) -> str:
    if isinstance(value, Mapping):
        pairs = (
            f"{k if re.fullmatch(r'[A-Za-z_]+', k) else toml_value(k)} = {toml_value(v)}"
            for k, v in value.items()
        )
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml_value, value))}]"
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def _command(comparison: Comparison, recipe: Mapping[str, Any]) -> str:
    options = [f"--policy {shlex.quote(given)}" for given in recipe["policies"].values() if given]
    for key in comparison.points[0]:
        values = [*dict.fromkeys(toml_value(point[key]) for point in comparison.shown_points)]
        if all(text[0] == '"' and _BARE.fullmatch(text[1:-1]) for text in values):
            values = [text[1:-1] for text in values]
        options.append("--vary " + shlex.quote(f"{key}={','.join(values)}"))
    seeds = [*comparison.seeds, *(failure["seed"] for failure in comparison.failures)]
    options.append(
        f"--seed {seeds[0]}" if recipe["command"] == "run" else f"--seeds {max(seeds) + 1}"
    )
    options += ["--bound"] * bool(comparison.bounds_pct)
    usual = "cost" if comparison.scenario.objective else "missed_pct"
    if (comparison.rank_by, comparison.higher_is_better) != (usual, False):
        way = "higher" if comparison.higher_is_better else "lower"
        options.append("--rank-by " + shlex.quote(f"{comparison.rank_by}:{way}"))
    lines = [f"offramp {recipe['command']} scenario.toml"]
    for option in (*options, "--out again"):
        lines[-1:] = (
            [f"{lines[-1]} {option}"]
            if len(lines[-1] + option) < 90
            else [lines[-1], f"    {option}"]
        )
    return " \\\n".join(lines) + "\n"


def _guessed_recipe(comparison: Comparison) -> dict[str, Any]:
    names = {key: path.name for key, path in named_files(comparison.scenario).items()}
    return {
        "command": "compare" if comparison.replay else "run",
        "settings": {},
        "scenario_files": names,
        "policies": {policy: policy for policy in comparison.policies},
        "files": {name: {"use": key, "sha256": None} for key, name in names.items()},
    }
