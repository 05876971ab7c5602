"""The values, positions and companions of an array of stations."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from geogmrf.io.cleaning import Storage, checked_noise, clean, refuse_empty, refuse_sentinels
from geogmrf.io.nodes import as_data_array
from geogmrf.io.quantities import refuse_without_average
from geogmrf.io.rasters.axes import is_geographic, is_in_degrees, planar_coordinates
from geogmrf.io.rasters.companions import named_covariates
from geogmrf.io.rasters.crs import crs_in, read_crs
from geogmrf.io.stacks import numbered
from geogmrf.io.stations.recognition import is_planar, position_pairs, shape_coordinate, subject
from geogmrf.io.tables.slots import Readings, refuse_too_long

if TYPE_CHECKING:
    from geopandas import GeoSeries

Floats = NDArray[np.float64]


class Stations:
    """An array with places along ``dim``. Its numbers come as arrays of shape (slices, stations)."""

    def __init__(self, array: xr.DataArray, dim: Hashable) -> None:
        label = "The array" if array.name is None else f"The array {array.name!r}"
        refuse_without_average(array, label)
        if array.size == 0:
            raise ValueError(f"{label} is empty: its sizes are {dict(array.sizes)}. Check the selection.")
        refuse_too_long(array.sizes[dim], array.size // array.sizes[dim])
        self.dim, self.array = dim, clean(array.compute(), label).copy()
        self.stack = numbered(self.array.isel({dim: 0}, drop=True).drop_attrs(deep=False))
        self.values = self._flat(self.array.variable)
        refuse_empty(self.values, label)
        refuse_sentinels(self.values, label, Storage.of(array))

    def _flat(self, variable: xr.Variable) -> Floats:
        sizes = {**self.stack.sizes, self.dim: self.array.sizes[self.dim]}
        return variable.astype(np.float64).set_dims(sizes).values.reshape(self.stack.size, -1)

    def required_geometry(self) -> "GeoSeries":
        if (geometry := station_geometry(self.array, self.dim)) is not None:
            return geometry
        if (planes := planar_coordinates(self.array)) is not None:
            raise ValueError(
                f"{subject(self.array, self.dim)}, whose coordinates run along {planes[0].dims}. Keep one "
                "position for each or, if they move, pass a table from to_dataframe() with time=."
            )
        raise ValueError(
            f"{subject(self.array, self.dim)}, and has no positions. Give it coordinates x and y or lon and "
            f"lat along {self.dim!r} with assign_coords, or pass graph=geogmrf.Graph.from_edges(...)."
        )

    def covariates(self, covariates: Any) -> dict[str, Floats]:
        listed = [covariates] if isinstance(covariates, str) else covariates
        if isinstance(listed, list | tuple):
            covariates = [self._looked_up(given) for given in listed]
        return {
            name: self._companion(given, f"The covariate {name!r}")
            for name, given in named_covariates(covariates, self.array.ndim).items()
        }

    def noise(self, noise_std: Any) -> float | Floats | None:
        if (noise_std := self._looked_up(noise_std)) is None:
            return None
        if np.ndim(noise_std) == 0:
            return float(checked_noise(noise_std))
        return checked_noise(self._companion(noise_std, "noise_std"))

    def readings(self, noise_std: Any, others: Any = None) -> Readings:
        """The measurements as a list. ``others`` is the Dataset that they came from."""
        noise, (numbers, stations) = self.noise(noise_std), np.nonzero(~np.isnan(self.values))
        noise = noise[numbers, stations] if isinstance(noise, np.ndarray) else noise
        values, known = self.values[numbers, stations], {**(others or {}), **self.array.coords}

        def column(name: str) -> Floats | None:
            if name not in known or self.dim not in known[name].dims:
                return None
            return self._companion(known[name], f"The variable {name!r}")[numbers, stations]

        return Readings(self.required_geometry(), stations, numbers, values, noise, self.stack, column)

    def _looked_up(self, given: Any) -> Any:
        if isinstance(given, str) and given not in self.array.coords:
            raise ValueError(f"There is no coordinate {given!r}. Choose from {list(self.array.coords)}.")
        return self.array[given] if isinstance(given, str) else given

    def _companion(self, given: Any, role: str) -> Floats:
        """Matched by label where both have labels, and otherwise by position."""
        if isinstance(given, pd.Series):
            is_numbered = given.index.equals(pd.RangeIndex(given.size))
            given = as_data_array(given.rename_axis(None), (str(self.dim),))
            given = given.drop_vars(str(self.dim)) if is_numbered else given
        elif not isinstance(given, xr.DataArray):
            if np.shape(given) not in (self.array.shape, self.values.shape[1:]):
                raise ValueError(
                    f"{role} has shape {np.shape(given)}. Give one value for each of the "
                    f"{self.values.shape[1]} stations, or an array of the data's shape {self.array.shape}."
                )
            dims = self.array.dims if np.ndim(given) > 1 else (self.dim,)
            given = as_data_array(given, dims)  # type: ignore[arg-type]
        aligned = clean(given.compute(), role)
        for dim in aligned.dims:
            own, wanted = aligned.indexes.get(dim), self.array.indexes.get(dim)
            if own is not None and wanted is not None and not own.equals(wanted):
                if not own.is_unique or not wanted.isin(own).all():
                    raise ValueError(f"{role} lacks or repeats some of the labels along {dim!r}. Reindex it.")
                aligned = aligned.isel({dim: own.get_indexer(wanted)})
            elif aligned.sizes[dim] != self.array.sizes.get(dim):
                raise ValueError(
                    f"{role} has the sizes {dict(given.sizes)}, and the data {dict(self.array.sizes)}. "
                    "Give one value for each station, or for each station and date."
                )
        rows = self._flat(aligned.variable)
        refuse_sentinels(rows, role, Storage.of(given))
        return rows


def station_geometry(array: xr.DataArray, dim: Hashable) -> "GeoSeries | None":
    """Of each station, from a coordinate of geometries or a pair of coordinates."""
    shapes = shape_coordinate(array)
    pairs = [(x, y) for x, y in position_pairs(array) if x.dims == (dim,)]
    if shapes is None and not pairs:
        return None
    import geopandas

    crs = read_crs(array) or crs_in(array.attrs)
    if shapes is not None:
        own = getattr(array.xindexes.get(shapes.name), "crs", None) or crs_in(shapes.attrs)
        own = own or getattr(shapes.data, "crs", None)
        return geopandas.GeoSeries(np.asarray(shapes.values, object), crs=own or crs)
    # Degrees place a station on the globe, which x and y do only with a CRS.
    x, y = max(
        pairs,
        key=lambda pair: (
            crs is not None and is_planar(pair[0]),
            is_geographic(pair[0], "x"),
            is_planar(pair[0]),
        ),
    )
    if is_in_degrees(x) and (crs is None or not crs.is_geographic):
        crs = "EPSG:4326"  # type: ignore[assignment]
    xs, ys = (clean(axis).values.astype(np.float64) for axis in (x, y))
    for axis, positions in ((x, xs), (y, ys)):
        refuse_sentinels(positions, f"The coordinate {axis.name!r}")
    return geopandas.GeoSeries.from_xy(xs, ys, crs=crs).where(~np.isnan(xs + ys))
