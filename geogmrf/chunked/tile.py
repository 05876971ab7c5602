"""Fill one tile. This is all that a worker runs for it, and needs no Dask."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geogmrf.chunked.blocks import COUNT, Cells, Channels
from geogmrf.chunked.surroundings import Surroundings
from geogmrf.chunked.tile_prior import tile_prior
from geogmrf.chunked.windows import Window, Windows, within
from geogmrf.geometry.grid import Grid
from geogmrf.inference.field_posterior import Coefficients, FieldPosterior, field_posterior
from geogmrf.interface.posterior import field_moments
from geogmrf.kernels.device import device_named
from geogmrf.kernels.threads import serial_blas, single_threaded
from geogmrf.model.observations import Observations
from geogmrf.model.parameters import Model
from geogmrf.progress import watching
from geogmrf.transforms import get_transform

Floats = NDArray[np.float64]

# With more of its surroundings empty, a tile's answer rests on far data, and it looks at them more closely.
REMOTE_SHARE = 0.5


@contextmanager
def as_task() -> Iterator[None]:
    """The scheduler shares out the cores, and shows the progress. Also a decorator."""
    with single_threaded(), serial_blas(), watching(lambda *progress: None):
        yield


def plain_posterior(
    model: Model, grid: Grid, cells: Cells, channels: Channels, **settings: Any
) -> FieldPosterior:
    """Of a window on its own."""
    inside = cells.basins > 0
    grid = replace(grid, domain=None if inside.all() else inside)
    return field_posterior(model, grid, channels.scaled(cells.observations()), **settings)


@dataclass(frozen=True, eq=False)
class Job:
    """What all tiles of a slice share."""

    model: Model
    grid: Grid
    channels: Channels
    dtype: np.dtype
    std: bool
    std_error: float
    n_draws: int
    """If not 0, tiles hold that many draws in place of a result's variables."""
    seed: int
    device: str

    @property
    def names(self) -> list[str]:
        if self.n_draws:
            return [f"draw_{number}" for number in range(self.n_draws)]
        return ["filled", "posterior_mean", *(["posterior_std", "predictive_std"] if self.std else [])]

    @property
    def signature(self) -> tuple[Any, ...]:
        """All that the answer depends on, besides the data."""
        grid = self.grid.cell_size, self.grid.units, self.grid.row_width, self.grid.wraps
        return self.model, self.channels, self.std, self.std_error, self.n_draws, self.seed, self.device, grid

    @cached_property
    def windows(self) -> Windows:
        return Windows(self.model, self.grid)

    @as_task()
    def whole(self, chunk: NDArray[Any], draw_seed: int) -> NDArray[Any]:
        """The layers of a slice that is not split."""
        cells = self.channels.cells(self.channels.screened(chunk))
        layers = self.unsolved(cells)
        if self.unknown(cells).any() and not np.isnan(cells.values).all():
            field = plain_posterior(
                self.model, self.grid, cells, self.channels, seed=self.seed, device=self.device
            )
            layers[:] = self.answers(field, cells.observations(), draw_seed).reshape(layers.shape)
        return self.with_measured(layers, chunk)

    @as_task()
    def tile(
        self,
        core: Window,
        chunk: NDArray[Any],
        far: Sequence[Floats],
        coefficients: Coefficients,
        draw_seed: int,
    ) -> NDArray[Any]:
        """The layers of a tile, from the cells and the blocks that ``windows`` says it reads."""
        read = self.windows.read_cells(core)
        measured, chunk = chunk[:, *within(core, read)], self.channels.screened(chunk)
        own = self.channels.cells(chunk[:, *within(core, read)])
        layers, unknown = self.unsolved(own), self.unknown(own)
        if not unknown.any():
            return layers
        blocks = self.channels.blocks(chunk, (read[0].start, read[1].start), self.model.noise_std)
        basins = np.unique(own.basins[unknown])
        around = Surroundings.of(self.windows, core, bounds(unknown, core), basins, blocks, far)
        if not around.blocks[-1][COUNT].any():
            return layers
        around = replace(around, slopes=coefficients.mean)
        if far and around.empty_share(2) > REMOTE_SHARE:
            around = replace(around, windows=self.windows)

        window = around.solved[0]
        cells = self.channels.cells(chunk[:, *within(window, read)])
        is_solved = np.isin(cells.basins, around.basins)
        observations = cells.observations(np.flatnonzero(is_solved))
        prior, far_data, sites = tile_prior(around, device_named(self.device))
        field = FieldPosterior(
            self.model,
            prior,
            self.channels.scaled(observations),
            linear=far_data,
            coefficients=coefficients,
            sites=sites,
            seed=self.seed,
            is_even=around.empty_share(1) > 0,
        )
        is_wanted = np.zeros_like(is_solved)
        is_wanted[within(around.core, window)] = unknown[within(around.core, core)]
        layers[:, unknown] = self.answers(field, observations, draw_seed)[:, is_wanted[is_solved]]
        return self.with_measured(layers, measured)

    def with_measured(self, layers: NDArray[Any], chunk: NDArray[Any]) -> NDArray[Any]:
        """``filled`` keeps the values that were screened out."""
        if not self.n_draws:
            values = self.channels.cells(chunk).values
            np.copyto(layers[0], values, where=~np.isnan(values))
        return layers

    def unknown(self, cells: Cells) -> NDArray[np.bool_]:
        """The cells that take a solve: gaps, and observations with noise."""
        known = np.nan if cells.noise_std is None else cells.noise_std
        is_noisy = np.where(np.isnan(known), self.model.noise_std, known) > 0
        return (cells.basins > 0) & (np.isnan(cells.values) | is_noisy)

    def unsolved(self, cells: Cells) -> NDArray[Any]:
        """The layers where observations are exact, and NaN elsewhere."""
        layers = [0 * np.abs(cells.values) if name.endswith("_std") else cells.values for name in self.names]
        return np.stack(layers, dtype=self.dtype)

    def answers(self, field: FieldPosterior, observations: Observations, draw_seed: int) -> Floats:
        transform = get_transform(self.model.transform)
        if self.n_draws:
            return transform.inverse(field.draws(self.n_draws, draw_seed))
        moments = field_moments(field, transform, observations.noise_std, self.std, self.std_error)
        filled = np.where(np.isnan(observations.values), moments["posterior_mean"], observations.values)
        return np.stack([filled, *moments.values()])


def bounds(mask: NDArray[np.bool_], window: Window) -> Window:
    """The smallest part of a window that holds a mask's cells."""
    rows, columns = (np.flatnonzero(mask.any(axis=1 - axis)) for axis in (0, 1))
    return window[0][rows[0] : rows[-1] + 1], window[1][columns[0] : columns[-1] + 1]
