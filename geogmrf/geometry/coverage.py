"""The cells that points and polygons measure. Positions count cells from the first one's centre."""

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import sparse

from geogmrf.geometry.grid import Grid

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

# Smaller shares of a cell, or of a polygon that is smaller still, are rounding.
MIN_SHARE = 1e-9


def bilinear_weights(grid: Grid, nodes: Integers, offsets: Floats) -> sparse.csr_array:
    """Of shape (points, cells), for points at (row, column) ``offsets`` from the centres of ``nodes``.

    Beside a barrier or the rim, the slope is that on the other side of the point's own cell.
    """
    (height, width), (rows, columns) = grid.shape, np.divmod(nodes, grid.shape[1])

    def node_at(up: Integers | int, right: Integers | int) -> Integers:
        row, column = rows + up, (columns + right) % width if grid.wraps else columns + right
        is_open = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        node = np.where(is_open, row * width + column, nodes)
        return node if grid.domain is None else np.where(grid.domain.ravel()[node], node, nodes)

    up, right = np.where(offsets < 0, -1, 1).T
    up, right = (
        np.where(node_at(up, 0) == nodes, -up, up),
        np.where(node_at(0, right) == nodes, -right, right),
    )
    others = np.array([node_at(up, 0), node_at(0, right), node_at(up, right)])
    dy, dx = offsets.T * [up, right] * (others[:2] != nodes)
    twist = dy * dx * (others[2] != nodes)
    weights = np.array([1 - dy - dx + twist, dy - twist, dx - twist, twist])
    places = np.tile(np.arange(nodes.size), 4), np.append(nodes, others)
    matrix = sparse.csr_array((weights.ravel(), places), (nodes.size, grid.n_cells))
    matrix.eliminate_zeros()
    return matrix


def covered_shares(
    grid: Grid, polygons: NDArray[np.object_], owners: Integers, count: int
) -> sparse.csr_array:
    """Of shape (count, cells): the exact share of each cell within the ``polygons`` of each owner.

    Their coordinates are (row, column). By Green's theorem, a side adds its signed height to every cell on
    its right.
    """
    height, width = grid.shape
    outlines, parts = shapely.get_rings(polygons, return_index=True)
    vertices, rings = shapely.get_coordinates(outlines, return_index=True)
    owners, is_hole = owners[parts], np.diff(parts, prepend=-1) == 0
    is_side = rings[1:] == rings[:-1]
    starts, ends, rings = vertices[:-1][is_side] + 0.5, vertices[1:][is_side] + 0.5, rings[1:][is_side]
    turns = np.bincount(rings, (ends - starts)[:, 0] * (ends + starts)[:, 1], owners.size)
    signs = np.where(is_hole, 1, -1) * np.sign(turns)
    for axis, limits in enumerate([(0, height), (-np.inf, np.inf) if grid.wraps else (0, width)]):
        starts, ends, sides = _cut(starts, ends, axis, limits)
        rings = rings[sides]
    y, x = (starts + ends).T / 2
    rises, x = signs[rings] * (ends - starts)[:, 0], x if grid.wraps else x.clip(0, width)
    is_kept = (y > 0) & (y < height)
    lines = owners[rings[is_kept]] * height + y[is_kept].astype(np.int64)
    rises, (within, columns) = rises[is_kept], np.modf(x[is_kept] - (first := np.floor(x.min(initial=0))))

    span = int(columns.max(initial=0)) + 2
    keys = lines * span + columns.astype(np.int64)
    keys, inverse = np.unique(np.append(keys, keys + 1), return_inverse=True)
    sums = np.bincount(inverse, np.append(rises * (1 - within), rises * within)).cumsum()
    # Each line's sum returns to 0, so a share holds until the next key.
    is_run = np.diff(keys // span, append=-1) == 0
    sums -= np.append(0, sums[~is_run])[np.cumsum(~is_run) - ~is_run]
    runs, steps = _counted(np.diff(keys, append=0) * (is_run & (sums > MIN_SHARE**1.5)))
    lines, cells = np.divmod(keys[runs] + steps, span)
    polygons, cells = lines // height, lines % height * width + (cells + int(first)) % width
    shares = sums[runs]
    is_kept = shares > MIN_SHARE * np.minimum(np.bincount(polygons, shares), 1)[polygons]
    return sparse.csr_array((shares[is_kept], (polygons[is_kept], cells[is_kept])), (count, grid.n_cells))


def _cut(
    starts: Floats, ends: Floats, axis: int, limits: tuple[float, float]
) -> tuple[Floats, Floats, Integers]:
    """Segments in pieces that cross no whole number within ``limits``, and the segment of each."""
    begin, end = starts[:, axis], ends[:, axis]
    first = np.maximum(np.floor(np.minimum(begin, end)) + 1, limits[0])
    last = np.minimum(np.ceil(np.maximum(begin, end)) - 1, limits[1])
    counts = np.maximum(last - first + 1, 0).astype(np.int64)
    sides, steps = _counted(counts + 1)
    lines = np.where((end > begin)[sides], first[sides] + steps, last[sides] - steps)
    is_cut, stops = steps < counts[sides], ends[sides]
    cut = sides[is_cut]
    along = (lines[is_cut] - begin[cut]) / (end - begin)[cut]
    stops[is_cut] = starts[cut] + along[:, None] * (ends - starts)[cut]
    stops[is_cut, axis] = lines[is_cut]
    return np.where((steps == 0)[:, None], starts[sides], np.roll(stops, 1, axis=0)), stops, sides


def _counted(counts: Integers) -> tuple[Integers, Integers]:
    """Each index as often as its count, and 0, 1, 2, ... beside it."""
    indices = np.repeat(np.arange(counts.size), counts)
    return indices, np.arange(indices.size) - (np.cumsum(counts) - counts)[indices]
