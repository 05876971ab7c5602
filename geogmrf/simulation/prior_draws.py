"""Draws of a model's field about its mean, without its trend, whose prior only stands for ignorance."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.interpolate import BSpline
from scipy.linalg import lapack
from scipy.sparse.linalg import splu

from geogmrf.geometry.grid import Grid
from geogmrf.geometry.network import Points, Space
from geogmrf.inference.field_posterior import prior_for
from geogmrf.kernels.sparse import Matrix, Sparse, product
from geogmrf.model.description import ranges
from geogmrf.model.observations import Observations
from geogmrf.model.parameters import Level, Model
from geogmrf.model.point_data import Frame
from geogmrf.model.point_prior import PointPrior
from geogmrf.model.raster_prior import Roughness, raster_prior, relative_cell_size
from geogmrf.model.raster_roughness import LocalStd, second_differences
from geogmrf.solvers.cg import conjugate_gradients

Floats = NDArray[np.float64]
Sampler = Callable[[np.random.Generator], Floats]
"""Gives one batch of draws, of shape (nodes, BATCH)."""

BATCH = 8
TOLERANCE = 0.01
# A quartic B-spline reaches 2.5 cells to each side.
SPLINE_REACH, MAX_MARGIN = 3, 200


def stationary(model: Model) -> Model:
    """With the roughness that is typical of the data that it was fitted to, everywhere."""
    return replace(model, levels=tuple(replace(level, roughness_exponent=0.0) for level in model.levels))


class PriorDraws:
    """For the rows of ``observations``, on the model's scale. Their values only set the local roughness."""

    def __init__(self, model: Model, space: Space, observations: Observations) -> None:
        self._scale, self._nodes = model.scale, observations.row_nodes
        self._footprints, factors = observations.footprints, observations.noise_shares**0.5
        if model.is_directional and isinstance(space, Grid):
            roughness = _roughness(model, space, observations)
            self._samplers = [_raster_level(model, k, space, roughness) for k in range(len(model.levels))]
        elif model.is_continuous:
            self._samplers = [_points(model, space)]
        else:
            prior = prior_for(model, space, observations)
            self._samplers = [_graph_level(prior.levels[0].layers, prior.levels[0].bias, self._nodes)]
            factors *= 1.0 if prior.noise_factors is None else prior.noise_factors[self._nodes]
        known = observations.row_noise
        # An area's own variation is part of its value, and only what is known is noise.
        self._own_std = model.noise_std * factors * observations.are_areas
        self._noise_std = np.where(np.isnan(known), model.noise_std * factors - self._own_std, known)

    def draws(self, n: int, seed: int, noise: bool) -> Floats:
        """Of shape (n, rows). The first ones do not depend on ``n``."""
        draws = np.empty((n, self._nodes.size))
        for start in range(0, n, BATCH):
            rng = np.random.default_rng([seed, start])
            field = self._scale * reduce(np.add, (sampler(rng) for sampler in self._samplers))
            batch = field[self._nodes]
            if self._footprints is not None:
                batch[self._footprints.rows] = self._footprints.weights @ field
            if (std := np.hypot(self._own_std, noise * self._noise_std)).any():
                batch = batch + std[:, None] * rng.standard_normal((self._nodes.size, BATCH))
            draws[start : start + BATCH] = np.transpose(batch)[: n - start]
        return draws


def _assembled(matrix: Matrix) -> sparse.csr_array:
    return product(Sparse.diagonal(np.ones(matrix.shape[0])), matrix).to_scipy()


def _points(model: Model, space: Space) -> Sampler:
    assert isinstance(space, Points)
    prior = PointPrior(model.levels[0].layers[0], Frame.of(space.places).coordinates(space.places))
    return lambda rng: prior.coloured(rng.standard_normal((space.n_nodes, BATCH)))


def _graph_level(layers: Any, bias: Floats | None, nodes: NDArray[np.int64]) -> Sampler:
    """The fit is blind to a constant, which nearly singular layers give any variance. So it is taken out."""
    settings = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
    matrices = [_assembled(matrix) for matrix, _ in layers]
    factors = [splu(matrix.tocsc(), "MMD_AT_PLUS_A", **settings) for matrix in matrices]

    def sample(rng: np.random.Generator) -> Floats:
        x = rng.standard_normal((matrices[0].shape[0], BATCH)) - (0 if bias is None else bias[:, None])
        for factor, (_, scale) in zip(factors[::-1], layers[::-1], strict=True):
            x = factor.solve(x / scale[:, None])
        return x - x[nodes].mean(axis=0)

    return sample


