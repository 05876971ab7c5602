"""The parameters of a multi-level Deep GMRF."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, TypeVar


@dataclass(frozen=True)
class GraphLayer:
    """h_i <- bias + alpha d_i^gamma h_i + beta d_i^(gamma - 1) sum_j w_ij h_j, with degrees d_i = sum_j w_ij.

    From Oskarsson, Sidén & Lindsten (2022).
    """

    alpha: float
    beta: float
    gamma: float = 0.5
    bias: float = 0.0


@dataclass(frozen=True)
class RasterLayer:
    """h_i <- (alpha + beta) h_i - beta sum_j w_ij (h_i - h_j), over a cell's eight neighbours."""

    alpha: float
    beta: float
    weights: tuple[float, float, float, float]
    """Along x, y, (+x, +y) and (-x, +y). A strong oblique anisotropy makes some negative."""

    @property
    def diffusion(self) -> tuple[float, float, float]:
        """The entries xx, yy and xy of the tensor that the weights stand for, in cells."""
        along_x, along_y, rising, falling = self.weights
        return along_x + rising + falling, along_y + rising + falling, rising - falling


@dataclass(frozen=True)
class Matern:
    """One part of the covariance of a field at points."""

    std: float
    range: float
    """Where the correlation falls to about 0.14 along the azimuth, in the model's units."""
    smoothness: float
    """0.5, 1.5 or 2.5."""


@dataclass(frozen=True)
class PointLayer:
    """The triangular layer that whitens a field in continuous space, given by that field's covariance."""

    parts: tuple[Matern, ...]
    micro_std: float = 0.0
    """Of what belongs to a place, and is shared with no other."""
    anisotropy: float = 1.0
    """The longest range over the shortest."""
    azimuth: float = 0.0
    """Of the longest range, in degrees from +y towards +x."""
    roughness_weight: float = 0.0
    """What each measurement nearby counts for the local variance, beside the model's. 0 is stationary."""

    @property
    def sill(self) -> float:
        return sum(part.std**2 for part in self.parts) + self.micro_std**2


Layer = TypeVar("Layer", RasterLayer, GraphLayer, PointLayer)


@dataclass(frozen=True)
class Level(Generic[Layer]):
    """A stack of layers, applied first to last, on cells ``spacing`` times the raster's."""

    layers: tuple[Layer, ...]
    spacing: int = 1
    roughness_exponent: float = 0.0
    """The innovations' variance goes as the data's local roughness to this power. 0 is stationary."""
    roughness_unit: float = 1.0
    """The local roughness, on the standardised scale, at which the innovations have variance 1."""

    @property
    def range_in_cells(self) -> float:
        """Where the correlation falls to about 0.14, in this level's own cells. For raster layers."""
        # The Matérn rule, range² = 8 nu / kappa², with each layer adding its share of the smoothness.
        layers: tuple[Any, ...] = self.layers
        squares = [-layer.beta / 4 / (layer.alpha + layer.beta) for layer in layers]
        return math.sqrt(8 * max(2 * sum(squares) - max(squares), 0))


@dataclass(frozen=True, repr=False)
class Model:
    """Parameters, and no data. The layers act on ``(value - offset) / scale``."""

    levels: tuple[Level[Any], ...]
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
    value_units: str = ""
    """Those of the data before any transform, if they stated any."""

    def scaled(self, factor: float) -> Self:
        """With the field's and the noise's stds times ``factor``, about the same offset."""
        return replace(self, scale=self.scale * factor, noise_std=self.noise_std * factor)

    @property
    def is_directional(self) -> bool:
        """Whether the layers are a raster's, with a weight for each direction, and not a graph's."""
        return isinstance(self.levels[0].layers[0], RasterLayer)

    @property
    def is_continuous(self) -> bool:
        """Whether it is a covariance between points, whose one layer is a PointLayer."""
        return isinstance(self.levels[0].layers[0], PointLayer)
