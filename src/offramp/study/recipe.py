"""What a study was given, kept so that its report can say how to run it again."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from offramp.policies.base import BasePolicy
from offramp.policies.catalogue import PolicyFactory
from offramp.policies.own.loader import OwnCode
from offramp.scenario.fingerprints import current_digest, is_installed, named_files, short_names
from offramp.scenario.loader import plain_value
from offramp.scenario.schema import Scenario


def recipe_of(
    command: str,
    settings: Mapping[str, Any],
    points: Sequence[Mapping[str, Any]],
    scenarios: Sequence[Scenario],
    factories: Sequence[PolicyFactory],
) -> dict[str, Any]:
    """Plain JSON. Files go by names that tell them apart, and not by where their owner keeps them.

    `policies` has each policy as a command takes it, or None for an object passed from Python.
    """
    uses = {path: key for one in scenarios for key, path in named_files(one).items()}
    names = short_names(uses)
    files = {names[path]: _entry(path, key) for path, key in uses.items()}
    policies: dict[str, str | None] = {}
    for factory in factories:
        policies[factory.name], own = _origin(factory)
        files |= {name: _entry(path, f"policy {factory.name}") for name, path in own.items()}
    return {
        "command": command,
        "settings": _named(plain_value(dict(settings)), names),
        "points": [_named(dict(point), names) for point in points],
        "scenario_files": {key: names[path] for key, path in named_files(scenarios[0]).items()},
        "policies": policies,
        "files": files,
    }


def _named(value: Any, names: Mapping[Path, str]) -> Any:
    if isinstance(value, dict):
        return {key: _named(part, names) for key, part in value.items()}
    return names.get(Path(value), str(value)) if isinstance(value, str | Path) else value


def _entry(path: Path, use: str) -> dict[str, str | None]:
    return {"use": use, "sha256": current_digest(path)}


def _origin(factory: PolicyFactory) -> tuple[str | None, dict[str, Path]]:
    source = factory.source
    if isinstance(source, OwnCode):
        paths = [*(module.path for module in source.sources.values()), *source.mentioned]
        home = source.path.parent
        names = {
            p.relative_to(home).as_posix() if p.is_relative_to(home) else p.name: p for p in paths
        }
        return f"{source.path.name}:{source.name}{source.arguments}", names
    if isinstance(source, BasePolicy):
        with suppress(TypeError, OSError):  # a notebook's class has no file
            if not is_installed(file := inspect.getfile(type(source))) and Path(file).is_file():
                return None, {Path(file).name: Path(file)}
        return None, {}
    if factory.file:
        return factory.file.name, {factory.file.name: factory.file}
    return factory.name, {}
