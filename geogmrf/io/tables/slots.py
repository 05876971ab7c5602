"""From a list of measurements to rows that are the same on every date."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from geogmrf.io.memory import BYTES_PER_STORED_VALUE, available_bytes
from geogmrf.io.tables.columns import in_fixed_order

if TYPE_CHECKING:
    from geopandas import GeoSeries

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


class Readings(NamedTuple):
    """Measurements at points, one after another."""

    points: "GeoSeries"
    point_numbers: Integers
    slice_numbers: Integers
    values: Floats
    noise: float | Floats | None
    stack: xr.DataArray
    column: Callable[[str], Floats | None]
    """Another quantity for each reading, by its name. None if there is none of that name."""


class Slots(NamedTuple):
    """A place has as many slots as it has readings on any one date. They are the rows of each slice."""

    readings: Integers
    """Of shape (slices, slots): the reading in each, or -1."""
    places: Integers
    """Of each slot, in ascending order."""

    @classmethod
    def of(cls, places: Integers, slice_numbers: Integers, n_slices: int, columns: Iterable[Any]) -> "Slots":
        """Readings at the place -1 are left out. ``columns`` order those that share a place and a date."""
        n_places = int(places.max(initial=0)) + 1
        pairs = slice_numbers * n_places + places
        order = in_fixed_order(np.flatnonzero(places >= 0), pairs, columns)
        repeats = np.arange(order.size) - np.searchsorted(pairs[order], pairs[order])
        widths = np.zeros(n_places, np.int64)
        np.maximum.at(widths, places[order], repeats + 1)
        refuse_too_long(int(widths.sum()), n_slices)
        readings = np.full((n_slices, widths.sum()), -1)
        readings[slice_numbers[order], (np.cumsum(widths) - widths)[places[order]] + repeats] = order
        return cls(readings, np.repeat(np.arange(n_places), widths))

    @property
    def examples(self) -> Integers:
        """One reading in each slot."""
        return self.readings.max(axis=0)

    def spread(self, column: Floats) -> Floats:
        """A value for each reading as (slices, slots), with NaN in the empty slots."""
        return np.where(self.readings >= 0, column[self.readings], np.nan)

    def completed(self, column: Floats) -> Floats:
        """As ``spread``, but an empty slot has its place's value on that date, or else its usual one."""
        values = self.spread(column)
        first = values[:, np.searchsorted(self.places, self.places)]
        usual = np.ma.masked_invalid(first).mean(axis=0).filled(np.nan)
        return np.where(self.readings >= 0, values, np.where(np.isnan(first), usual, first))


def refuse_too_long(n_places: int, n_slices: int) -> None:
    needed, available = n_places * n_slices * BYTES_PER_STORED_VALUE, available_bytes()
    if needed > available:
        raise ValueError(
            f"{n_places:,} places on {n_slices:,} dates need about {needed / 1e9:,.1f} GB of memory, and "
            f"{available / 1e9:.1f} GB is available. Round the dates, as to days, or fill a period at a time."
        )
