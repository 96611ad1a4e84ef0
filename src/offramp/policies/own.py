"""Users' policies, from `file.py:Name`."""

import sys
from contextlib import redirect_stdout
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from offramp.errors import InputError, suggest
from offramp.fingerprints import file_digest
from offramp.policies.base import BasePolicy
from offramp.policies.mistakes import describe


def build_own(path: Path, name: str) -> BasePolicy:
    """`name` is a policy class, or a function that returns a policy, and takes no arguments."""
    if not path.is_file():
        raise InputError(f"There is no policy file {path}.")
    with redirect_stdout(sys.stderr):
        return _build(_import(path, file_digest(path)), path, name)


def _build(module: ModuleType, path: Path, name: str) -> BasePolicy:
    if not hasattr(module, name):
        own = [
            k for k, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__
        ]
        raise InputError(f"{path} defines no {name}. {suggest(name, own) if own else ''}")
    try:
        policy = getattr(module, name)()
    except Exception as error:
        raise InputError(f"{path}: making {name}() raised {describe(error)}") from error
    if not isinstance(policy, BasePolicy):
        raise InputError(f"{path}: {name} is not a policy. Make it a subclass of offramp.Policy.")
    return policy


def sources_beside(path: Path) -> tuple[Path, ...]:
    """The policy file, and the loaded modules that it may have imported from its folder."""
    files = (getattr(module, "__file__", None) for module in list(sys.modules.values()))
    near = (
        Path(file) for file in files if file and not file.startswith((sys.prefix, sys.base_prefix))
    )
    ours = Path(__file__).parents[1]
    beside = {f for f in near if f.is_relative_to(path.parent) and not f.is_relative_to(ours)}
    return (path, *sorted(file for file in beside - {path} if file.is_file()))


@cache
def _import(path: Path, digest: str) -> ModuleType:
    spec = spec_from_file_location(f"policy_{digest[:12]}", path)
    assert spec is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    sys.path.append(str(path.parent))  # as for a script, its neighbours can be imported
    try:
        # From the source, since cached bytecode misses an edit made within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:
        raise InputError(f"{path} cannot be imported: {describe(error)}") from error
    return module
