"""Lay a multi-level model out on a raster."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geogmrf.geometry.grid import Grid
from geogmrf.geometry.lattice import Halving, Lattice, coarse_reach
from geogmrf.kernels.device import CPU, Device
from geogmrf.kernels.sparse import Matrix, Sparse
from geogmrf.model import defaults
from geogmrf.model.parameters import Model
from geogmrf.model.prior import Prior
from geogmrf.model.raster_layer import lattice_matrix, raster_stencil
from geogmrf.model.terms import TREND_STREAM, LevelTerm, first_site
from geogmrf.solvers.coarsening import Pyramid
from geogmrf.solvers.operators import Places

Floats = NDArray[np.float64]
Roughness = Callable[[int, Floats, Floats], Floats]
"""From a level's number and (row, column) places, the factor on the std of its innovations there."""

COARSEST_SIDE = 5
# Beyond this share of the weights, solving along a diagonal beats solving along rows.
SLANT_SHARE = 0.7
# Cells whose sides have the ratio r raise the precision's condition number by r⁴ for each layer.
# Rows towards a pole count as wide enough to keep that factor below this, which float64 can bear.
MAX_POLAR_CONDITION = 1e8


class Trend(NamedTuple):
    basis: sparse.csr_array
    """Of shape (nodes of the coarsest level, coefficients)."""
    stds: Floats
    """Of the coefficients, in the prior."""


class Layout(NamedTuple):
    """Where a prior's unknowns lie: on a whole raster, or around one of its tiles."""

    padded: Grid
    """The finest level's cells, with any margin."""
    cells: NDArray[np.integer]
    """The padded cell of each of the grid's nodes."""
    margins: tuple[int, int]
    """The lattices' row and column at the raster's first cell."""
    lattices: Sequence[Lattice]
    """Each has twice the spacing of the one before. The first has a node for each cell of the domain."""
    prolongations: Sequence[Sequence[Sparse]]
    """To each lattice but the last, from the next."""

    def places(self, depth: int) -> tuple[Floats, Floats]:
        """The raster's rows and columns at the nodes of a lattice."""
        lattice = self.lattices[depth]
        return lattice.centres(0) - self.margins[0], lattice.centres(1) - self.margins[1]


def row_widths(grid: Grid, n_layers: int) -> Floats:
    """The width of each row's cells in map units, as a finest level with so many layers sees it."""
    widths = grid.cell_size[1] * (np.ones(grid.shape[0]) if grid.row_width is None else grid.row_width)
    return np.maximum(widths, MAX_POLAR_CONDITION ** (-1 / (4 * n_layers)) * widths.max())


def relative_cell_size(grid: Grid, model: Model) -> tuple[float, Floats]:
    """The cells' height and each row's width, as shares of those that the model was fitted on."""
    widths = row_widths(grid, len(model.levels[0].layers))
    if model.cell_size is None or model.units != grid.units:
        return 1.0, widths / np.median(widths)
    return grid.cell_size[0] / model.cell_size[0], widths / model.cell_size[1]


def margin_of(model: Model) -> int:
    return round(np.clip(defaults.MARGIN_RANGES * model.levels[0].range_in_cells, *defaults.MARGIN_LIMITS))


def level_depths(model: Model) -> list[int]:
    """How many halvings lead to each level's lattice."""
    return [level.spacing.bit_length() - 1 for level in model.levels]


