"""The model laid out around a tile, with the far data already in it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geogmrf.chunked.lattices import Patch, finest_patch, next_patch
from geogmrf.chunked.noise import MEASUREMENT_STREAM, TREND_STREAM, PlacedNoise, Sites
from geogmrf.chunked.rings import Ring, ring_of
from geogmrf.chunked.surroundings import Surroundings
from geogmrf.chunked.windows import RATIO
from geogmrf.kernels.sparse import compact
from geogmrf.model.prior import Prior
from geogmrf.model.raster_prior import (
    MEAN_STD,
    SLOPE_STD,
    Layout,
    assembled_prior,
    basis_by_basin,
    pyramid,
    shifted,
)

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
    model, (fields, layout) = around.windows.model, _layout(around)
    basis = _trend_basis(around, fields[-1].basins, *layout.places[-1])
    basins, terms = np.divmod(np.arange(basis.shape[1]), basis.shape[1] // around.basins.size)
    trend = basis, np.where(terms, SLOPE_STD, MEAN_STD)
    roughness = around.local_std if any(level.roughness_exponent for level in model.levels) else None
    prior = assembled_prior(model, around.windows.grid, layout, trend, roughness)

    rows, sites = (
        [prior.coarse_root],
        [_node_sites(number, patch) for number, patch in enumerate(fields[1:], 1)],
    )
    sites.append(Sites(TREND_STREAM, around.basins[basins, None].astype(int), terms[:, None]))
    rings = [ring_of(around, scale) for scale in range(1, around.windows.n_scales)]
    for ring in rings:
        if ring.scale < len(fields):
            measured = fields[ring.scale].block_means(ring.basins, ring.rows, ring.columns)
        else:
            measured = _trend_basis(around, ring.basins, ring.rows, ring.columns)
        start = sum(patch.lattice.n_nodes for patch in fields[1 : ring.scale])
        rows.append(shifted(-ring.whitening @ measured, start, prior.coarse_root.shape[1]))
        sites.append(
            _ring_sites(ring, fields[ring.scale - 1]) if ring.scale <= len(fields) else _far_sites(ring)
        )

    y, x = (positions.reshape(-1, 1) for positions in np.meshgrid(*fields[0].along, indexing="ij"))
    return TilePrior(
        replace(prior, coarse_root=compact(sparse.vstack(rows, format="csr"))),
        sparse.block_diag([ring.whitening for ring in rings], format="csr"),
        np.concatenate([ring.means for ring in rings]),
        ([Sites(0, y, x)], sites, [Sites(MEASUREMENT_STREAM, y, x)]),
    )


def _layout(around: Surroundings) -> tuple[list[Patch], Layout]:
    """With the patch of each level."""
    finest, grid, inside = finest_patch(around)
    patches, transfers = [finest], []
    for _ in range(2 * (len(around.windows.model.levels) - 1)):
        patch, transfer = next_patch(around, patches[-1])
        patches.append(patch)
        transfers.append(transfer)
    transfers += pyramid(patches[-1].lattice, 0)[1]
    rows, columns = (
        (np.array(span) + margin - along[0]) % extent
        for span, margin, along, extent in zip(
            around.solved[0], finest.margins, finest.along, finest.extent, strict=True
        )
    )
    fields, cells = patches[::2], np.add.outer(rows * grid.shape[1], columns).ravel()
    lattices, places = [patch.lattice for patch in fields], [patch.places() for patch in fields]
    return fields, Layout(
        grid, finest.along[0][0] - finest.margins[0], inside, cells, lattices, places, transfers
    )


def _trend_basis(around: Surroundings, basins: Integers, rows: Floats, columns: Floats) -> sparse.csr_array:
    """A constant and any slopes for each basin."""
    grid, functions = around.windows.grid, [np.ones(rows.size)]
    for axis in grid.slope_axes if around.windows.model.trend == "linear" else ():
        functions.append(((rows, columns)[axis] - around.core[axis].start) / (max(grid.shape) / 2))
    return basis_by_basin(functions, basins, around.basins.size)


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
