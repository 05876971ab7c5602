"""The parameters of a multi-level Deep GMRF."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Layer:
    """h_i <- bias + alpha d_i^gamma h_i + beta d_i^(gamma - 1) sum_j w_ij h_j."""

    alpha: float
    beta: float
    gamma: float = 0.5
    bias: float = 0.0
    weights: tuple[float, float, float, float] | None = None
    """On a raster, the edge weight along x, y, (+x, +y) and (-x, +y). None: the graph's own weights."""


@dataclass(frozen=True)
class Level:
    """A stack of layers, applied first to last, on cells ``spacing`` times the raster's."""

    layers: tuple[Layer, ...]
    spacing: int = 1


@dataclass(frozen=True, repr=False)
class DGMRF:
    """A fitted model: parameters, and no data. The layers act on ``(value - offset) / scale``."""

    levels: tuple[Level, ...]
    noise_std: float
    """In the data's units, after any transform."""
    scale: float = 1.0
    offset: float = 0.0
    trend: str = "constant"
    """"constant" or "linear". Its coefficients belong to the posterior."""
    cell_size: tuple[float, float] | None = None
    """(dy, dx) of the raster that the model was fitted on. None for other graphs."""
    units: str = ""
    transform: str | None = None
    """The name of the transform that the data went through before fitting."""
    method: str = "likelihood"
    history: tuple[float, ...] = field(default=(), compare=False)
    """The training objective per observation at each step. Higher is better."""
