"""How rough the data are from place to place, at the scale of each level.

Roughness is the local mean square of second differences, less what covariates and known noise explain. Where
data are few it falls back on wider averages, and then on the next coarser level's roughness, so it is defined
in every gap.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from geogmrf.geometry.grid import Grid
from geogmrf.kernels.roughness import bilinear, squared_second_differences, weighted_second_differences
from geogmrf.model import defaults, unexplained
from geogmrf.model.observations import Observations, Pooling
from geogmrf.model.parameters import Level

Floats = NDArray[np.float64]
Corner = tuple[int, int]

# Noise is told from roughness in squares of so many blocks. Coefficients take about so many cells a level.
NOISE_BLOCKS, MAX_REGRESSED = 5, 2**16
ROUNDING = 1e-6


class Means(NamedTuple):
    """Over one level's cells."""

    columns: Floats
    """Of shape (1 + covariates, rows, columns). The value comes first, and is NaN where there is none."""
    noise: Floats | None
    """The known variance of each mean value."""


class Differences(NamedTuple):
    """For each level, the sums of squared second differences in blocks of 2x2 cells, and their counts."""

    sums: Sequence[Floats]
    """Each of shape (2, rows, columns)."""
    wraps: bool
    corners: Sequence[Corner]
    """The (row, column) at which each level's blocks begin. A tile has only those around it."""


def second_differences(
    grid: Grid, observations: Observations, scale: float, spacings: Sequence[int]
) -> Differences:
    """Of the means over each level's cells, less what covariates and known noise explain, over ``scale``."""
    levels = _level_means(grid, observations, scale, spacings)
    if observations.row_covariates.shape[1]:
        levels = less_covariates(list(levels))
    return Differences([block_sums(*own) for own in levels], grid.wraps, [(0, 0)] * len(spacings))


def _level_means(
    grid: Grid, observations: Observations, scale: float, spacings: Sequence[int]
) -> Iterable[Means]:
    seen, columns = ~np.isnan(observations.values), observations.values[None] / scale
    if (covariates := observations.row_covariates).shape[1]:
        columns = np.vstack([columns, covariates.T])
    weights: NDArray = seen.astype(np.float32)
    noise: NDArray | None = unexplained.known_variances(observations, scale)
    if noise is not None:
        weights = seen * unexplained.pooling_weights(noise)
        noise = weights**2 * noise
    if observations.nodes is not None:
        nodes = observations.nodes[seen]
        weights, means = Pooling.of(nodes, grid.n_cells, weights[seen].astype(np.float64))
        columns = np.where(weights > 0, (means @ columns[:, seen].T).T, np.nan)
        noise = None if noise is None else np.bincount(nodes, noise[seen], grid.n_cells)
    weights, columns = weights.reshape(grid.shape), columns.reshape(-1, *grid.shape)
    noise = None if noise is None else noise.reshape(grid.shape)
    totals, spacing = np.where(weights > 0, columns * weights, 0), 1
    if grid.domain is not None:
        totals[0, ~grid.domain] = columns[0, ~grid.domain] = (
            np.nan
        )  # A step across a barrier is no roughness.
    for wanted in spacings:
        while spacing < wanted:
            weights, totals, spacing = _halved(weights), _halved(totals), 2 * spacing
            noise = None if noise is None else _halved(noise)
        if spacing > 1:
            columns = totals / np.where(weights > 0, weights, np.nan)
        yield Means(columns, None if noise is None else noise / np.where(weights > 0, weights, np.nan) ** 2)


def less_covariates(levels: Sequence[Means], slopes: Floats | None = None) -> list[Means]:
    """By default with the coefficients that the levels' own second differences give."""
    if slopes is None:
        slopes = unexplained.slopes(map(_sample, levels), len(levels[0].columns) - 1)
    return [Means(own[:1] - np.tensordot(slopes, own[1:], 1), noise) for own, noise in levels]


def _sample(level: Means) -> tuple[Floats, Floats, float]:
    """A table of the second differences along some rows and columns, as ``unexplained.slopes`` takes it."""
    step = 1 + int(np.count_nonzero(~np.isnan(level.columns[0]))) // MAX_REGRESSED
    tables, noises = [], []
    for axes in (0, 1, 2), (0, 2, 1):
        lines = level.columns.transpose(axes)[:, ::step]
        differences = np.diff(lines, 2) if lines.shape[2] > 2 else lines[..., :0]
        # A covariate that is a plane has only rounding to show.
        differences[1:] *= np.abs(differences[1:]) > ROUNDING * np.abs(lines[1:, :, 1:-1])
        tables.append(differences[:, is_known := ~np.isnan(differences[0])].T)
        own = (
            np.zeros(lines.shape[1:]) if level.noise is None else level.noise[None].transpose(axes)[0, ::step]
        )
        noises.append((own[:, :-2] + 4 * own[:, 1:-1] + own[:, 2:])[is_known])
    return np.vstack(tables), np.concatenate(noises), step