def _roughness(model: Model, grid: Grid, observations: Observations) -> Roughness | None:
    if not any(level.roughness_exponent for level in model.levels):
        return None
    spacings = [level.spacing for level in model.levels]
    return LocalStd(second_differences(grid, observations, model.scale, spacings), model.levels)


def _raster_level(model: Model, number: int, grid: Grid, roughness: Roughness | None) -> Sampler:
    """x = P inv(G) z, on a lattice of the level's own, which goes on for a range beyond the raster.

    The posterior's lattices end with the raster, where free edges would multiply a coarse level's variance.
    """
    level: Level[Any] = model.levels[number]
    (rows, up_rows), (columns, up_columns) = (
        _axis(size, level.spacing, wraps) for size, wraps in zip(grid.shape, (False, grid.wraps), strict=True)
    )
    stretch = grid.shape[1] / columns.size / level.spacing if grid.wraps else 1.0
    widths = None if grid.row_width is None else np.interp(rows, np.arange(grid.shape[0]), grid.row_width)
    cell_size = grid.cell_size[0], grid.cell_size[1] * stretch
    lattice = Grid((rows.size, columns.size), cell_size, grid.units, widths, grid.wraps)
    alone = replace(model, levels=(replace(level, spacing=1),))
    height, relative_widths = relative_cell_size(lattice, alone)
    longest = ranges(alone.levels[0], (1 / height, 1 / float(np.median(relative_widths))))[0]

    def local(_: int, own_rows: Floats, own_columns: Floats) -> Floats:
        assert roughness is not None
        along = (
            np.interp(own_rows, range(rows.size), rows),
            np.interp(own_columns, range(columns.size), columns),
        )
        return roughness(number, *along)

    margin = int(np.clip(longest, SPLINE_REACH, MAX_MARGIN))
    prior = raster_prior(alone, lattice, None if roughness is None else local, trend=False, margin=margin)
    width = prior.n_fine // (rows.size + 2 * margin)
    layers = [(_solver(matrix, width), scale) for matrix, scale in prior.levels[0].layers]

    def sample(rng: np.random.Generator) -> Floats:
        x = rng.standard_normal((prior.n_fine, BATCH))
        for solve, scale in reversed(layers):
            x = solve(x / scale[:, None])
        x = x[prior.cells]
        if level.spacing == 1:
            return x
        x = (up_rows @ x.reshape(rows.size, -1)).reshape(-1, columns.size, BATCH).swapaxes(0, 1)
        x = up_columns @ x.reshape(columns.size, -1)
        return x.reshape(grid.shape[1], -1, BATCH).swapaxes(0, 1).reshape(-1, BATCH)

    return sample


def _axis(size: int, spacing: int, wraps: bool) -> tuple[Floats, sparse.csr_array]:
    """Where a level's nodes lie among the raster's cells, and the interpolation from them."""
    if spacing == 1:
        return np.arange(float(size)), sparse.eye_array(size, format="csr")
    count = max(round(size / spacing), 3) if wraps else size // spacing + 1 + 2 * SPLINE_REACH
    step, first = (size / count, 0) if wraps else (spacing, SPLINE_REACH)
    at = (np.arange(size)[:, None] + 0.5) / step - 0.5 + first
    near = np.rint(at).astype(int) + np.arange(-2, 3)
    weights = np.nan_to_num(BSpline.basis_element(np.arange(-2.5, 3), extrapolate=False)(at - near))
    entries = weights.ravel(), (np.arange(size).repeat(5), near.ravel() % count)
    return (np.arange(count) - first + 0.5) * step - 0.5, sparse.csr_array(entries, (size, count))


def _solver(matrix: Matrix, width: int) -> Callable[[Floats], Floats]:
    """A level's range is a few of its cells, but many along a row near a pole. So rows are solved exactly."""
    assembled = _assembled(matrix)
    beside = assembled.diagonal(1)
    beside[width - 1 :: width] = 0
    factor = lapack.dpttrf(assembled.diagonal(), beside)[:2]

    def precondition(residual: Floats) -> Floats:
        return np.ascontiguousarray(lapack.dpttrs(*factor, residual)[0])

    return lambda rhs: conjugate_gradients(matrix.times, precondition, rhs, relative=TOLERANCE).x
