"""Read a large stack once, for what all of its boxes share: the model, and how the slices go together."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import isqrt
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geogmrf.chunked.blocks import COUNT, VALUE, Channels, coarsened
from geogmrf.chunked.checks import Sample, check_samples, sample_of
from geogmrf.chunked.fitting import block_grid, mosaic, on_grid, with_wider_levels
from geogmrf.chunked.regions import region_tables
from geogmrf.chunked.rereading import reread
from geogmrf.chunked.source import ChunkedRaster, retiled
from geogmrf.chunked.windows import RATIO
from geogmrf.geometry.grid import Grid
from geogmrf.interface.dgmrf import DGMRF
from geogmrf.interface.gaussian import scaled_to_own, stack_spacings
from geogmrf.interface.options import Options
from geogmrf.interface.stack_model import stack_model
from geogmrf.io.cleaning import Storage, refuse_empty
from geogmrf.kernels.threads import serial_blas
from geogmrf.model.observations import Observations
from geogmrf.stacks.coefficients import Regression, roughly_regressed
from geogmrf.stacks.coupling import Stack
from geogmrf.stacks.defaults import MIN_BLOCK_SHARE
from geogmrf.stacks.lags import Axis

Floats = NDArray[np.float64]

# The client holds about so many cells, and at most as many block means, over all slices.
MAX_SAMPLE = 2**24
# The side of a block at the least, and that of a patch in blocks at the most.
LEAST_BLOCK, PATCH_BLOCKS, MAX_PATCHES = 16, 8, 12
# The block means tell of the wide levels if there are so many along the raster.
MIN_BLOCKS = 16
# A slice shows its own effect of the covariates with so many observations.
MIN_REGRESSED = 100


class Survey(NamedTuple):
    model: DGMRF
    axes: Sequence[Axis]
    order: NDArray[np.integer]
    counts: NDArray[np.integer]
    means: Floats
    scales: Floats
    roots: Sequence[sparse.csr_array]
    """As those of ``Stack``. None are needed where the slices are unrelated, unless one lacks data."""


def surveyed(source: ChunkedRaster, options: Options) -> Survey:
    if source.values.size > MAX_SAMPLE:
        return _from_sample(source, options)
    chunks = retiled(source.chunks(), (1, -1, -1, -1)).compute()
    check = partial(check_samples, source.channels, source.label, source.storage)
    counts = np.ravel([check([sample_of(source.channels, chunk[None])]) for chunk in chunks])
    refuse_empty(np.where(counts, 0, np.nan), source.label)
    grid, slices = on_grid(
        source.channels,
        source.grid,
        [source.channels.cells(source.channels.screened(chunk)) for chunk in chunks],
    )
    with serial_blas():
        stack = Stack(grid, _regressed(slices)[1], source.axes, stack_spacings(grid, options))
        model, roots = options.model or stack_model(stack, options), []
        if stack.is_related if source.n_own < source.n_slices else stack.is_joint:
            stack = _less_effects(stack, _own_effects(stack), stack_spacings(grid, options))
            model = scaled_to_own(model, stack.scales, source.n_own)
            roots = stack.roots(model.scale)
        return Survey(model, stack.axes, stack.order, counts, stack.means, stack.scales, roots)


def _from_sample(source: ChunkedRaster, options: Options) -> Survey:
    """The fine levels from patches at the same places in all slices, and the wide ones from block means."""
    block, spacings = LEAST_BLOCK, stack_spacings(source.grid, options)
    while source.values.size > MAX_SAMPLE * block**2 and RATIO * block <= source.side:
        block *= RATIO
    counts, sums = _block_sums(source, block)
    axes, n_fine = source.axes, sum(spacing <= block for spacing in spacings)
    # One level more takes up what the wide ones will explain.
    fine_options = replace(options, levels=None if options.model else min(len(spacings), n_fine + 1))
    grid, patches = _patches(source, sums[:, 0].sum(axis=0), block)
    with serial_blas():
        shared, rests = _regressed(patches)
        blocks = [_less(one, shared) for one in _block_means(sums)]
        fine = Stack(grid, rests, axes, spacings[: n_fine + 1])
        wide_spacings = [spacing // block for spacing in spacings if spacing >= block] or [1]
        wide = Stack(block_grid(source.grid, block), blocks, axes, wide_spacings)
        is_wide = spacings[-1] >= block and max(source.grid.shape) >= MIN_BLOCKS * block
        model = options.model or stack_model(fine, fine_options)
        if options.model is None and is_wide and len(wide_spacings) > 1:
            settings = replace(options, layers=1, levels=len(wide_spacings))
            model = with_wider_levels(model, stack_model(wide, settings), block)
        roots: list[sparse.csr_array] = []
        is_related, is_helped = (
            fine.is_related or (is_wide and wide.is_related),
            source.n_own < source.n_slices,
        )
        if is_related or (not is_helped and (not counts.all() or _lacks_a_basin(source))):
            effects = _own_effects(fine)
            fine = _less_effects(fine, effects, spacings[: n_fine + 1])
            wide = _less_effects(wide, effects, wide_spacings)
            model = scaled_to_own(model, fine.scales, source.n_own)
            *wider, trend = wide.roots(model.scale)
            # Barriers between patches are too narrow to keep wider contrasts apart.
            roots = fine.roots(model.scale)[: sum(spacing < block for spacing in spacings)]
            roots += wider if is_wide else roots[-1:] * len(model.levels)
            roots = [*roots[: len(model.levels)], trend]
        return Survey(
            model, axes, fine.order, counts, np.nan_to_num(wide.means, nan=model.offset), fine.scales, roots
        )


def _lacks_a_basin(source: ChunkedRaster) -> bool:
    """Whether some slice has no observation in a basin that another sees."""
    if source.domain is None:
        return False
    is_seen = ~da.isnan(reread(source.values, "basins" + source.values.name, [], []))
    tables = region_tables(source.domain, is_seen, source.grid.wraps).compute()
    return len({(np.concatenate([*own.flat]) > 0).tobytes() for own in tables}) > 1


def _regressed(slices: Sequence[Observations]) -> tuple[Regression, Sequence[Observations]]:
    """What the covariates explain would hide how the slices go together."""
    return roughly_regressed(slices, np.ones(slices[0].row_covariates.shape[1], bool))


def _own_effects(stack: Stack) -> list[Regression | None]:
    """Of the covariates in each slice that shows them well. Boxes estimate them again."""
    if stack.slices[0].covariates is None:
        return []
    centre = _regressed(stack.slices)[0].centre
    return [
        _regressed([one])[0]._replace(centre=centre) if count >= MIN_REGRESSED else None
        for one, count in zip(stack.slices, stack.counts, strict=True)
    ]


def _less(one: Observations, effect: Regression | None) -> Observations:
    if effect is None or not effect.coefficients.size:
        return one
    return replace(one, values=one.values - effect.of(one.row_covariates))


def _less_effects(stack: Stack, effects: Sequence[Regression | None], spacings: Sequence[int]) -> Stack:
    return (
        Stack(stack.space, [*map(_less, stack.slices, effects)], stack.axes, spacings) if effects else stack
    )


def _block_sums(source: ChunkedRaster, block: int) -> tuple[NDArray[np.integer], Floats]:
    """Each slice's count, and in its blocks the count and the sums of the values and of each covariate."""
    summed = dask.delayed(partial(_summed, source.channels, block), name="geogmrf-survey")
    whole = dask.delayed(partial(_slice_sums, source.channels, source.label, source.storage))
    tiles = source.chunks().to_delayed()[:, 0]
    found = dask.compute(*(whole([[*map(summed, row)] for row in own]) for own in tiles))
    counts = np.array([count for count, _ in found])
    refuse_empty(np.where(counts, 0, np.nan), source.label)
    return counts, np.stack([sums for _, sums in found])