def raster_prior(
    model: Model,
    grid: Grid,
    roughness: Roughness | None = None,
    trend: bool = True,
    device: Device = CPU,
    margin: int | None = None,
    mean_std: float | None = None,
) -> Prior:
    """``mean_std`` replaces the wide prior on the mean of each basin, if there are several."""
    margin = margin_of(model) if margin is None else margin
    margins = margin, 0 if grid.wraps else margin
    inside = np.ones(grid.shape, bool) if grid.domain is None else grid.domain
    inside = np.pad(inside, [(margin, margin) for margin in margins], "edge")
    padded = Grid(inside.shape, wraps=grid.wraps, domain=None if grid.domain is None else inside)
    rows, columns = (
        margin + np.arange(size, dtype=np.int32) for margin, size in zip(margins, grid.shape, strict=True)
    )
    cells = np.add.outer(rows * inside.shape[1], columns).ravel()

    finest, coarsest = Lattice.of_mask(inside, grid.wraps), level_depths(model)[-1]
    steps = halvings(finest, coarsest)
    lattices = [finest, *(step.coarse for step in steps)]
    layout = Layout(padded, cells, margins, lattices, [step.prolongation for step in steps])
    basins = lattices[coarsest].basins
    own_trend = _trend(model.trend, lattices[coarsest], basins, grid) if trend else None
    if own_trend is not None and mean_std is not None and basins.any():
        own_trend.stds[:: own_trend.stds.size // (basins.max() + 1)] = mean_std
    prior = assembled_prior(model, grid, layout, own_trend, roughness, device)
    if grid.domain is None:
        return prior
    for step in reversed(steps[:coarsest]):
        basins = basins[step.parents]
    return replace(prior, basins=_spread(basins, inside, -1)[cells])


def halvings(finest: Lattice, depth: int) -> list[Halving]:
    """Halve more than ``depth`` times, and on until the lattice is tiny."""
    steps = [finest.halved()]
    while len(steps) <= depth or max(axis.max() for axis in steps[-1].coarse.position) > COARSEST_SIDE:
        steps.append(steps[-1].coarse.halved())
    return steps


def assembled_prior(
    model: Model, grid: Grid, layout: Layout, trend: Trend | None, roughness: Roughness | None, device: Device
) -> Prior:
    (height, widths), depths, domain = (
        relative_cell_size(grid, model),
        level_depths(model),
        layout.padded.domain,
    )
    (first, *others), *coarser = layout.prolongations
    steps = [
        [factor.on(device) for factor in own] for own in [(_spread_rows(first, domain), *others), *coarser]
    ]
    # Each field is interpolated from the next, and the coarsest from the trend.
    ends = [*depths[1:], depths[-1]]
    prolongations = [steps[depth:end] for depth, end in zip(depths, ends, strict=True)]
    if trend is not None:
        basis = _spread_rows(Sparse.of(trend.basis), None if depths[-1] else domain)
        prolongations[-1].append([basis.on(device)])

    levels, start, places = [], 0, _places(layout, device)
    for number, (level, depth) in enumerate(zip(model.levels, depths, strict=True)):
        lattice, (rows, columns) = layout.lattices[depth], layout.places(depth)
        stds = np.ones(rows.size) if roughness is None else roughness(number, rows, columns)
        matrices: list[Matrix]
        if number:
            own = np.interp(rows, np.arange(widths.size), widths)
            matrices = [Sparse.of(lattice_matrix(layer, lattice, height, own)) for layer in level.layers]
        else:
            first_row = int(rows[0]) - (0 if domain is None else int(domain.any(axis=1).argmax()))
            own = widths.take(first_row + np.arange(layout.padded.shape[0]), mode="clip")
            matrices = [raster_stencil(layer, layout.padded, height, own) for layer in level.layers]
            own, stds = own.repeat(layout.padded.shape[1]), _spread(stds, domain, 1)
        # Dividing K by the area makes a rate. The last layer's output is white noise, summed over the cell.
        scales = [1 / (height * own) for _ in matrices[1:]] + [1 / (np.sqrt(height * own) * stds)]
        layers = [
            (matrix.on(device), device.put(scale)) for matrix, scale in zip(matrices, scales, strict=True)
        ]
        both = [places[own] for own in depths[number : number + 2]] if depth < depths[-1] else []
        levels.append(LevelTerm(layers, prolongations[number], start, first_site(number), places=both))
        start += levels[-1].n_rows
    if trend is not None:
        identity = Sparse.diagonal(device.xp.ones(trend.stds.size))
        levels.append(
            LevelTerm([(identity, device.put(1 / trend.stds))], (), start, first_site(TREND_STREAM))
        )

    reaches = [2 * len(model.levels[0].layers)]
    for lattice in layout.lattices[:-1]:
        reaches.append(coarse_reach(reaches[-1], lattice.spacing))
    return Prior(
        levels,
        Pyramid(steps, depths[1:], places, reaches, _slant(model)),
        layout.cells,
        has_trend=trend is not None,
    )


def _slant(model: Model) -> int:
    """The diagonal that holds most of the finest level's weights, or 0."""
    *_, rising, falling = weights = model.levels[0].layers[0].weights
    return int(np.sign(rising - falling)) if abs(rising - falling) > SLANT_SHARE * sum(weights) else 0


def _places(layout: Layout, device: Device) -> list[Places]:
    (_, *coarser), padded = layout.lattices, layout.padded
    positions = [tuple(np.indices(padded.shape, np.int32).reshape(2, -1)), *(one.position for one in coarser)]
    places = []
    for depth, (lattice, (rows, columns)) in enumerate(zip(layout.lattices, positions, strict=True)):
        if lattice.wraps if depth else padded.wraps:
            # Folded, a ring has its neighbours close together at the seam too.
            columns = np.minimum(columns, columns.max() - columns)
        basins = lattice.basins if depth and padded.domain is not None else np.zeros(rows.size, np.int32)
        places.append(Places(*map(device.put, (rows, columns, basins))))
    return places


def _trend(kind: str, lattice: Lattice, basins: NDArray[np.integer], grid: Grid) -> Trend:
    counts, slopes = np.bincount(basins), []
    for axis in grid.slope_axes if kind == "linear" else ():
        centres = lattice.centres(axis)
        slopes.append(centres - (np.bincount(basins, centres) / counts)[basins])
    return trend_by_basin(slopes, basins, counts.size, grid)


def trend_by_basin(slopes: Sequence[Floats], basins: NDArray[np.integer], n_basins: int, grid: Grid) -> Trend:
    """A constant for each basin, and a slope along each of the given rows or columns. It is 0 elsewhere."""
    functions = [np.ones(basins.size), *(slope / (max(grid.shape) / 2) for slope in slopes)]
    columns = np.add.outer(len(functions) * basins, np.arange(len(functions))).ravel()
    arrays = np.stack(functions, axis=1).ravel(), columns, np.arange(0, columns.size + 1, len(functions))
    stds = np.tile([defaults.MEAN_STD, *[defaults.SLOPE_STD] * len(slopes)], n_basins)
    return Trend(sparse.csr_array(arrays, (basins.size, stds.size)), stds)


def _spread(values: NDArray, domain: NDArray[np.bool_] | None, elsewhere: int) -> NDArray:
    """From the cells of a domain to all."""
    if domain is None:
        return values
    spread = np.full(domain.size, elsewhere, values.dtype)
    spread[domain.ravel()] = values
    return spread


def _spread_rows(matrix: Sparse, domain: NDArray[np.bool_] | None) -> Sparse:
    """Add an empty row for each cell outside a domain."""
    return matrix if domain is None else replace(matrix, indptr=matrix.indptr[np.append(0, domain.cumsum())])