def block_sums(columns: Floats, noise: Floats | None, unit: float | None = None) -> Floats:
    """One of ``Differences.sums``, from ``Means`` without covariates. ``unit`` is the level's, if known."""
    if noise is None:
        return squared_second_differences(np.ascontiguousarray(columns[0]))
    sums_for = partial(weighted_second_differences, *map(np.ascontiguousarray, (columns[0], noise)))
    unit = unit or unexplained.mean_roughness(lambda unit: sums_for(unit).sum(axis=(1, 2)))
    sums = nearby = sums_for(unit)
    for axis in 1, 2:
        nearby = ndimage.correlate1d(nearby, np.ones(NOISE_BLOCKS), axis, mode="constant")
    return unexplained.without_noise(sums, nearby, unit)


class LocalStd:
    """The factor on the std of each level's innovations, at any place of the raster."""

    def __init__(self, differences: Differences, levels: Sequence[Level]) -> None:
        self._maps: dict[int, tuple[Floats, int, Corner]] = {}
        wider, side, corner = np.ones((1, 1)), 1, (0, 0)
        for number, level in reversed(list(enumerate(levels))):
            if not level.roughness_exponent:
                continue
            pyramid = [_blurred(differences.sums[number], differences.wraps)]
            while len(pyramid) < defaults.ROUGHNESS_WIDTHS:
                pyramid.append(_blurred(_halved(pyramid[-1]), differences.wraps))
            for halvings, (squares, counts) in reversed(list(enumerate(pyramid, 1))):
                own_side = level.spacing << halvings
                rows, columns = (own_side * (np.arange(size) + 0.5) - 0.5 for size in counts.shape)
                own = differences.corners[number]
                expected = _sampled(wider, side, corner, own[0] + rows[:, None], own[1] + columns)
                local = (squares / level.roughness_unit + defaults.ROUGHNESS_FLOOR_COUNT * expected) / (
                    counts + defaults.ROUGHNESS_FLOOR_COUNT
                )
                # A geometric mean, or a little of a mountain's roughness would swamp the plain's.
                trust = (counts + defaults.ROUGHNESS_FLOOR_COUNT) / (counts + defaults.ROUGHNESS_PRIOR_COUNT)
                wider, side, corner = local**trust * expected ** (1 - trust), own_side, own
            self._maps[number] = (
                np.clip(wider, *defaults.ROUGHNESS_LIMITS) ** (level.roughness_exponent / 2),
                side,
                corner,
            )

    def __call__(self, number: int, rows: NDArray, columns: NDArray) -> Floats:
        return _sampled(*self._maps[number], rows, columns) if number in self._maps else np.ones(rows.shape)


def fit_roughness(slices: Sequence[Differences], spacings: Sequence[int]) -> list[Level]:
    """Levels with no layers yet. Their exponent grows with how well roughness predicts that further off.

    They share it, or a rough area would hand the coarse levels' share of its variance to the fine ones.
    """
    units, moments, widest = [], np.array([0.0, 1.0]), 0
    for number, spacing in enumerate(spacings):
        total, count = np.sum([each.sums[number].sum(axis=(1, 2)) for each in slices], axis=0)
        units.append(float(total / count) if total > 0 else 1.0)
        if count >= defaults.ROUGHNESS_MIN_COUNT and total > 0:
            pairs = np.concatenate([_own_and_distant(each.sums[number]) for each in slices], axis=1)
            logs = np.log(np.clip(pairs / units[-1], *defaults.ROUGHNESS_LIMITS))
            moments += logs @ (logs[1] - logs[1].sum() / max(logs[1].size, 1))
            widest = spacing
    slope = float(np.clip(moments[0] / moments[1], 0, 1))
    widest *= slope >= defaults.ROUGHNESS_MIN_SLOPE
    # Most gap cells are nearer to data than those blocks are to each other.
    exponent = slope**0.5
    return [
        Level((), spacing, exponent, unit) if spacing <= widest else Level((), spacing)
        for spacing, unit in zip(spacings, units, strict=True)
    ]


def _own_and_distant(sums: Floats) -> Floats:
    """The roughness of blocks, and of the ring around each that shares no data with it."""
    blocks = _halved(sums)
    ring = np.pad(np.zeros((1, 3, 3)), ((0, 0), (1, 1), (1, 1)), constant_values=1)
    both = np.stack([blocks, ndimage.correlate(blocks, ring, mode="constant")])
    both = both[:, :, (both[:, 1] >= 1).all(axis=0)]
    return both[:, 0] / both[:, 1]


def _halved(cells: NDArray) -> NDArray:
    """Sums over 2x2 blocks of the last two axes."""
    odd = [(0, 0)] * (cells.ndim - 2) + [(0, size % 2) for size in cells.shape[-2:]]
    cells = np.pad(cells, odd) if any(after for _, after in odd) else cells
    rows = cells[..., ::2, :] + cells[..., 1::2, :]
    return rows[..., ::2] + rows[..., 1::2]


def _blurred(blocks: Floats, wraps: bool) -> Floats:
    blocks = ndimage.correlate1d(blocks, [0.25, 0.5, 0.25], -2, mode="constant")
    return ndimage.correlate1d(blocks, [0.25, 0.5, 0.25], -1, mode="wrap" if wraps else "constant")


def _sampled(blocks: Floats, side: int, corner: Corner, rows: NDArray, columns: NDArray) -> Floats:
    shape = np.broadcast_shapes(rows.shape, columns.shape)
    places = ((own + np.zeros(shape)).ravel() for own in (rows, columns))
    origin = corner[0] + (side - 1) / 2, corner[1] + (side - 1) / 2
    return bilinear(blocks, *places, origin, float(side)).reshape(shape)
