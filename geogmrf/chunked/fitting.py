"""Fit a model to a chunked raster, from a bounded number of its tiles."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import dask
import dask.array as da
import numpy as np

from geogmrf.chunked.blocks import COUNT, VALUE, Cells, Channels, coarsened, means, with_gaps
from geogmrf.chunked.checks import check_samples, checked_sample
from geogmrf.chunked.source import ChunkedRaster, retiled
from geogmrf.fitting.dispatch import MAX_ROWS, MIN_SLICES, spread_of_slices
from geogmrf.fitting.raster_fit import level_spacings
from geogmrf.geometry.grid import Grid
from geogmrf.interface.dgmrf import DGMRF
from geogmrf.interface.options import Options
from geogmrf.interface.screening import Record, warn_of
from geogmrf.io.cleaning import refuse_empty
from geogmrf.io.rasters.cells import cell_position
from geogmrf.model.observations import Observations
from geogmrf.model.parameters import Level
from geogmrf.progress import track

# Tiles are read this many at a time, until half as many hold observations. The fine levels take a few.
N_READ, N_DETAILED = 64, 12
# The levels after these are fitted to the means of blocks as large as the last one's cells.
N_FINE_LEVELS, BLOCK = 4, 64
MIN_BLOCKS = 100
# Steps of the plastic number spread tiles evenly over two dimensions, and slices go by the golden ratio.
STEPS = (0.6180339887, 0.7548776662, 0.5698402910)


class _Tile(NamedTuple):
    number: int
    """Of its slice."""
    row: int
    column: int
    chunk: np.ndarray
    n_observed: int


def fitted_models(source: ChunkedRaster, options: Options) -> list[DGMRF]:
    """The model of each slice, given or fitted."""
    numbers = range(source.n_slices)
    if options.model is not None:
        return options.given_models(len(numbers))
    groups = [range(n, n + 1) for n in numbers] if options.per_slice else [numbers]
    each = track(groups, "Fitting slices") if options.per_slice else groups
    suspects: list[Record] = []
    models = [_fit(source, group, options, suspects) for group in each]
    is_sample = source.values.size > MAX_ROWS
    warn_of(suspects, source.stack, partial(cell_position, source.geometry), is_sample)
    fitted = [model for model in models if model is not None]
    if not fitted:
        refuse_empty(np.array([np.nan]), source.label)
    return [model or fitted[0] for model, group in zip(models, groups, strict=True) for _ in group]


def _fit(source: ChunkedRaster, numbers: range, options: Options, suspects: list[Record]) -> DGMRF | None:
    """None if the slices have no observation. It adds to ``suspects`` those that it meets."""
    grid, chunks = source.grid, source.chunks()
    chosen = [numbers[i] for i in spread_of_slices(len(numbers), grid.n_cells)]
    if grid.n_cells * min(len(numbers), MIN_SLICES) <= MAX_ROWS:
        places: list[tuple[int, ...]] = [(number, 0, 0) for number in dict.fromkeys([*chosen, *numbers])]
        slices = [
            source.channels.cells(tile.chunk)
            for tile in _read(source, retiled(chunks, (1, -1, -1, -1)), places, len(chosen), suspects)
        ]
        return options.fit(*on_grid(source.channels, grid, slices)) if slices else None
    if options.method != "likelihood":
        raise ValueError(
            f"A chunked raster of over {MAX_ROWS:,} cells needs method='likelihood'. Or fit on a part of it."
        )
    if source.has_only_holes:
        # Finding the holes takes every tile, and leaves out no observation.
        chunks = source.chunks(da.ones_like(source.values))
    others = [number for number in numbers if number not in chosen]
    places = [place for group in (chosen, others) if group for place in _spread(group, chunks.numblocks[2:])]
    tiles = _read(source, chunks, places, N_READ, suspects)
    return _fit_tiles(source, tiles, options) if tiles else None


def sampled_chunks(source: ChunkedRaster) -> list[np.ndarray]:
    """A few that hold observations, from all over the raster and its slices."""
    chunks = source.chunks(da.ones_like(source.values) if source.has_only_holes else None)
    places, lazy = (
        _spread(range(source.n_slices), chunks.numblocks[2:]),
        chunks.to_delayed(optimize_graph=False),
    )
    found: list[np.ndarray] = []
    for start in range(0, len(places), N_DETAILED):
        read = dask.compute(*(lazy[n, 0, y, x] for n, y, x in places[start : start + N_DETAILED]))
        found += [chunk[0] for chunk in read if not np.isnan(source.channels.cells(chunk[0]).values).all()]
        if len(found) >= N_DETAILED:
            break
    if not found:
        refuse_empty(np.array([np.nan]), source.label)
    return found


def _spread(numbers: Sequence[int], shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Every (slice, row, column), in an order of which each beginning is an even sample."""
    sizes = len(numbers), *shape
    steps = (np.arange(2 * N_READ)[:, None] * np.array(STEPS) + 0.5) % 1 * sizes
    first = np.ravel_multi_index(tuple(steps.astype(int).T), sizes).tolist()
    rest = np.random.default_rng(0).permutation(np.prod(sizes)).tolist()
    slices, rows, columns = np.unravel_index(list(dict.fromkeys(first + rest)), sizes)
    return list(zip(np.array(numbers)[slices].tolist(), rows.tolist(), columns.tolist(), strict=True))


