"""The block sums of a whole raster at each scale, and the part of them and of the cells that a tile reads."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from geogmrf.chunked.blocks import VALUE, Channels, Floats, coarsened
from geogmrf.chunked.pieces import chunk_numbers, joined
from geogmrf.chunked.source import ChunkedRaster, retiled
from geogmrf.chunked.windows import RATIO, Window, Windows

# The first scale whose blocks are kept for the whole raster, and the side of their chunks.
FIRST_KEPT, BLOCK_CHUNK = 2, 128


def block_pyramid(
    source: ChunkedRaster, chunks: da.Array, noise_stds: Sequence[float], n_scales: int
) -> list[da.Array]:
    """The blocks of each scale from FIRST_KEPT on. ``noise_stds`` has the model's for each slice."""
    channels, meta = source.channels, np.empty((0,) * 4)

    def shrunk(array: da.Array, factor: int) -> tuple[Any, ...]:
        sides = (tuple(-(-size // factor) for size in sizes) for sizes in array.chunks[2:])
        return array.chunks[0], (VALUE + 1 + len(channels.covariate_names),), *sides

    sum_up = partial(_summed, channels, noise_stds, source.side)
    blocks = chunks.map_blocks(
        sum_up, chunks=shrunk(chunks, RATIO**FIRST_KEPT), meta=meta, token="geogmrf-blocks"
    )
    pyramid = [retiled(blocks, (1, -1, BLOCK_CHUNK, BLOCK_CHUNK))]
    for _ in range(FIRST_KEPT + 1, n_scales):
        blocks = pyramid[-1].map_blocks(_coarsened, chunks=shrunk(pyramid[-1], RATIO), meta=meta)
        pyramid.append(retiled(blocks, (1, -1, BLOCK_CHUNK, BLOCK_CHUNK)))
    return pyramid


def _summed(
    channels: Channels, noise_stds: Sequence[float], side: int, chunk: NDArray[Any], block_id: Any = None
) -> NDArray[Any]:
    number, _, row, column = block_id
    return coarsened(
        channels.blocks(channels.screened(chunk[0]), (row * side, column * side), noise_stds[number]),
        RATIO**FIRST_KEPT,
    )[None]


def _coarsened(blocks: NDArray[Any]) -> NDArray[Any]:
    return coarsened(blocks[0], RATIO)[None]


def keys_around(
    windows: Windows,
    core: Window,
    side: int,
    slices: Sequence[int],
    chunks: da.Array,
    pyramid: Sequence[da.Array],
) -> list[Any]:
    """For each slice, of the chunks of cells and then of each scale's blocks that a tile reads."""
    places = [(chunks.name, chunk_numbers(windows.read_cells(core), chunks.shape[2:], side))]
    for blocks, window in zip(pyramid, windows.read(core)[FIRST_KEPT:], strict=False):
        places.append((blocks.name, chunk_numbers(window, blocks.shape[2:], BLOCK_CHUNK)))
    return [
        [[[(name, number, 0, *own) for own in row] for row in rows] for name, rows in places]
        for number in slices
    ]


def joined_around(windows: Windows, core: Window, side: int, parts: Any) -> tuple[NDArray[Any], list[Floats]]:
    """The cells and the wider blocks, from the chunks at ``keys_around``."""
    height, width = windows.grid.shape
    far = [
        joined(own, window, (-(-height // RATIO**scale), -(-width // RATIO**scale)), BLOCK_CHUNK)
        for scale, (own, window) in enumerate(
            zip(parts[1:], windows.read(core)[FIRST_KEPT:], strict=True), FIRST_KEPT
        )
    ]
    return joined(parts[0], windows.read_cells(core), (height, width), side), far