def _summed(channels: Channels, block: int, chunk: NDArray[Any]) -> tuple[Sample, Floats]:
    sample, blocks = (
        sample_of(channels, chunk),
        coarsened(channels.blocks(channels.screened(chunk[0]), (0, 0), 0.0), block),
    )
    return sample, blocks[[COUNT, *range(VALUE, len(blocks))]]


def _slice_sums(channels: Channels, label: str, storage: Storage, tiles: Any) -> tuple[int, Floats]:
    counts = check_samples(channels, label, storage, [sample for row in tiles for sample, _ in row])
    return sum(counts), np.block([[sums for _, sums in row] for row in tiles])


def _block_means(sums: Floats) -> list[Observations]:
    """Of the blocks that hold a good share of the cells that they ever do."""
    slices, most = [], sums[:, 0].max(axis=0)
    for counts, *totals in sums:
        is_seen = counts > MIN_BLOCK_SHARE * most
        means = np.array(totals) / np.where(is_seen if is_seen.any() else counts > 0, counts, np.nan)
        values, *covariates = means.reshape(len(means), -1)
        slices.append(Observations(values, None, np.nan_to_num(covariates).T if covariates else None))
    return slices


def _patches(source: ChunkedRaster, counts: Floats, block: int) -> tuple[Grid, list[Observations]]:
    """A mosaic of each slice, from an even spread of the places that are well observed."""
    n_cells = MAX_SAMPLE // source.n_slices
    width = int(np.clip(isqrt(n_cells) // block, 1, min(PATCH_BLOCKS, *counts.shape)))
    rows, columns = (size // width for size in counts.shape)
    totals = counts[: rows * width, : columns * width].reshape(rows, width, columns, width).sum(axis=(1, 3))
    good = np.argwhere(totals >= np.median(totals[totals > 0]) / 2) if totals.any() else np.zeros((1, 2), int)
    side = width * block
    n_patches = int(np.clip(n_cells // side**2, 1, min(MAX_PATCHES, len(good))))
    corners = side * good[((np.arange(n_patches) + 0.5) * len(good) / n_patches).astype(int)]
    # Finding the holes takes every tile, and leaves out no observation.
    chunks = source.chunks(da.ones_like(source.values) if source.has_only_holes else None)
    cut = [chunks[:, :, y : y + side, x : x + side].map_blocks(np.copy) for y, x in corners]
    mosaics = [
        mosaic(source, [*map(source.channels.screened, own)], corners[:, 0], block // 2)
        for own in zip(*dask.compute(*cut), strict=True)
    ]
    return on_grid(source.channels, mosaics[0][0], [cells for _, cells in mosaics])
