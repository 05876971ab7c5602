"""What one tile knows of its raster: cells nearby, and ever larger blocks further off."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from geogmrf.chunked.blocks import BASIN, COLUMN, COUNT, NOISE_VARIANCE, OUTSIDE, ROW, VALUE, means
from geogmrf.chunked.windows import RATIO, Window, Windows
from geogmrf.graphs.grid import Grid
from geogmrf.inference.observations import Observations
from geogmrf.inference.roughness import Differences, LocalStd

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


class Ring(NamedTuple):
    """The observed blocks of one scale that lie outside the next finer scale's window."""

    scale: int
    basins: Floats
    rows: Floats
    columns: Floats
    """With ``rows``, the middle of each block's observations."""
    counts: Floats
    occupancy: Floats
    """The share of the blocks nearby that hold an observation."""
    noise_variance: Floats
    means: Floats
    """Of shape (blocks, 1 + covariates)."""


@dataclass(frozen=True, eq=False)
class Surroundings:
    windows: Windows
    core: Window
    held: Sequence[Window]
    """For each scale, the numbers of the ``blocks``."""
    blocks: Sequence[Floats]
    basins: Floats
    """Those that reach into the core. The others have no bearing on it."""

    @cached_property
    def solved(self) -> list[Window]:
        return self.windows.solved(self.core)

    def _unrolled(self, columns: NDArray) -> NDArray:
        """On a global grid, columns counted the short way round from the core."""
        grid, middle = self.windows.grid, (self.core[1].start + self.core[1].stop) // 2
        half = grid.shape[1] // 2
        return (columns - middle + half) % grid.shape[1] + middle - half if grid.wraps else columns

    def basins_at(self, scale: int, rows: Floats, columns: Floats) -> Floats:
        """At every pair of a row and a column. Beyond the raster's edge, as at the edge."""
        places, held = [], self.held[scale]
        for axis, cells in enumerate((rows, columns)):
            numbers, span = np.floor(cells + 0.5).astype(int), self.solved[scale][axis]
            size = self.windows.grid.shape[axis]
            if axis == 1 and self.windows.grid.wraps:
                numbers = numbers % size if len(span) == size else self._unrolled(numbers)
            places.append(np.clip(numbers // RATIO**scale - held[axis].start, 0, len(held[axis]) - 1))
        basins = self.blocks[scale][BASIN][np.ix_(*places)]
        return np.where(np.isin(basins, self.basins), basins, 0)

    @cached_property
    def _local_std(self) -> LocalStd:
        model = self.windows.model
        each = []
        for blocks in self.blocks[: len(model.levels)]:
            values = np.where(blocks[OUTSIDE] > 0, np.nan, means(blocks))
            each.append(Differences(Grid(values.shape), Observations(values.ravel()), model.scale, [1]))
        differences = each[0]
        differences.sums = [one.sums[0] for one in each]
        differences.corners = [(RATIO**k * y.start, RATIO**k * x.start) for k, (y, x) in enumerate(self.held)]
        return LocalStd(differences, model.levels)

    def local_std(self, number: int, rows: Floats, columns: Floats) -> Floats:
        """The factor on the std of a level's innovations."""
        if not self.windows.model.levels[number].roughness_exponent:
            return np.ones(rows.shape)
        return self._local_std(number, rows, self._unrolled(columns))

    def ring(self, scale: int) -> Ring:
        blocks, width = self.blocks[scale], self.windows.grid.shape[1]
        is_seen = (blocks[COUNT] > 0) & np.isin(blocks[BASIN], self.basins)
        occupancy = ndimage.uniform_filter(is_seen.astype(float), 3, mode="nearest")
        if self.windows.grid.wraps:
            # The blocks may go round more than once.
            turn, middle = -(-width // RATIO**scale), (self.core[1].start + self.core[1].stop) // 2
            steps = np.array(self.held[scale][1]) - middle // RATIO**scale + turn // 2
            is_seen &= (steps >= 0) & (steps < turn)
        seen = blocks[:, is_seen]
        rows, columns = means(seen, ROW), means(seen, COLUMN)

        def lie_in(window: Window) -> NDArray[np.bool_]:
            along = (
                (columns + 0.5 - window[1].start) % width
                if self.windows.grid.wraps
                else columns + 0.5 - window[1].start
            )
            return (
                (rows >= window[0].start) & (rows < window[0].stop) & (along >= 0) & (along < len(window[1]))
            )

        chosen = lie_in(self.solved[scale]) & ~lie_in(self.solved[scale - 1])
        seen = seen[:, chosen]
        return Ring(
            scale,
            seen[BASIN],
            rows[chosen],
            columns[chosen] % width,
            seen[COUNT],
            occupancy[is_seen][chosen],
            seen[NOISE_VARIANCE] / seen[COUNT] ** 2,
            (seen[VALUE:] / seen[COUNT]).T,
        )
