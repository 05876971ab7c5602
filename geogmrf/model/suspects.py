"""Find the values that look wrong, without a model. Rasters, points and graphs share two tests.

1. A value's departure from its nearest neighbours is far beyond the tail of the departures in a wide area.
2. It belongs to a small clump that stands clear of a surface through the values around it.

The first spares fields in which peaks are usual, and the second cliffs, lines and peaks with shoulders.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse

from geogmrf.kernels.departures import nearest_on_graph, outstanding, raster_departures
from geogmrf.model.observations import Observations

Floats = NDArray[np.float64]
Integers = NDArray[np.integer]
Nearest = Callable[[Integers, int], Integers]
"""For some rows and a count, a table of the nearest other rows, nearest first. -1 where there are no more."""


class Tail(NamedTuple):
    """A guess at the largest real departure, from the one at some rank."""

    share: float
    least_rank: int
    decades: int
    """Of rarity, over which a power law carries it on."""
    least_factor: float


# The lower guess counts. The second is cruder, but still holds where bad values have spoilt the first.
TAILS = Tail(0.01, 4, 2, 5.0), Tail(0.04, 24, 3, 30.0)
# However heavy the tail, a square that is so many times the sum of all others would steer the fit. A table
# gets more room, since a city has no shoulders in it.
RASTER_ENERGY, ROW_ENERGY = 1.0, 4.0
# On a raster the wide area reaches this many cells, or further until it holds enough departures.
REACHES, ENOUGH = (32, 128), 200
# A departure below this share of the value is a tie. Ties, such as dry cells, say nothing about the tail.
ROUNDING = 1e-6
# With fewer values to compare with, none is suspect.
MIN_COUNT = 12
# The surface passes through this share of the values around. A clump is GAP times as far off as any other.
CLEAN_SHARE, GAP = 0.75, 2.5
# Known noise explains up to so many of its stds.
NOISE_STDS = 2.0
# A patch of so many cells within this reach vouches for a value, if it differs by this share of its excess.
JOIN_CELLS, JOIN_REACH, LIKE_SHARE = 5, 16, 0.2
# The nodes that a search on a graph may visit for each neighbour.
VISITS = 64


class Clumps(NamedTuple):
    n_around: int
    """The values that the surface is fitted to."""
    n_touching: int
    largest: int


RASTER_CLUMPS, ROW_CLUMPS = Clumps(80, 8, 12), Clumps(24, 4, 2)


class Suspects(NamedTuple):
    rows: Integers
    expected: Floats
    """What the values around suggest."""

    @classmethod
    def of(cls, expected: dict[int, float]) -> "Suspects":
        rows = sorted(expected)
        return cls(np.array(rows, np.int64), np.array([expected[row] for row in rows]))


def raster_suspects(
    observations: Observations, shape: tuple[int, ...], inside: NDArray[np.bool_] | None, wraps: bool
) -> Suspects:
    """There is a row for each cell. The verdict on one depends only on the cells within ``REACHES``."""
    values, margin = observations.values.reshape(shape), min(REACHES[1], shape[1] // 2) * wraps
    if margin:
        values = np.pad(values, ((0, 0), (margin, margin)), "wrap")
    sizes, reaches = np.empty(values.shape, np.float32), np.zeros(values.shape, np.uint8)
    raster_departures(np.ascontiguousarray(values), REACHES[1], ROUNDING, sizes)
    outstanding(sizes, REACHES, ENOUGH, TAILS[0].least_factor, TAILS[1].least_rank, TAILS[1].share, reaches)
    found: dict[int, float] = {}
    for row, column in zip(*np.divmod(np.flatnonzero(reaches), values.shape[1]), strict=True):
        if not 0 <= column - margin < shape[1]:
            continue
        reach = int(reaches[row, column])
        across = min(reach, (shape[1] - 1) // 2) if wraps else reach
        top, left = max(row - reach, 0), max(column - across, 0)
        window = np.s_[top : row + reach + 1, left : column + across + 1]
        if sizes[row, column] <= (limit := _tail_limit(sizes[window], RASTER_ENERGY)):
            continue
        is_seen = ~np.isnan(values[window])
        columns = (left - margin + np.arange(is_seen.shape[1])) % shape[1]
        if inside is not None:
            basins = ndimage.label(inside[window[0]][:, columns])[0]
            is_seen &= basins == basins[row - top, column - left]
        y, x = np.nonzero(is_seen)
        places, rows = np.column_stack([y + top - row, x + left - column]), (y + top) * shape[1] + columns[x]
        seed = int(np.abs(places).sum(axis=1).argmin())
        clump = _clump(
            observations, rows, places, partial(_nearest_cells, places), seed, limit, RASTER_CLUMPS
        )
        if (own := int(rows[seed])) in clump:
            excess = abs(values[row, column] - clump[own])
            found |= {} if _may_be_joined(values, row, column, excess) else clump
    return Suspects.of(found)


def point_suspects(slices: Sequence[Observations], places: Floats) -> list[Suspects]:
    """``places`` has the coordinates of each row."""
    from scipy.spatial import KDTree

    def among(rows: Integers) -> Nearest:
        tree = KDTree(places[rows])

        def nearest(own: Integers, count: int) -> Integers:
            table = tree.query(tree.data[own], min(count + 1, rows.size))[1]
            # Among rows at one place, a row need not come first in its own list.
            order = (table == own[:, None]).argsort(axis=1, kind="stable")
            return np.take_along_axis(table, order[:, :-1], 1)

        return nearest

    return _row_suspects(slices, places, among)


def graph_suspects(slices: Sequence[Observations], adjacency: sparse.csr_array) -> list[Suspects]:
    def among(rows: Integers) -> Nearest:
        # Each row hangs on its node as a leaf.
        leaves = sparse.eye_array(adjacency.shape[0], format="csr")[slices[0].row_nodes[rows]]
        joined = sparse.block_array([[None, leaves], [leaves.T, adjacency]], format="csr").sorted_indices()
        edges = joined.indptr.astype(np.int64), joined.indices.astype(np.int64)

        def nearest(own: Integers, count: int) -> Integers:
            table = np.full((own.size, count), -1)
            nearest_on_graph(*edges, rows.size, own, VISITS * count, table)
            return table

        return nearest

    return _row_suspects(slices, np.zeros((slices[0].values.size, 0)), among)


def _row_suspects(
    slices: Sequence[Observations], places: Floats, among: Callable[[Integers], Nearest]
) -> list[Suspects]:
    """The wide area is the whole table: a value must stand out in its slice, and among all slices."""
    seen, departures = [np.flatnonzero(~np.isnan(one.values)) for one in slices], []
    for one, rows in zip(slices, seen, strict=True):
        values, sizes = one.values[rows], np.zeros(0)
        if rows.size > MIN_COUNT:
            around = np.sort(np.append(values, np.nan)[among(rows)(np.arange(rows.size), 4)], axis=1)
            sizes = np.abs(values - around[:, 1:3].mean(axis=1))
            sizes = np.where(sizes > ROUNDING * np.abs(values), sizes, 0)
        departures.append(sizes)
    overall, each = _tail_limit(np.concatenate(departures)), []
    for one, rows, sizes in zip(slices, seen, departures, strict=True):
        limit = max(overall, _tail_limit(sizes))
        found: dict[int, float] = {}
        if seeds := np.flatnonzero(sizes > limit).tolist():
            own, nearest = places[rows], among(rows)
            for seed in seeds:
                found |= _clump(one, rows, own, nearest, seed, limit, ROW_CLUMPS)
        each.append(Suspects.of(found))
    return each


def _may_be_joined(values: Floats, row: int, column: int, excess: float) -> bool:
    """Whether gaps lead from a cell to another patch of like values, as where a cloud cuts a cliff."""
    top, left, corners = max(row - JOIN_REACH, 0), max(column - JOIN_REACH, 0), np.ones((3, 3))
    window, at = (
        values[top : row + JOIN_REACH + 1, left : column + JOIN_REACH + 1],
        (row - top, column - left),
    )
    is_like = np.abs(window - window[at]) < LIKE_SHARE * excess
    patches, joined = (ndimage.label(mask, corners)[0] for mask in (is_like, is_like | np.isnan(window)))
    others = patches[is_like & (joined == joined[at]) & (patches != patches[at])]
    return np.bincount(others).max(initial=0) >= JOIN_CELLS


def _nearest_cells(places: Integers, own: Integers, count: int) -> Integers:
    """For one cell. All that are as near as the last count too, so that no direction is preferred."""
    distances = np.square(places - places[own]).sum(axis=1)
    count = min(count, distances.size - 1)
    near = np.flatnonzero(distances <= np.partition(distances, count)[count])
    return near[near != own][None]


def _tail_limit(sizes: NDArray[np.floating], most_energy: float = ROW_ENERGY) -> float:
    """The largest departure that the others make plausible."""
    ranked = np.sort(sizes[sizes > 0])[::-1]
    limit = np.inf
    for share, least_rank, decades, least in TAILS:
        if 3 * (rank := int(max(least_rank, share * ranked.size))) <= ranked.size:
            tail, body = float(ranked[rank]), float(ranked[min(10 * rank, ranked.size // 2)])
            energy = float(np.square(np.minimum(ranked, tail) / tail).sum())
            factor = min((tail / body) ** decades, np.sqrt(most_energy * energy))
            limit = min(limit, tail * max(factor, least))
    return limit


def _clump(
    observations: Observations,
    rows: Integers,
    places: NDArray,
    nearest: Nearest,
    seed: int,
    limit: float,
    clumps: Clumps,
) -> dict[int, float]:
    """The expected value in each row of the seed's clump. Empty if the seed is part of something real."""
    around = nearest(np.array([seed]), clumps.n_around + 3 * observations.row_covariates.shape[1])[0]
    around = np.append(seed, around[around >= 0])
    if around.size <= MIN_COUNT:
        return {}
    own = rows[around]
    values, noise = observations.values[own], np.nan_to_num(observations.row_noise[own])
    expected, leverage = _surface(values, np.hstack([places[around], observations.row_covariates[own]]))
    residuals = np.abs(values - expected)
    usual = np.quantile(residuals, CLEAN_SHARE) + ROUNDING * limit
    scores = residuals / np.sqrt(usual**2 * (1 + leverage) + noise**2)
    ranked = np.sort(scores)[::-1][: int((1 - CLEAN_SHARE) * around.size) + 1]
    is_gap = (ranked[:-1] > GAP * np.maximum(ranked[1:], NOISE_STDS)) & (ranked[:-1] <= scores[0])
    if not is_gap.any():
        return {}
    is_odd = dict(zip(around.tolist(), scores >= ranked[:-1][is_gap].min(), strict=True))
    members = [seed]
    for member in members:
        touching = [one for one in nearest(np.array([member]), clumps.n_touching)[0].tolist() if one >= 0]
        members += [one for one in touching if is_odd.get(one, member != seed) and one not in members]
        if len(members) > clumps.largest or not is_odd.keys() >= {*members}:
            return {}
    is_member = np.isin(around, members) & (residuals > limit)
    return dict(zip(own[is_member].tolist(), expected[is_member].tolist(), strict=True))


def _surface(values: Floats, columns: Floats) -> tuple[Floats, Floats]:
    """Least trimmed squares on a constant and the columns, without the first row, and each row's leverage.

    A row that lies far from the others, or has an unusual covariate, gets a high leverage.
    """
    columns = columns[:, np.ptp(columns, axis=0) > 0]
    design = np.column_stack([np.ones(values.size), (columns - columns.mean(axis=0)) / columns.std(axis=0)])
    middle = np.median(values)
    expected, ridge = np.full(values.size, middle), 1e-10 * np.eye(design.shape[1])
    for _ in range(3):
        residuals = np.abs(values - expected)
        # Ties must stay together, whichever way they were rounded.
        is_kept = residuals <= (1 + ROUNDING) * np.quantile(residuals[1:], CLEAN_SHARE, method="higher")
        is_kept[0] = False
        solved = np.linalg.solve(design[is_kept].T @ design[is_kept] + ridge, design.T)
        expected = middle + (values[is_kept] - middle) @ design[is_kept] @ solved
    return expected, (design.T * solved).sum(axis=0)
