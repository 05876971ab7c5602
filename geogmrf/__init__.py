"""Fill gaps in geodata, with uncertainty. Start with ``interpolate``."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from geogmrf import accessor as accessor

if TYPE_CHECKING:
    from geogmrf.api import condition, fit, interpolate, simulate
    from geogmrf.interface.dgmrf import DGMRF, load
    from geogmrf.interface.gmrf import GMRF
    from geogmrf.interface.posterior import Posterior
    from geogmrf.interface.screening import SuspectWarning
    from geogmrf.io.graph import Graph
    from geogmrf.listing import suspects
    from geogmrf.maps import explore
    from geogmrf.methods.summary import describe
    from geogmrf.plotting.result import plot
    from geogmrf.plotting.training import plot_history
    from geogmrf.reopening import posterior_of
    from geogmrf.simulation.unconditional import simulate_unconditional
    from geogmrf.solvers.cg import ConvergenceError
    from geogmrf.validation.cross_validation import cross_validate
    from geogmrf.validation.report import CrossValidation
    from geogmrf.validation.scores import score
    from geogmrf.validation.variogram import Variogram, variogram

__version__ = "0.1.0"

__all__ = [
    "DGMRF",
    "GMRF",
    "ConvergenceError",
    "CrossValidation",
    "Graph",
    "Posterior",
    "SuspectWarning",
    "Variogram",
    "condition",
    "cross_validate",
    "describe",
    "explore",
    "fit",
    "interpolate",
    "load",
    "plot",
    "plot_history",
    "posterior_of",
    "score",
    "simulate",
    "simulate_unconditional",
    "suspects",
    "variogram",
]

# A name's module is imported on first use: some are slow to import, and some need optional packages.
_MODULES = {
    "api": ("condition", "fit", "interpolate", "simulate"),
    "io.graph": ("Graph",),
    "listing": ("suspects",),
    "interface.screening": ("SuspectWarning",),
    "maps": ("explore",),
    "interface.dgmrf": ("DGMRF", "load"),
    "interface.gmrf": ("GMRF",),
    "plotting.result": ("plot",),
    "plotting.training": ("plot_history",),
    "interface.posterior": ("Posterior",),
    "reopening": ("posterior_of",),
    "validation.scores": ("score",),
    "solvers.cg": ("ConvergenceError",),
    "validation.cross_validation": ("cross_validate",),
    "validation.variogram": ("Variogram", "variogram"),
    "simulation.unconditional": ("simulate_unconditional",),
    "methods.summary": ("describe",),
    "validation.report": ("CrossValidation",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"geogmrf.{module}"), name)
    raise AttributeError(f"module 'geogmrf' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
