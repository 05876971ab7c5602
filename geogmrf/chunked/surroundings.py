"""What one tile knows of its raster: cells nearby, and ever larger blocks further off."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from geogmrf.chunked.blocks import BASIN, COUNT, KNOWN_VARIANCE, OUTSIDE, VALUE, coarsened
from geogmrf.chunked.windows import RATIO, Window, Windows, in_blocks, within
from geogmrf.model.raster_roughness import Differences, LocalStd, Means, block_sums, less_covariates

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Surroundings:
    windows: Windows
    core: Window
    held: Sequence[Window]
    """For each scale, the numbers of the ``blocks``."""
    blocks: Sequence[Floats]
    basins: Floats
    """Those that reach into the core. The others have no bearing on it."""
    slopes: Floats | None = None
    """The slice's coefficients. Without them, roughness takes those that the blocks show."""

    @cached_property
    def solved(self) -> list[Window]:
        return self.windows.solved(self.core)

    @property
    def middle(self) -> int:
        """The core's middle column."""
        return (self.core[1].start + self.core[1].stop) // 2

    def unrolled(self, columns: NDArray) -> NDArray:
        """On a global grid, columns counted the short way round from the core."""
        grid = self.windows.grid
        first = self.middle - grid.shape[1] // 2
        return (columns - first) % grid.shape[1] + first if grid.wraps else columns

    def basins_at(self, scale: int, rows: NDArray, columns: NDArray) -> Floats:
        """At every pair of a row and a column. Beyond the raster's edge, as at the edge."""
        places, held = [], self.held[scale]
        for axis, cells in enumerate((rows, columns)):
            numbers, span = np.floor(cells + 0.5).astype(int), self.solved[scale][axis]
            size = self.windows.grid.shape[axis]
            if axis == 1 and self.windows.grid.wraps:
                numbers = numbers % size if len(span) == size else self.unrolled(numbers)
            places.append(np.clip(numbers // RATIO**scale - held[axis].start, 0, len(held[axis]) - 1))
        basins = self.blocks[scale][BASIN][np.ix_(*places)]
        return np.where(np.isin(basins, self.basins), basins, 0)

    def empty_share(self, scale: int) -> float:
        """Of the blocks in a scale's window that lie wholly in the domain, those with no observation."""
        blocks = self.blocks[scale][:, *within(in_blocks(self.solved[scale], scale), self.held[scale])]
        counts = blocks[COUNT, blocks[OUTSIDE] == 0]
        return float(np.mean(counts == 0)) if counts.size else 1.0

    @classmethod
    def of(
        cls, windows: Windows, read: Window, core: Window, basins: Floats, near: Floats, far: Sequence[Floats]
    ) -> "Surroundings":
        """From the blocks of one cell and the wider ones that the tile ``read`` takes. It holds the core."""
        cells = windows.read_cells(read)
        held = [cells, in_blocks(cells, 1), *windows.read(read)[2:]]
        scales = [near, coarsened(near, RATIO), *far]
        return cls(replace(windows, looks_far=False), core, held, scales, basins)

    @cached_property
    def differences(self) -> Differences:
        model, levels = self.windows.model, []
        for blocks in self.blocks[: len(model.levels)]:
            counts = (
                np.where((blocks[OUTSIDE] == 0) & (blocks[COUNT] > 0), blocks[COUNT], np.nan) * model.scale
            )
            known = blocks[KNOWN_VARIANCE]
            levels.append(Means(blocks[VALUE:] / counts, known / counts**2 if known.any() else None))
        if len(levels[0].columns) > 1:
            levels = less_covariates(levels, self.slopes)
        sums = [
            block_sums(*own, level.roughness_unit) for own, level in zip(levels, model.levels, strict=True)
        ]
        corners = [(RATIO**k * y.start, RATIO**k * x.start) for k, (y, x) in enumerate(self.held)]
        return Differences(sums, False, corners)

    @cached_property
    def _local_std(self) -> LocalStd:
        return LocalStd(self.differences, self.windows.model.levels)

    def local_std(self, number: int, rows: Floats, columns: Floats) -> Floats:
        """The factor on the std of a level's innovations."""
        if not self.windows.model.levels[number].roughness_exponent:
            return np.ones(rows.shape)
        return self._local_std(number, rows, self.unrolled(columns))
