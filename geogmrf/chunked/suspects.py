"""List the values of a chunked raster that look wrong, a tile at a time."""

from itertools import product
from typing import Any

import dask
from numpy.typing import NDArray

from geogmrf.chunked.blocks import Channels
from geogmrf.chunked.pieces import chunk_numbers, joined
from geogmrf.chunked.source import ChunkedRaster
from geogmrf.chunked.tasks import even_spans
from geogmrf.chunked.windows import Window
from geogmrf.interface.screening import Record
from geogmrf.model.suspects import REACHES


def chunked_records(source: ChunkedRaster) -> list[Record]:
    (height, width), side, reach = source.grid.shape, source.side, REACHES[1]
    chunks, tasks = source.chunks().to_delayed(), []
    for number, rows, columns in product(
        range(len(chunks)), even_spans(height, side), even_spans(width, side)
    ):
        across = range(columns.start - reach, columns.stop + reach)
        if not source.grid.wraps or len(across) >= width:
            across = (
                range(width) if source.grid.wraps else range(max(across.start, 0), min(across.stop, width))
            )
        read = range(max(rows.start - reach, 0), min(rows.stop + reach, height)), across
        parts = [[chunks[number, 0, *at] for at in row] for row in chunk_numbers(read, (height, width), side)]
        where = number, (rows, columns), read, (height, width), side
        tasks.append(dask.delayed(_tile_records)(source.channels, parts, *where))
    return [record for found in dask.compute(*tasks) for record in found]


def _tile_records(
    channels: Channels, parts: Any, number: int, core: Window, read: Window, shape: tuple[int, int], side: int
) -> list[Record]:
    chunk: NDArray[Any] = joined(parts, read, shape, side)
    return [
        (number, read[0][row] * shape[1] + read[1][column], value, expected)
        for row, column, value, expected in channels.suspects(chunk)
        if read[0][row] in core[0] and read[1][column] in core[1]
    ]
