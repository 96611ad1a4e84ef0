"""Scenarios as complete, commented TOML."""

import ast
import inspect
import os
from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeAlias

import tomlkit
from tomlkit.items import Table

from offramp.scenario.distributions import Distribution
from offramp.scenario.schema import Scenario
from offramp.scenario.section import Section

#: Where a scenario file is to be, or else the name there of each file that it reads.
Folder: TypeAlias = Path | Mapping[Path, str]


def scenario_toml(scenario: Scenario, folder: Folder) -> str:
    """The text of a file in `folder` that loads as `scenario`."""
    document = tomlkit.document()
    _fill(document, scenario, folder)
    return tomlkit.dumps(document)


def _fill(
    table: Table | tomlkit.TOMLDocument, section: Section, folder: Folder, about: str | None = None
) -> None:
    summary = about or inspect.getdoc(section) or ""
    table.add(tomlkit.comment(summary.partition("\n")[0]))
    for attribute, field in type(section).model_fields.items():
        key, value = field.alias or attribute, getattr(section, attribute)
        meaning = _meanings(type(section)).get(attribute)
        if value is None or value == []:
            continue
        if isinstance(value, Section):
            table[key] = _table(value, folder, meaning)
        elif isinstance(value, dict):
            table[key] = tomlkit.table(is_super_table=True)
            table[key].update({name: _table(item, folder) for name, item in value.items()})
        else:
            item = tomlkit.item(_plain(value, folder))
            table[key] = item.comment(meaning) if meaning else item


@cache
def _meanings(kind: type[Section]) -> dict[str, str]:
    """Each key's docstring. Pydantic could read them, but would then do so in every process."""
    found = {}
    for owner in reversed(kind.__mro__[: kind.__mro__.index(Section)]):
        body: Any = ast.parse(inspect.getsource(owner)).body[0]
        for key, below in pairwise(body.body):
            if isinstance(key, ast.AnnAssign) and isinstance(below, ast.Expr):
                found[ast.unparse(key.target)] = inspect.cleandoc(ast.literal_eval(below.value))
    return found


def _table(section: Section, folder: Folder, about: str | None = None) -> Table:
    table = tomlkit.table()
    _fill(table, section, folder, about)
    return table


def _plain(value: Any, folder: Folder) -> Any:
    if isinstance(value, Path):
        if not isinstance(folder, Path):
            return folder[value]
        return Path(os.path.relpath(value.resolve(), folder.resolve())).as_posix()
    if isinstance(value, Distribution):
        form = tomlkit.inline_table()
        form.update(value.table)
        return form
    if isinstance(value, list) and isinstance(value[0], Section):
        rows = tomlkit.array().multiline(True)
        for section in value:
            row = tomlkit.inline_table()
            row.update(section.model_dump(exclude_none=True))
            rows.append(row)
        return rows
    return value
