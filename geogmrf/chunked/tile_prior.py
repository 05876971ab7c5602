"""The model laid out around a tile, with the far data already in it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geogmrf.chunked.lattices import Patch, finest_patch, next_patch
from geogmrf.chunked.noise import MEASUREMENT_STREAM, TREND_STREAM, PlacedNoise, Sites
from geogmrf.chunked.rings import Ring, ring_of
from geogmrf.chunked.surroundings import Surroundings
from geogmrf.chunked.windows import RATIO
from geogmrf.kernels.sparse import compact, product
from geogmrf.model.prior import Prior
from geogmrf.model.raster_layer import RasterLayer
from geogmrf.model.raster_prior import MEAN_STD, SLOPE_STD, _coarse_stack, _pyramid, _spread, _spread_rows

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


class TilePrior(NamedTuple):
    prior: Prior
    """Its graph is the finest window. The last rows of ``coarse_root`` are the block means."""
    whitening: sparse.csr_array
    means: Floats
    """Of those blocks: the value, then the covariates."""
    noise_sites: Sequence[Sequence[Sites]]
    """For the finest level, for the rows of ``coarse_root``, and for the measurements."""

    def noise(self) -> list[PlacedNoise]:
        return [PlacedNoise(sites) for sites in self.noise_sites]


def tile_prior(around: Surroundings) -> TilePrior:
    model, (height, widths) = around.windows.model, around.windows.cell_shares
    finest, grid, inside = finest_patch(around)
    patches, transfers = [finest], []
    for _ in range(2 * (len(model.levels) - 1)):
        patch, transfer = next_patch(around, patches[-1])
        patches.append(patch)
        transfers.append(transfer)
    fields = patches[::2]
    lifts = [product(*transfers[depth : depth + 2]) for depth in range(0, len(transfers), 2)]
    lifts.append(_trend_basis(around, fields[-1].basins, *fields[-1].places()))
    transfers += _pyramid(patches[-1].lattice, 0)[1]
    starts = np.cumsum([0, *(lift.shape[1] for lift in lifts)]).tolist()

    def placed(matrix: sparse.csr_array, number: int) -> sparse.csr_array:
        arrays = matrix.data, matrix.indices + starts[number], matrix.indptr
        return sparse.csr_array(arrays, (matrix.shape[0], starts[-1]))

    def widths_at(rows: NDArray) -> Floats:
        return np.interp(rows, np.arange(widths.size), widths)

    roots, sites = [], []
    for number, (level, patch) in enumerate(zip(model.levels[1:], fields[1:], strict=True), 1):
        identity = sparse.eye_array(patch.lattice.n_nodes, format="csr")
        places = patch.places()
        stack = _coarse_stack(
            level, patch.lattice, height, widths_at(places[0]), around.local_std(number, *places)
        )
        roots.append(stack @ (placed(identity, number - 1) - placed(lifts[number], number)))
        sites.append(_node_sites(number, patch))
    n_trend = lifts[-1].shape[1]
    trend_std = np.resize([MEAN_STD, *[SLOPE_STD] * (n_trend // around.basins.size - 1)], n_trend)
    roots.append(placed(sparse.diags_array(1 / trend_std, format="csr"), len(lifts) - 1))
    basins, terms = np.divmod(np.arange(n_trend)[:, None], n_trend // around.basins.size)
    sites.append(Sites(TREND_STREAM, around.basins[basins].astype(int), terms))

    rings = [ring_of(around, scale) for scale in range(1, around.windows.n_scales)]
    for ring in rings:
        finer = min(ring.scale, len(fields)) - 1
        if ring.scale < len(fields):
            measured = fields[ring.scale].block_means(ring.basins, ring.rows, ring.columns)
        else:
            measured = _trend_basis(around, ring.basins, ring.rows, ring.columns)
        roots.append(placed(sparse.csr_array(-ring.whitening @ measured), finer))
        sites.append(_ring_sites(ring, fields[finer]) if ring.scale <= len(fields) else _far_sites(ring))

    rows, columns = finest.along
    window = [np.array(span) + margin for span, margin in zip(around.solved[0], finest.margins, strict=True)]
    cells = np.add.outer((window[0] - rows[0]) * columns.size, (window[1] - columns[0]) % finest.extent[1])
    layers, own_widths = model.levels[0].layers, widths_at(rows - finest.margins[0])
    is_stationary = not model.levels[0].roughness_exponent
    prior = Prior(
        [RasterLayer(layer, grid, height, own_widths, i == len(layers)) for i, layer in enumerate(layers, 1)],
        _spread_rows(placed(lifts[0], 0), inside, grid.n_cells),
        compact(sparse.vstack(roots, format="csr")),
        cells.ravel(),
        [_spread_rows(transfers[0], inside, grid.n_cells), *transfers[1:]],
        range(2, len(patches), 2),
        n_trend,
        roughness=None
        if is_stationary
        else _spread(around.local_std(0, *finest.places()), inside, grid.n_cells, 1),
    )
    y, x = np.repeat(rows, columns.size)[:, None], np.tile(columns, rows.size)[:, None]
    noise_sites = [Sites(0, y, x)], sites, [Sites(MEASUREMENT_STREAM, y, x)]
    whitening = sparse.block_diag([ring.whitening for ring in rings], format="csr")
    return TilePrior(prior, whitening, np.concatenate([ring.means for ring in rings]), noise_sites)


def _trend_basis(around: Surroundings, basins: Integers, rows: Floats, columns: Floats) -> sparse.csr_array:
    """A constant and any slopes for each basin."""
    grid, functions = around.windows.grid, [np.ones(rows.size)]
    for axis in grid.slope_axes if around.windows.model.trend == "linear" else ():
        functions.append(((rows, columns)[axis] - around.core[axis].start) / (max(grid.shape) / 2))
    indices = np.add.outer(len(functions) * basins, np.arange(len(functions))).ravel()
    arrays = np.stack(functions, axis=1).ravel(), indices, np.arange(0, indices.size + 1, len(functions))
    return compact(sparse.csr_array(arrays, (rows.size, len(functions) * around.basins.size)))


def _node_sites(stream: int, patch: Patch) -> Sites:
    rows, columns = patch.lattice.position
    keys = patch.keys(0 * patch.basins, rows, columns)
    order = np.lexsort((patch.basins, keys))
    ranks = np.empty(keys.size, np.int64)
    ranks[order] = np.arange(keys.size) - np.searchsorted(keys[order], keys[order])
    return Sites(stream, rows[:, None], columns[:, None], ranks[:, None])


def _ring_sites(ring: Ring, finer: Patch) -> Sites:
    """A block's noise is the sum of that which a nearer tile gives to the finer level's nodes in it."""
    side, positions = RATIO**ring.scale, []
    for axis, places in enumerate((ring.rows, ring.columns)):
        first = np.floor((places // side * side - finer.corner(axis)) / finer.lattice.spacing + 0.999)
        positions.append(np.maximum(first.astype(int), 0)[:, None] + np.arange(RATIO))
    return Sites(ring.scale - 1, np.repeat(positions[0], RATIO, axis=1), np.tile(positions[1], RATIO))


def _far_sites(ring: Ring) -> Sites:
    rows, columns = (
        (places[:, None] // RATIO**ring.scale).astype(int) for places in (ring.rows, ring.columns)
    )
    return Sites(ring.scale - 1, rows, columns)
