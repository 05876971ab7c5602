"""The stationary covariance of a raster model, far from edges, by quadrature of its spectrum."""

import numpy as np
from numpy.typing import NDArray

from geogmrf.geometry.lattice import spline_gain
from geogmrf.model.parameters import Level, Model
from geogmrf.model.raster_layer import conductances

Floats = NDArray[np.float64]

# Bands of frequency are this share of their own frequency wide, and at most WIDEST_BAND radians.
BAND_GROWTH, WIDEST_BAND = 0.15, 0.12
SIGNS = np.array([1, -1])[:, None, None]


class Frequencies:
    """Bands from 0 to pi that narrow towards 0, so that one rule serves all ranges and lags.

    The spectrum is taken as constant within a band, so every covariance is positive definite.
    """

    def __init__(self, longest_range: float) -> None:
        edges = [0.0]
        while edges[-1] < np.pi:
            edges.append(
                edges[-1] + np.clip(BAND_GROWTH * edges[-1], 0.4 / max(longest_range, 4), WIDEST_BAND)
            )
        bounds = np.array(edges) * np.pi / edges[-1]
        self.centres, self.widths = (bounds[1:] + bounds[:-1]) / 2, np.diff(bounds)
        self.highest = np.maximum.outer(self.centres, self.centres)
        self._known: dict[int, tuple[Floats, Floats]] = {}

    def waves(self, lags: NDArray, blurs: Floats | None = None) -> Floats:
        """The integrals of cos and sin of lag times frequency over each band, over pi. (2, lags, bands).

        ``blurs`` are the variances of Gaussian windows that the covariance at each lag is averaged over.
        """
        phase = np.outer(lags, self.centres)
        area = self.widths / np.pi * np.sinc(np.outer(lags, self.widths) / (2 * np.pi))
        if blurs is not None:
            area *= np.exp(-np.minimum(np.outer(blurs, self.centres**2) / 2, 100))
        return np.array([np.cos(phase), np.sin(phase)]) * area

    def curvature(self, densities: Floats) -> Floats:
        """The variance of second differences along an axis, for densities of shape (..., 2, bands, bands)."""
        gain, shares = (2 * np.sin(self.centres / 2)) ** 4, self.widths / np.pi
        return (densities * (np.add.outer(gain, gain) * np.outer(shares, shares) / 4)).sum(axis=(-3, -2, -1))

    def density(self, level: Level, height: float, width: float) -> Floats:
        """A level's spectrum on the finest grid, where the two frequencies have equal and opposite signs.

        It is B² / Π K², where B is the interpolation's response and K a layer's. Shape (2, bands, bands).
        """
        area, (responses, interpolation) = height * width, self._responses(level.spacing)
        gain = np.array(area**0.5)
        for layer in level.layers:
            weights = conductances(layer, height, np.array([width]))[:, 0] / area
            gain = gain * (weights @ responses + (layer.alpha + layer.beta))
        return interpolation / gain.reshape(2, *interpolation.shape) ** 2

    def _responses(self, spacing: int) -> tuple[Floats, Floats]:
        """Of the second difference in each direction, and of interpolation, averaged over a coarse cell."""
        if spacing not in self._known:
            along_x, along_y, sign = np.broadcast_arrays(self.centres, self.centres[:, None], SIGNS)
            phases = np.array([along_x, along_y, along_y + sign * along_x, along_y - sign * along_x])
            spline = spacing * spline_gain(self.centres, spacing) ** 2
            differences = 4 * np.sin(spacing * phases.reshape(4, -1) / 2) ** 2
            self._known[spacing] = differences, np.outer(spline, spline)
        return self._known[spacing]

    def is_resolved(self, spacing: int) -> NDArray[np.bool_]:
        """Where a level's spectrum is its own. Beyond lie the aliases that its splines' knots make."""
        return self.highest <= np.pi / spacing


class Spectrum:
    """Of a whole model, on cells of a relative height and width. A graph's layers count as white noise."""

    def __init__(self, model: Model, height: float, width: float) -> None:
        self._bands = bands = Frequencies(8 * model.levels[-1].spacing)
        self._density = np.ones((2, *bands.highest.shape))
        if model.is_directional:
            self._density *= sum(
                bands.density(level, height, width) * bands.is_resolved(level.spacing)
                for level in model.levels
            )
        self.curvature = float(bands.curvature(self._density))

    def at(self, frequencies: Floats) -> Floats:
        """The geometric mean of the density along the axes and the diagonals."""
        logs, centres = np.log(self._density).mean(axis=0), self._bands.centres
        along_axes, diagonal = (logs[0] + logs[:, 0]) / 2, logs.diagonal()
        return np.exp(
            (np.interp(frequencies, centres, along_axes) + np.interp(frequencies, 2**0.5 * centres, diagonal))
            / 2
        )
