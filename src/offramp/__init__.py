"""Task offloading for vehicular edge computing."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Loaded on first use, so that `offramp --help` pays for neither Numba nor JAX.
_HOMES = {
    "InputError": "offramp.errors",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'offramp' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
