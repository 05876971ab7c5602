"""A raster's observations summed over square blocks, which is how a tile sees those far from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geogmrf.interface.options import transformed
from geogmrf.model.observations import Observations
from geogmrf.model.suspects import raster_suspects
from geogmrf.transforms import get_transform

Floats = NDArray[np.float64]

# The channels of an array of blocks. From COUNT on they are sums over the observations of one basin, and
# after VALUE come the covariates. OUTSIDE counts the cells that are in no basin.
BASIN, OUTSIDE, COUNT, ROW, COLUMN, NOISE_VARIANCE, KNOWN_VARIANCE, VALUE = range(8)


class Cells(NamedTuple):
    """A window of one slice, in the data's units."""

    values: Floats
    covariates: Floats
    """Of shape (covariates, rows, columns)."""
    noise_std: float | Floats | None
    basins: Floats
    """0 outside the domain, and where no observation is connected."""

    def observations(self, nodes: NDArray[np.int64] | None = None) -> Observations:
        """A row for each cell, or for each of ``nodes``."""
        rows = slice(None) if nodes is None else nodes
        noise = self.noise_std.ravel()[rows] if isinstance(self.noise_std, np.ndarray) else self.noise_std
        covariates = self.covariates.reshape(-1, self.values.size).T[rows] if len(self.covariates) else None
        return Observations(self.values.ravel()[rows], nodes, covariates, noise)


@dataclass(frozen=True)
class Channels:
    """What the first axis of a chunk holds: the value, the covariates, any noise raster, any basin."""

    covariate_names: tuple[str, ...]
    noise_std: float | None
    has_noise_raster: bool
    has_basins: bool
    transform: str | None
    screens: bool = True
    round_trip: int = 0
    """The width of a global grid."""

    def cells(self, chunk: NDArray[Any]) -> Cells:
        chunk, n_columns = chunk.astype(np.float64), 1 + len(self.covariate_names)
        basins = chunk[-1] if self.has_basins else np.ones(chunk.shape[1:])
        values, covariates = np.where(basins > 0, chunk[0], np.nan), chunk[1:n_columns]
        noise = chunk[n_columns] if self.has_noise_raster else self.noise_std
        return Cells(values, np.where(basins > 0, covariates, 0), noise, basins)

    def scaled(self, observations: Observations) -> Observations:
        return transformed(observations, get_transform(self.transform))

    def suspects(self, chunk: NDArray[Any]) -> list[tuple[int, int, float, float]]:
        """The row, column, value and expected value of each cell that looks wrong."""
        # Infinities are refused by another task.
        if not self.screens or np.isinf(chunk[0]).any():
            return []
        cells, shape = self.cells(chunk), chunk.shape[1:]
        inside = cells.basins > 0 if self.has_basins else None
        found = raster_suspects(self.scaled(cells.observations()), shape, inside, shape[1] == self.round_trip)
        expected = get_transform(self.transform).inverse(found.expected)
        columns = *np.divmod(found.rows, shape[1]), cells.values.ravel()[found.rows], expected
        return list(zip(*(own.tolist() for own in columns), strict=True))

    def screened(self, chunk: NDArray[Any]) -> NDArray[Any]:
        """With gaps for the values that look wrong."""
        return with_gaps(chunk, self.suspects(chunk))

    def blocks(self, chunk: NDArray[Any], corner: tuple[int, int], noise_std: float) -> Floats:
        """Blocks of one cell, on the model's scale. ``noise_std`` stands in where none is known."""
        cells = self.cells(chunk)
        scaled = self.scaled(replace(cells.observations(), covariates=None))
        shape, noise = cells.values.shape, np.nan if scaled.noise_std is None else scaled.noise_std
        noises = [np.where(np.isnan(noise), unknown, noise) for unknown in (noise_std, 0)]
        sums: list[Any] = [
            1,
            corner[0] + np.arange(shape[0])[:, None],
            corner[1] + np.arange(shape[1]),
            *(own.reshape(shape if own.ndim else ()) ** 2 for own in noises),
            scaled.values.reshape(shape),
            *cells.covariates,
        ]
        blocks, is_seen = np.zeros((COUNT + len(sums), *shape)), ~np.isnan(cells.values)
        blocks[BASIN], blocks[OUTSIDE] = cells.basins, cells.basins == 0
        for channel, values in zip(blocks[COUNT:], sums, strict=True):
            np.copyto(channel, values, where=is_seen)
        return blocks


def with_gaps(chunk: NDArray[Any], cells: Sequence[tuple[Any, ...]]) -> NDArray[Any]:
    """Each of ``cells`` begins with a row and a column."""
    chunk = chunk.copy() if cells else chunk
    for row, column, *_ in cells:
        chunk[0, row, column] = np.nan
    return chunk


def coarsened(blocks: Floats, factor: int) -> Floats:
    """By a power of two. Where basins share a block, it stands for the one with the most observations."""
    for _ in range(factor.bit_length() - 1):
        odd = [(0, 0), *((0, size % 2) for size in blocks.shape[1:])]
        even = np.pad(blocks, odd) if any(after for _, after in odd) else blocks
        parts = [even[:, row::2, column::2] for row in (0, 1) for column in (0, 1)]
        basin = np.maximum.reduce([part[BASIN] for part in parts])
        if any(((part[BASIN] != basin) & (part[BASIN] > 0)).any() for part in parts):
            basin, parts = _main_basin(np.stack(parts))
        blocks = parts[0] + parts[1] + parts[2] + parts[3]
        blocks[BASIN] = basin
    return blocks


def _main_basin(parts: Floats) -> tuple[Floats, list[Floats]]:
    """The basin of each block, and the block's four parts without the sums of other basins."""
    basins, weights = parts[:, BASIN], (parts[:, COUNT] + 0.1) * (parts[:, BASIN] > 0)
    votes = ((basins[:, None] == basins) * weights).sum(axis=1)
    main = np.take_along_axis(basins, votes.argmax(axis=0)[None], 0)[0]
    parts[:, COUNT:] *= (basins == main)[:, None]
    return main, list(parts)


def means(blocks: Floats, channel: int = VALUE) -> Floats:
    """NaN where a block has no observation."""
    return blocks[channel] / np.where(blocks[COUNT] > 0, blocks[COUNT], np.nan)
