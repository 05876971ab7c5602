"""The way between the rows of a source and the user's own records, with their labels and places."""

import warnings
from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from geogmrf.geometry.places import Places
from geogmrf.interface.options import Options
from geogmrf.io.counts import Rates
from geogmrf.io.devices import on_host
from geogmrf.io.rasters.crs import units_of_crs
from geogmrf.io.rasters.geometry import RasterGeometry
from geogmrf.io.rasters.source import RasterSource

Integers = NDArray[np.int64]

# A result may be float32, which holds a large whole number only in two parts.
_BASE = 2**20
_HIGH, _LOW = "geogmrf_high", "geogmrf_low"


class Records:
    """A record is a row of the user's table, or an element of the user's array."""

    def __init__(self, data: Any, column: Hashable | None, options: Options) -> None:
        self._data, (self.source, self.options) = on_host(data), options.opened(data, column)
        self.values = np.stack([one.values for one in self.source.slices])
        """Of shape (slices, rows), in the data's units."""
        self.is_raster = isinstance(self.source, RasterSource)
        plain = self.source
        if options.grid is not None:
            plain = replace(options, grid=None, domain=None, covariates=None).source(data, column)
        counted = np.arange(len(plain.slices) * plain.slices[0].values.size).reshape(len(plain.slices), -1)
        shown = plain.wrap({_HIGH: 1.0 * (counted // _BASE), _LOW: 1.0 * (counted % _BASE)})
        numbers = np.asarray(shown[_HIGH], np.float64) * _BASE + np.asarray(shown[_LOW])
        self._layout: Any = (
            shown[_LOW] if isinstance(shown, xr.Dataset) else shown.drop(columns=[_HIGH, _LOW])
        )
        self.units = self.options.value_units
        self.positions = np.full(self.values.shape, -1)
        """Of each row of each slice among the flattened records, or -1."""
        if options.grid is None:
            known = np.flatnonzero(~np.isnan(numbers))
            self.positions.flat[numbers.flat[known].astype(np.int64)] = known
            return
        # A gridded result shows no stations. A tag in place of its noise follows each reading to its row.
        tags = np.arange(numbers.size).reshape(numbers.shape) + 0.5
        with warnings.catch_warnings(action="ignore"):
            tagged = replace(options, noise_std=tags, exposure=None).source(data, column)
        for positions, one, twin in zip(self.positions, self.source.slices, tagged.slices, strict=True):
            # The tags reorder the rows that share a place.
            given = one.values
            if isinstance(one, Rates):
                given = np.where(np.isnan(given) & (one.exposure == 0), 0, given * one.exposure).round()
            own, twins = (np.lexsort([values, one.row_nodes]) for values in (given, twin.values))
            positions[own] = np.nan_to_num(twin.row_noise[twins], nan=-1)

    def table(self, slices: Integers, rows: Integers) -> pd.DataFrame:
        """A table's own rows, or an array's coordinates."""
        positions = self.positions[slices, rows]
        if isinstance(self._layout, pd.DataFrame):
            return self._layout.iloc[positions]
        array = self._layout
        along = dict(zip(array.dims, np.unravel_index(positions, array.shape), strict=True))
        picked = array.isel({dim: xr.Variable("record", own) for dim, own in along.items()})
        return pd.DataFrame(along | {name: own.values for name, own in picked.coords.items() if own.ndim})

    def labels(self, given: Any, role: str) -> tuple[Integers, pd.Index]:
        """From a name or an array: the code of each row's label, or -1 for none, and the distinct labels."""
        layout, given = self._layout, on_host(given)
        if isinstance(given, str):
            given = self._named(given, role)
        if isinstance(layout, pd.DataFrame):
            if isinstance(given, pd.Series) and not given.index.equals(layout.index):
                if not given.index.is_unique or not layout.index.isin(given.index).all():
                    raise ValueError(
                        f"{role} has another index than the table. Reindex it, or pass its .values."
                    )
                given = given.reindex(layout.index)
            shape = (len(layout),)
        else:
            given, shape = self._broadcast(given, role), layout.shape
        if np.shape(given) != shape:
            raise ValueError(f"{role} has shape {np.shape(given)}. Give a name, or labels of shape {shape}.")
        codes, labels = pd.factorize(pd.Series(np.ravel(given)), sort=True)
        return np.append(codes, -1)[self.positions], labels

    def _named(self, name: str, role: str) -> Any:
        if isinstance(self._layout, pd.DataFrame):
            holder = self._layout.reset_index(allow_duplicates=True)
            if name in holder:
                return holder[name].to_numpy()
        else:
            holder = self._data if isinstance(self._data, xr.Dataset) else self._layout.coords
            if name in holder or name in self._layout.dims:
                return holder[name]
        raise ValueError(f"{role} names {name!r}, which the data do not have. Choose from {list(holder)}.")

    def _broadcast(self, given: Any, role: str) -> Any:
        layout = self._layout
        spatial = [dim for dim in layout.dims if dim not in self.source.stack.dims]
        if isinstance(given, pd.Series) and len(spatial) == 1:
            is_numbered = given.index.equals(pd.RangeIndex(given.size))
            given = given.to_numpy() if is_numbered else xr.DataArray(given.rename_axis(spatial[0]))
        if not isinstance(given, xr.DataArray):
            if np.shape(given) != tuple(layout.sizes[dim] for dim in spatial):
                return given
            given = xr.DataArray(np.asarray(given), dims=spatial)
        try:
            own = {dim: layout[dim].values for dim in given.indexes if dim in layout.indexes}
            given = given.sel({dim: own[dim] for dim in own if not np.array_equal(given[dim], own[dim])})
            return given.variable.set_dims(dict(layout.sizes)).values
        except (KeyError, ValueError) as error:
            raise ValueError(
                f"{role} does not match the data, whose sizes are {dict(layout.sizes)}. "
                "Give it their dimensions and coordinates."
            ) from error

    @cached_property
    def _geometry(self) -> Any:
        """Of each record, if they are no cells of a raster and have any."""
        if isinstance(self._layout, pd.DataFrame):
            return self._layout.geometry if hasattr(self._layout, "crs") else None
        from geogmrf.io.stations.reading import station_geometry

        (dim,) = set(self._layout.dims) - set(self.source.stack.dims)
        return station_geometry(self._layout.assign_attrs(getattr(self._data, "attrs", {})), dim)

    @cached_property
    def places(self) -> Places | None:
        """Of each row: a cell's centre, a point or a centroid. None unless all that hold values have one."""
        if isinstance(self.source, RasterSource):
            return cell_places(self.source.geometry)
        if self._geometry is None:
            return None
        from geogmrf.geometry.features import Features

        crs = self._geometry.crs or self.source.crs
        centres = Features.read(self._geometry, crs is not None and crs.is_geographic).centres
        positions = self.positions.max(axis=0)
        is_placed = positions >= 0
        if isinstance(self._layout, xr.DataArray):
            along = zip(
                self._layout.dims, np.unravel_index(positions.clip(0), self._layout.shape), strict=True
            )
            positions = next(own for dim, own in along if dim not in self.source.stack.dims)
        places = Places(np.where(is_placed[:, None], centres.xy[positions], np.nan), centres.lonlat)
        return places if places.is_known[~np.isnan(self.values).all(axis=0)].all() else None

    @property
    def distance_units(self) -> str:
        if isinstance(self.source, RasterSource):
            return distance_units(self.source.geometry)
        if self.places is not None and self.places.lonlat:
            return "km"
        return units_of_crs(self._geometry.crs or self.source.crs)

    @cached_property
    def sites(self) -> Integers:
        """A number for each row, which rows at one place share."""
        if self.is_raster or self.places is None:
            return self.source.slices[0].row_nodes
        return self.places.distinct()[1]


def distance_units(geometry: RasterGeometry) -> str:
    """Between the places of ``cell_places``."""
    return "km" if geometry.spherical or geometry.angle else geometry.grid.units


def cell_places(geometry: RasterGeometry, window: tuple[slice, slice] = (slice(None),) * 2) -> Places:
    """The centres of a raster's cells, row by row."""
    y, x = (centres[window].ravel() for centres in np.broadcast_arrays(*geometry.centres()))
    return Places(np.column_stack([x, y]) * (geometry.angle or 1), geometry.spherical or bool(geometry.angle))
