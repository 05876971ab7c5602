"""The Gaussian observations that stand in for one tile's counts or bounded values. It needs no Dask."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from geogmrf.chunked.blocks import Channels
from geogmrf.chunked.tile import as_task
from geogmrf.chunked.windows import part_of
from geogmrf.geometry.grid import Grid
from geogmrf.inference.field_posterior import FieldPosterior, field_posterior
from geogmrf.interface.dgmrf import DGMRF
from geogmrf.interface.readings import Counts, readings_of
from geogmrf.io.counts import Rates
from geogmrf.model.observations import Observations
from geogmrf.transforms import get_transform

Purpose = Literal["first fit", "fit", "fill"]


@dataclass(frozen=True, eq=False)
class Pseudo:
    grid: Grid
    channels: Channels
    are_counts: bool
    """If so, the channels hold the exposure in the place of the noise."""
    seed: int
    device: str
    has_many_events: bool = False
    """Whether the whole raster has enough for a fit. A tile that has few is then no special case."""

    def observations(self, chunk: NDArray[Any]) -> Observations:
        """As ``readings_of`` takes them."""
        if not self.are_counts:
            return self.channels.scaled(self.channels.cells(self.channels.screened(chunk)).observations())
        return Rates.of(self.channels.cells(chunk).observations())

    @as_task()
    def values_and_noise(
        self, purpose: Purpose, model: DGMRF, chunk: NDArray[Any], rows: range
    ) -> NDArray[Any]:
        """Of shape (2, rows, columns), for a window that is solved by itself."""
        one, inside = self.observations(chunk), self.channels.cells(chunk).basins > 0
        grid = replace(part_of(self.grid, rows, inside.shape), domain=None if inside.all() else inside)

        def solve(slices: list[Observations]) -> FieldPosterior:
            return field_posterior(model, grid, slices[0], seed=self.seed, device=self.device)

        is_empty = np.isnan(one.values).all()
        if not is_empty and (readings := readings_of(grid, [one], get_transform(self.channels.transform))):
            if isinstance(readings, Counts):
                readings.may_be_few = not self.has_many_events
            if purpose == "first fit":
                (one,) = readings.for_first_fit()
            else:
                (one,) = readings.standing_in(*(pseudo := readings.settled([model], solve)))
            if purpose == "fit":
                (one,) = readings.for_fit([model], pseudo, partial(solve, [one]), self.seed)
        return np.reshape([one.values, one.row_noise], (2, *inside.shape))