def _read(
    source: ChunkedRaster,
    chunks: da.Array,
    places: Sequence[tuple[int, ...]],
    batch: int,
    suspects: list[Record],
) -> list[_Tile]:
    """The first chunks that hold observations, checked and screened."""
    tiles: list[_Tile] = []
    samples, lazy = [], chunks.to_delayed(optimize_graph=False)
    for start in track(iter(range(0, len(places), batch)), "Reading"):
        own = places[start : start + batch]
        for (number, row, column), chunk in zip(
            own, dask.compute(*(lazy[n, 0, y, x] for n, y, x in own)), strict=True
        ):
            sample = checked_sample(source.channels, source.channels.cells(chunk[0]))
            if sample.n_observed:
                samples.append(sample)
                top, left, width = row * source.side, column * source.side, source.grid.shape[1]
                found = source.channels.suspects(chunk[0])
                suspects += [(number, (top + y) * width + left + x, value, fit) for y, x, value, fit in found]
                tiles.append(_Tile(number, top, left, with_gaps(chunk[0], found), sample.n_observed))
        if 2 * len(tiles) >= batch:
            break
    if samples:
        check_samples(source.channels, source.label, source.storage, samples)
    return tiles


def on_grid(channels: Channels, grid: Grid, slices: Sequence[Cells]) -> tuple[Grid, list[Observations]]:
    """The grid with the slices' domain, and their observations on the model's scale."""
    inside = slices[0].basins > 0
    grid = replace(grid, domain=None if inside.all() else inside)
    return grid, [channels.scaled(cells.observations()) for cells in slices]


def _fit_tiles(source: ChunkedRaster, tiles: Sequence[_Tile], options: Options) -> DGMRF:
    """The fine levels from a few tiles, and the coarse ones from the block means of all."""
    n_levels = len(level_spacings(source.grid, options.levels))
    coarse = _fit_blocks(
        source, tiles, replace(options, layers=1, levels=max(n_levels - N_FINE_LEVELS + 1, 2))
    )
    # One level more takes up what the coarse ones will explain.
    trend = options.trend or (coarse.trend if coarse else "constant")
    fine = _fit_mosaic(source, tiles, replace(options, levels=min(n_levels, N_FINE_LEVELS + 1), trend=trend))
    if coarse is None or n_levels <= N_FINE_LEVELS:
        return fine
    return with_wider_levels(fine, coarse, BLOCK)


def with_wider_levels(fine: DGMRF, coarse: DGMRF, block: int) -> DGMRF:
    """``coarse`` was fitted to the means of blocks, and gives the levels whose cells are wider than those."""
    ratio, exponent = fine.scale / coarse.scale, fine.levels[0].roughness_exponent
    further = [
        Level(
            tuple(replace(one, alpha=one.alpha * ratio, beta=one.beta * ratio) for one in level.layers),
            level.spacing * block,
            exponent if level.roughness_exponent else 0.0,
            level.roughness_unit / ratio**2,
        )
        for level in coarse.levels[1:]
    ]
    return replace(fine, levels=(*(level for level in fine.levels if level.spacing <= block), *further))


def _fit_blocks(source: ChunkedRaster, tiles: Sequence[_Tile], options: Options) -> DGMRF | None:
    """None where too few blocks hold an observation."""
    width = block_grid(source.grid, BLOCK).shape[1]
    by_slice: dict[int, list[np.ndarray]] = {}
    for tile in tiles:
        blocks = coarsened(source.channels.blocks(tile.chunk, (0, 0), 0.0), BLOCK)
        rows, columns = np.nonzero(blocks[COUNT])
        nodes = (rows + tile.row // BLOCK) * width + columns + tile.column // BLOCK
        own = [means(blocks, channel)[rows, columns] for channel in range(VALUE, len(blocks))]
        by_slice.setdefault(tile.number, []).append(np.column_stack([nodes, *own]))
    tables = [np.concatenate(parts) for parts in by_slice.values()]
    if max(map(len, tables)) < MIN_BLOCKS:
        return None
    slices = [
        Observations(t[:, 1], t[:, 0].astype(np.int64), t[:, 2:] if t.shape[1] > 2 else None) for t in tables
    ]
    return options.fit(block_grid(source.grid, BLOCK), slices)


def block_grid(grid: Grid, block: int) -> Grid:
    """It counts lengths in blocks."""
    (dy, dx), (height, width) = grid.cell_size, (-(-size // block) for size in grid.shape)
    dx *= 1.0 if grid.row_width is None else float(np.median(grid.row_width))
    return Grid((height, width), (dy, dx), wraps=grid.wraps)


def _fit_mosaic(source: ChunkedRaster, tiles: Sequence[_Tile], options: Options) -> DGMRF:
    usual = np.median([tile.n_observed for tile in tiles])
    chosen = sorted(tiles, key=lambda tile: tile.n_observed < usual / 4)[:N_DETAILED]
    grid, cells = mosaic(source, [tile.chunk for tile in chosen], [tile.row for tile in chosen], 1)
    return options.fit(*on_grid(source.channels, grid, [cells]))


def mosaic(
    source: ChunkedRaster, chunks: Sequence[np.ndarray], first_rows: Sequence[int], gap: int
) -> tuple[Grid, Cells]:
    """Parts of a slice one above another, with barriers of ``gap`` rows between them."""
    width = max(chunk.shape[2] for chunk in chunks)
    parts, widths = [], []
    for chunk, row in zip(chunks, first_rows, strict=True):
        inside = chunk[-1:] if source.channels.has_basins else np.ones_like(chunk[:1])
        part = np.concatenate([chunk, inside])
        parts.append(np.pad(part, ((0, 0), (0, gap), (0, width - part.shape[2]))))
        if source.grid.row_width is not None:
            widths.append(source.grid.row_width.take(row + np.arange(len(inside[0]) + gap), mode="clip"))
    cells = replace(source.channels, has_basins=True).cells(np.concatenate(parts, axis=1))
    grid = replace(
        source.grid,
        shape=cells.values.shape,
        wraps=False,
        row_width=np.concatenate(widths) if widths else None,
    )
    return grid, cells
