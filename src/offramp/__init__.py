"""Task offloading for vehicular edge computing."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Loaded on first use, so that `offramp --help` pays for neither Numba nor JAX.
_NAMES = {
    "errors": ["InputError"],
    "forecast.scene": ["Corridor"],
    "formats.logs": ["LogOptions"],
    "formats.options": ["TraceOptions"],
    "formats.sites": ["SiteOptions"],
    "formats.traces": ["read_trace"],
    "learning.estimators": ["Estimators"],
    "learning.export.writing": ["export"],
    "learning.scoring": ["predict"],
    "models.observation": ["Fate", "Option", "Outcome", "Route", "Task"],
    "models.predictor": ["Predictor"],
    "policies.base": ["BatchedPolicy", "CompiledPolicy", "Policy", "Swap", "UnfitError"],
    "policies.predictive": ["predictive_policy"],
    "policies.rounds": ["Schedule"],
    "report.map": ["draw_map"],
    "scenario.loading": ["load_scenario"],
    "scenario.schema": ["Scenario"],
    "study.bound": ["miss_bound_pct"],
    "study.check": ["check"],
    "study.comparing": ["compare"],
    "study.comparison": ["Comparison"],
    "study.forecasting": ["score_forecasters"],
    "study.importing": ["import_edgecloudsim", "import_sites", "import_trace"],
    "study.reproducing": ["reproduce"],
    "study.retuning": ["SimulatorTuner"],
    "study.running": ["run"],
    "study.saving": ["load_comparison", "write_report"],
    "study.training": ["collect", "train"],
}
_HOMES = {name: f"offramp.{module}" for module, names in _NAMES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'offramp' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
