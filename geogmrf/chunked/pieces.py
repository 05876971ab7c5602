"""Cut any window out of an array that is held in square chunks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geogmrf.chunked.windows import Window

Piece = tuple[int, slice]


def pieces(span: range, size: int, side: int) -> list[Piece]:
    """The chunks that a span passes through, and the part of each. Past its ends the axis repeats."""
    found, at = [], span.start
    while at < span.stop:
        number, start = divmod(at % size, side)
        length = min(side - start, size - at % size, span.stop - at)
        found.append((number, slice(start, start + length)))
        at += length
    return found


def chunk_numbers(window: Window, shape: tuple[int, ...], side: int) -> list[list[tuple[int, int]]]:
    rows, columns = (pieces(span, size, side) for span, size in zip(window, shape, strict=True))
    return [[(row, column) for column, _ in columns] for row, _ in rows]


def joined(
    chunks: Sequence[Sequence[NDArray[Any]]], window: Window, shape: tuple[int, ...], side: int
) -> NDArray[Any]:
    """From the chunks at the window's ``chunk_numbers``, without their axis for the slice."""
    rows, columns = (pieces(span, size, side) for span, size in zip(window, shape, strict=True))
    return np.block(
        [
            [chunk[0, ..., down, across] for chunk, (_, across) in zip(row, columns, strict=True)]
            for row, (_, down) in zip(chunks, rows, strict=True)
        ]
    )
