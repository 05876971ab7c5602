"""How far each observation is from its nearest neighbours, and the search for the few that stand out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from geogmrf.kernels.jit import kernel

Array = NDArray[Any]

# The cells of a block this wide are ruled out together where they can be.
BLOCK = 16
LARGEST = float(np.finfo(np.float32).max)


@kernel
def raster_departures(values: Array, reach: int, rounding: float, out: Array) -> None:
    """|value - mean of its neighbours without their highest and lowest|, or 0 in a gap or within rounding.

    Neighbours are opposite pairs of adjacent cells, so that a slope cancels. Without such a pair they are
    the cells of the smallest square that holds four observations.
    """
    height, width = values.shape
    for row in range(height):
        below, level, above = values[max(row - 1, 0)], values[row], values[min(row + 1, height - 1)]
        own = out[row]
        own[:] = np.nan
        for i in range(width - 2 if 0 < row < height - 1 else 0):
            a, b, c, d = level[i], level[i + 2], below[i + 1], above[i + 1]
            middle = (max(min(a, b), min(c, d)) + min(max(a, b), max(c, d))) / 2
            own[i + 1] = np.nan if np.isnan(a + b + c + d) else abs(level[i + 1] - middle)
        for column in range(width):
            value, size = level[column], own[column]
            if value == value and size != size:
                total, count, low, high = 0.0, 0, np.inf, -np.inf
                for k in range(4):
                    down, across = (k + 5) // 3 - 1, (k + 5) % 3 - 1
                    if down <= row < height - down and abs(across) <= column < width - abs(across):
                        a, b = values[row - down, column - across], values[row + down, column + across]
                        if a == a and b == b:
                            total, count = total + a + b, count + 2
                            low, high = min(low, min(a, b)), max(high, max(a, b))
                for ring in range(1, 1 if count else reach + 1):
                    for y in range(max(row - ring, 0), min(row + ring + 1, height)):
                        step = 1 if abs(y - row) == ring else 2 * ring
                        x = column - ring
                        while x <= column + ring:
                            a = values[y, x] if 0 <= x < width else np.nan
                            if a == a:
                                total, count, low, high = total + a, count + 1, min(low, a), max(high, a)
                            x += step
                    if count >= 4:
                        break
                size = abs(value - ((total - low - high) / (count - 2) if count > 2 else total / count))
            own[column] = min(size, LARGEST) if size > rounding * abs(value) else 0


@kernel
def _count(sizes: Array, row: int, column: int, reach: int, level: float, enough: int) -> int:
    """Of the sizes above a level in a square. It stops at ``enough``."""
    count, first, last = 0, max(column - reach, 0), min(column + reach + 1, sizes.shape[1])
    for y in range(max(row - reach, 0), min(row + reach + 1, sizes.shape[0])):
        own = sizes[y, first:last]
        for x in range(own.size):
            count += own[x] > level
        if count >= enough:
            break
    return count


@kernel
def outstanding(
    sizes: Array, reaches: tuple[int, int], wanted: int, factor: float, rank: int, share: float, out: Array
) -> None:
    """Mark the cells that have at most max(rank, share * n) sizes above 1 / factor of their own around them.

    The mark is the reach of the square, which doubles until it holds n >= ``wanted`` sizes above 0.
    """
    (height, width), (least, most) = sizes.shape, reaches
    many = int(max(rank, share * (2 * least + 1) ** 2)) + 1
    for top in range(0, height, BLOCK):
        for left in range(0, width, BLOCK):
            bottom, right = min(top + BLOCK, height), min(left + BLOCK, width)
            # This square lies within that of each of the block's cells, so what it rules out stays out.
            middle, inner, level = BLOCK // 2, least - BLOCK // 2, 0.0
            for row in range(top, bottom):
                for column in range(left, right):
                    size = sizes[row, column]
                    if size <= level:
                        continue
                    if _count(sizes, top + middle, left + middle, inner, size / factor, many) >= many:
                        level = size
                        continue
                    reach, n = least // 2, 0
                    while n < wanted and reach < most:
                        reach *= 2
                        n = _count(sizes, row, column, reach, 0.0, sizes.size)
                    limit = int(max(rank, share * n)) + 1
                    if _count(sizes, row, column, reach, size / factor, limit) < limit:
                        out[row, column] = reach


@kernel
def nearest_on_graph(
    indptr: Array, indices: Array, n_rows: int, starts: Array, budget: int, out: Array
) -> None:
    """For each start, the first leaves in a breadth-first search through ``budget`` nodes.

    The nodes below ``n_rows`` are leaves, and come first among a node's sorted neighbours.
    """
    visitor, queue = np.full(indptr.size, -1), np.empty(budget, np.int64)
    for i in range(starts.size):
        visitor[starts[i]], queue[0], head, tail, found = i, starts[i], 0, 1, 0
        while head < tail and found < out.shape[1]:
            for k in range(indptr[queue[head]], indptr[queue[head] + 1]):
                node = indices[k]
                if found == out.shape[1] or (node >= n_rows and tail == budget):
                    break
                if visitor[node] != i and node < n_rows:
                    out[i, found], found = node, found + 1
                elif visitor[node] != i:
                    queue[tail], tail = node, tail + 1
                visitor[node] = i
            head += 1
