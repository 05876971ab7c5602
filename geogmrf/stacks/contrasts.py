"""What each slice shows of each level: differences that no trend and no wider level takes part in."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geogmrf.geometry.grid import Grid
from geogmrf.geometry.network import Space, as_network
from geogmrf.model.observations import Observations, Pooling
from geogmrf.stacks import defaults
from geogmrf.stacks.covariance import pair_statistics

Floats = NDArray[np.float64]

# So many places are sampled for each level.
MAX_PLACES = 6000
# Wide blocks are few, so along each axis they are laid out in this many ways.
SHIFTS = 2
# So many slices show whether cells go together as blocks do.
MAX_COMPARED = 64
ROUNDING = 1e-12


def node_values(space: Space, one: Observations) -> Floats:
    """The mean of the measurements at each node, or NaN."""
    if one.nodes is None:
        return one.values
    seen = ~np.isnan(one.values)
    counts, means = Pooling.of(one.nodes[seen], space.n_cells if isinstance(space, Grid) else space.n_nodes)
    return np.where(counts > 0, means @ one.values[seen], np.nan)


def ever_seen(values: Sequence[Floats]) -> NDArray[np.bool_]:
    is_seen = np.zeros(values[0].size, bool)
    for own in values:
        is_seen |= ~np.isnan(own)
    return is_seen


class Blocks(NamedTuple):
    """Those whose means are differenced. One starts at every ``side / shifts`` cells."""

    side: int = 1
    shifts: int = 1


def level_blocks(space: Space, values: Sequence[Floats], spacings: Sequence[int]) -> list[Blocks]:
    if not isinstance(space, Grid):
        return [Blocks()] * len(spacings)
    return [
        Blocks(_wide_side(space, values, spacing), SHIFTS)
        if spacing > 1
        else Blocks(_finest_side(space, values))
        for spacing in spacings
    ]


def contrasts(space: Space, values: Sequence[Floats], blocks: Sequence[Blocks]) -> list[Floats]:
    """For each level an array of shape (slices, places), NaN where a slice lacks the data."""
    if not isinstance(space, Grid):
        return [_from_neighbours(as_network(space).adjacency, values)] * len(blocks)
    return [second_differences(space, values, *own) for own in blocks]


def sampled(candidates: NDArray[np.integer]) -> NDArray[np.integer]:
    if len(candidates) <= MAX_PLACES:
        return candidates
    return candidates[np.sort(np.random.default_rng(0).choice(len(candidates), MAX_PLACES, replace=False))]


def second_differences(grid: Grid, values: Sequence[Floats], side: int, shifts: int = 1) -> Floats:
    """Of the means of blocks ``side`` cells wide, along rows and along columns. Shape (slices, places).

    A block starts at every ``side / shifts`` cells.
    """

    def totals(cells: NDArray) -> NDArray:
        parts = _block_sums(cells.reshape(grid.shape), side // shifts)
        rows, columns = (max(size - shifts + 1, 0) for size in parts.shape)
        return np.sum([parts[i : i + rows, j : j + columns] for i, j in np.ndindex(shifts, shifts)], axis=0)

    least = defaults.MIN_BLOCK_SHARE if shifts > 1 else defaults.MIN_FINEST_SHARE
    most = totals(ever_seen(values))
    triples = sampled(_triples(most, shifts))
    most, differences = most.flat[triples], np.empty((len(values), len(triples)))
    for number, own in enumerate(values):
        is_seen = ~np.isnan(own)
        counts, sums = (totals(each).flat[triples] for each in (is_seen, np.where(is_seen, own, 0)))
        shares = counts / most
        best = np.quantile(shares[counts > 0], defaults.FULL_BLOCK_QUANTILE) if counts.any() else 1
        means = sums / np.where(shares > least * best**2, counts, np.nan)
        differences[number] = _unless_rounding(means @ [1.0, -2.0, 1.0], means[:, 1])
    return differences


def _finest_side(grid: Grid, values: Sequence[Floats]) -> int:
    """Blocks average out noise, but single cells give far more contrasts where blocks are few."""
    blocks = second_differences(grid, values, side := _whole_side(grid, values))
    if side == 1 or (count := _shared_count(blocks)) >= defaults.MIN_BLOCKS:
        return side
    cells = second_differences(grid, values, 1)
    clearest = np.argsort(np.isnan(blocks).sum(axis=1), kind="stable")[:MAX_COMPARED]
    share = unshared_share(blocks, cells, [clearest])
    is_smooth = share is not None and share < defaults.CELL_NUGGET
    return 1 if (is_smooth or count < defaults.MIN_CONTRASTS) and _shared_count(cells) > count else side


def unshared_share(blocks: Floats, cells: Floats, groups: Sequence[NDArray[np.integer]]) -> float | None:
    """How much less the contrasts of cells go together than those of blocks, in some groups of slices.

    None if too few blocks go together to tell.
    """
    sums = np.zeros(2)
    for slices in groups:
        (of_blocks, n_blocks), (of_cells, n_cells) = (pair_statistics(own[slices]) for own in (blocks, cells))
        weights = np.triu(np.minimum(n_blocks, n_cells), 1) * of_blocks**2
        sums += (weights * np.sign(of_blocks) * (of_blocks - of_cells)).sum(), weights.sum()
    if sums[1] < defaults.CONTRASTS_PER_DATUM * defaults.MIN_CONTRASTS:
        return None
    return float(np.clip(sums[0] / sums[1], 0, 1))


def _shared_count(differences: Floats) -> float:
    """How many places two typical slices with data would both show by chance."""
    counts = np.count_nonzero(~np.isnan(differences), axis=1)
    return float(np.median(counts[counts > 0]) ** 2 / differences.shape[1]) if counts.any() else 0.0


def _whole_side(grid: Grid, values: Sequence[Floats]) -> int:
    """Single cells where data are dense, but scattered gaps leave few blocks whole."""
    side = int(np.clip(np.sqrt(grid.n_cells / defaults.MIN_BLOCKS), 1, defaults.CONTRAST_BLOCK))
    most = _block_sums(ever_seen(values).reshape(grid.shape), side)
    n_seen = n_whole = n_cells = 0
    for own in values:
        counts = _block_sums(~np.isnan(own.reshape(grid.shape)), side)
        n_seen, n_whole = n_seen + counts.sum(), n_whole + counts[counts == most].sum()
        n_cells += most[counts > 0].sum()
    is_scattered = n_whole < defaults.MIN_WHOLE_SHARE * n_seen and n_seen > defaults.DENSE_SHARE * n_cells
    return 1 if is_scattered else side


def _wide_side(grid: Grid, values: Sequence[Floats], spacing: int) -> int:
    """Narrower on a small raster, since the next finer level's coupling is a poor stand-in."""
    is_seen = ever_seen(values).reshape(grid.shape)
    for width in (defaults.CONTRAST_BLOCK, *defaults.NARROWER_BLOCKS):
        side = max(round(width * spacing / SHIFTS), 1) * SHIFTS
        if SHIFTS**2 * len(_triples(_block_sums(is_seen, side), 1)) >= defaults.AMPLE_CONTRASTS:
            break
    return side


