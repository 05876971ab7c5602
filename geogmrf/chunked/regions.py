"""The connected regions of a mask that is held in tiles."""

from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components

Mask = NDArray[np.bool_]
Labels = NDArray[np.int32]


class _Outline(NamedTuple):
    """All that other tiles need of one tile's own regions, which are numbered from 1."""

    south: Labels
    north: Labels
    west: Labels
    east: Labels
    is_marked: Mask


def region_tables(mask: da.Array, marks: da.Array, wraps: bool) -> da.Array:
    """For each tile of a stack of ``marks``, what its own regions are called in the whole slice.

    A region that holds no marked cell is called 0.
    """
    objects = np.empty((0, 0, 0), object)
    outlines = da.blockwise(
        _outline, "syx", mask, "yx", marks, "syx", adjust_chunks=dict.fromkeys("yx", 1), meta=objects
    )
    tables = outlines.rechunk((1, -1, -1), method="tasks").map_blocks(_tables, wraps, meta=objects)
    return tables.rechunk(1, method="tasks")


def region_labels(mask: da.Array, tables: da.Array) -> da.Array:
    sizes = dict(zip("yx", mask.chunks, strict=True))
    meta = np.empty((0, 0, 0), np.int32)
    return da.blockwise(
        _labels, "syx", tables, "syx", mask, "yx", adjust_chunks=sizes, align_arrays=False, meta=meta
    )


def _outline(mask: Mask, marks: Mask) -> NDArray[Any]:
    labels, count = ndimage.label(mask)
    is_marked = np.bincount(labels[marks[0] & mask], minlength=count + 1) > 0
    outline = np.empty((1, 1, 1), object)
    (south, north), (west, east) = labels[[0, -1]], labels[:, [0, -1]].T
    outline[0, 0, 0] = _Outline(south, north, west, east, is_marked)
    return outline


def _tables(outlines: NDArray[Any], wraps: bool) -> NDArray[Any]:
    tiles = outlines[0]
    sizes = np.reshape([outline.is_marked.size for outline in tiles.flat], tiles.shape)
    starts, pairs = sizes.cumsum().reshape(sizes.shape) - sizes, [np.zeros((2, 0), int)]
    for (row, column), outline in np.ndenumerate(tiles):
        above, beside = (row + 1, column), (row, (column + 1) % tiles.shape[1])
        touching = [(outline.north, above, tiles[above].south)] if row + 1 < len(tiles) else []
        touching += [(outline.east, beside, tiles[beside].west)] if beside[1] or wraps else []
        for own, other, theirs in touching:
            both = np.stack([starts[row, column] + own, starts[other] + theirs])
            pairs.append(np.unique(both[:, (own > 0) & (theirs > 0)], axis=1))
    source, target = np.concatenate(pairs, axis=1)
    links = sparse.csr_array((np.ones(source.size), (source, target)), (sizes.sum(),) * 2)
    regions = connected_components(links, directed=False)[1]
    is_marked = np.bincount(regions, np.concatenate([outline.is_marked for outline in tiles.flat])) > 0
    names = (is_marked.cumsum() * is_marked).astype(np.int32)[regions]
    tables = np.empty(outlines.shape, object)
    for place, start in np.ndenumerate(starts):
        tables[0, *place] = names[start : start + sizes[place]].copy()
    return tables


def _labels(table: NDArray[Any], mask: Mask) -> Labels:
    return table[0, 0, 0][ndimage.label(mask)[0]][None]


def with_holes(known: da.Array, wraps: bool) -> da.Array:
    """The known cells, and the gaps that they enclose."""
    rows, columns = da.indices(known.shape, chunks=known.chunks)
    is_side = ((columns == 0) | (columns == known.shape[1] - 1)) & (not wraps)
    is_edge = (rows == 0) | (rows == known.shape[0] - 1) | is_side
    return region_labels(~known, region_tables(~known, is_edge[None], wraps))[0] == 0
