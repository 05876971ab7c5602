"""The passes over a whole raster that its local roughness takes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from geogmrf.kernels.jit import kernel

Array = NDArray[Any]


@kernel
def squared_second_differences(values: Array) -> Array:
    """Sums over 2x2 blocks of half of each square along either axis, and half their count. NaN is skipped."""
    height, width = values.shape
    sums = np.zeros((2, (height + 1) // 2, (width + 1) // 2))
    for row in range(height):
        below, level, above = values[max(row - 1, 0)], values[row], values[min(row + 1, height - 1)]
        squares, counts = sums[0, row >> 1], sums[1, row >> 1]
        for column in range(width):
            up = below[column] - 2 * level[column] + above[column] if 0 < row < height - 1 else np.nan
            right = (
                level[column - 1] - 2 * level[column] + level[column + 1]
                if 0 < column < width - 1
                else np.nan
            )
            squares[column >> 1] += (
                (up * up if up == up else 0) + (right * right if right == right else 0)
            ) / 2
            counts[column >> 1] += ((up == up) + (right == right)) / 2
    return sums


@kernel
def weighted_second_differences(values: Array, variances: Array, unit: float) -> Array:
    """As above, with a third sum of the noise variances N, and all with weights (unit / (unit + N))²."""
    height, width = values.shape
    sums = np.zeros((3, (height + 1) // 2, (width + 1) // 2))
    for down in range(2):
        across = 1 - down
        for row in range(down, height - down):
            for column in range(across, width - across):
                before, after = (row - down, column - across), (row + down, column + across)
                difference = values[before] - 2 * values[row, column] + values[after]
                if difference == difference:
                    noise = variances[before] + 4 * variances[row, column] + variances[after]
                    weight = (unit / (unit + noise)) ** 2 / 2
                    sums[0, row >> 1, column >> 1] += weight * difference**2
                    sums[1, row >> 1, column >> 1] += weight
                    sums[2, row >> 1, column >> 1] += weight * noise
    return sums


@kernel
def bilinear(table: Array, rows: Array, columns: Array, origin: tuple[float, float], step: float) -> Array:
    """A table with entries ``step`` apart from ``origin`` on, at some places. Beyond it, as at its edge."""
    out, (height, width) = np.empty(rows.size), table.shape
    for i in range(rows.size):
        y = min(max((rows[i] - origin[0]) / step, 0), height - 1)
        x = min(max((columns[i] - origin[1]) / step, 0), width - 1)
        row, column = np.uint32(y), np.uint32(x)
        above, beside = np.uint32(min(row + 1, height - 1)), np.uint32(min(column + 1, width - 1))
        low = table[row, column] + (x - column) * (table[row, beside] - table[row, column])
        high = table[above, column] + (x - column) * (table[above, beside] - table[above, column])
        out[i] = low + (y - row) * (high - low)
    return out