def _triples(counts: NDArray[np.integer], step: int) -> NDArray[np.integer]:
    """The flat numbers of each three blocks in a line, ``step`` apart, that all have a count."""
    numbers = np.arange(counts.size).reshape(counts.shape)
    triples = np.vstack(
        [
            np.stack([own[: -2 * step], own[step:-step], own[2 * step :]], axis=2).reshape(-1, 3)
            for own in (numbers, numbers.T)
        ]
    )
    return triples[(counts.flat[triples] > 0).all(axis=1)]


def _from_neighbours(adjacency: sparse.csr_array, values: Sequence[Floats]) -> Floats:
    """Each value less the weighted mean of those around it."""
    table = np.stack(values, axis=1)
    nodes = sampled(np.flatnonzero(ever_seen(values)))
    weights, sums = adjacency[nodes] @ ~np.isnan(table), adjacency[nodes] @ np.nan_to_num(table)
    return _unless_rounding(table[nodes] - sums / np.where(weights > 0, weights, np.nan), table[nodes]).T


def _unless_rounding(differences: Floats, values: Floats) -> Floats:
    """So that a flat slice shows exactly nothing."""
    return differences * (np.abs(differences) > ROUNDING * np.abs(values))


def _block_sums(cells: NDArray, side: int) -> NDArray:
    """Blocks that the raster's edge cuts short are left out."""
    rows, columns = (size // side for size in cells.shape)
    whole = cells[: rows * side, : columns * side]
    return whole.reshape(rows, side, columns * side).sum(axis=1).reshape(rows, columns, side).sum(axis=2)
