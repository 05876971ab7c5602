"""Read a labelled raster's geometry, and go between its layout and the canonical one of a Grid."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from geogmrf.geometry.grid import Grid
from geogmrf.geometry.sphere import KM_PER_DEGREE
from geogmrf.io.rasters.axes import (
    Axis,
    as_indexer,
    is_geographic,
    is_in_degrees,
    planar_coordinates,
    read_axis,
    spatial_dims,
)
from geogmrf.io.rasters.crs import MERCATOR_UNITS, crs_units, degrees_per_unit, grid_mapping_name, read_crs
from geogmrf.io.rasters.curvilinear import read_curvilinear
from geogmrf.io.rasters.domain import read_domain
from geogmrf.io.rasters.georeference import georeferenced
from geogmrf.io.rasters.matching import Order, order_by_place
from geogmrf.io.rasters.placement import Placement, counts_pixels, geotransform, has_only_rpcs, read_placement

if TYPE_CHECKING:
    from pyproj import CRS


@dataclass(frozen=True, eq=False)
class RasterGeometry:
    """A Grid, and how the user's raster lies on it.

    The canonical layout is (..., y, x) with both ascending. Global longitudes start at the dateline
    and have no repeated column. Both mappings are lazy on Dask arrays.
    """

    grid: Grid
    y: Axis
    x: Axis
    labels: xr.Dataset
    """The user's horizontal coordinates and CRS, in the user's layout."""
    dims: tuple[Hashable, ...]
    """All of the raster's dimensions, in the user's order."""
    spherical: bool
    """Whether coordinates are longitude and latitude."""
    planes: tuple[Hashable, Hashable] | None = None
    """The names of the two-dimensional (y, x) coordinates of a curvilinear grid."""
    placement: Placement | None = None
    """Gives them for a raster that has none of its own. ``planes`` then names its dimensions."""
    is_placed: bool = True
    """False if the centres only count cells."""
    angle: float | None = None
    """The degrees in a unit of a geographic CRS that has another, such as grads. It is not ``spherical``."""

    @property
    def coords(self) -> xr.Dataset:
        """The coordinates and CRS in the canonical layout."""
        order = {axis.dim: axis.positions() for axis in (self.y, self.x)}
        ordered = self.labels.isel(order, missing_dims="ignore")
        return ordered.transpose(self.y.dim, self.x.dim, missing_dims="ignore")

    @cached_property
    def crs(self) -> "CRS | None":
        """The declared system, in the units of the axes: coordinates in km need no scaling."""
        return read_crs(self.labels)

    @property
    def place_crs(self) -> "CRS | None":
        """The system of ``centres``. Longitude and latitude with no stated datum are WGS 84."""
        y, x = (self.labels.get(name) for name in self.planes or (self.y.dim, self.x.dim))
        has_axes = y is not None and x is not None and self.placement is None
        if has_axes and counts_pixels(_mapping(self.labels), np.asarray(y), np.asarray(x)):
            return None
        is_rotated = y is not None and (y.name == "rlat" or y.attrs.get("standard_name") == "grid_latitude")
        if not self.spherical or (is_rotated and self.crs is None):
            return self.crs
        is_true = self.planes is not None and x is not None and is_geographic(x, "x")
        if self.crs is not None and self.crs.is_geographic:
            return self.crs.source_crs if is_true and self.crs.is_derived else self.crs
        import pyproj

        return pyproj.CRS.from_epsg(4326)

    def centres(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The (y, x) of every cell, as canonical arrays that broadcast to the grid's shape."""
        if self.placement is not None:
            return self.placement(self.y.centres[:, None], self.x.centres[None, :])
        if self.planes is None:
            return self.y.centres[:, None], self.x.centres[None, :]
        y, x = (self.coords[name].values.astype(np.float64) for name in self.planes)
        return y, x

    def centres_at(
        self, positions: Mapping[Hashable, NDArray[np.intp]]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The (y, x) of some cells, given by their positions along the user's dimensions."""
        rows, columns = (axis.cells[positions[axis.dim]] for axis in (self.y, self.x))
        if self.placement is not None:
            return self.placement(self.y.centres[rows], self.x.centres[columns])
        y, x = np.broadcast_arrays(*self.centres())
        return y[rows, columns], x[rows, columns]

    def to_canonical(self, array: xr.DataArray) -> xr.DataArray:
        """Reorder an array laid out as the raster is, dropping its horizontal coordinates.

        A repeated seam column gives the mean of its values, or for a mask their union.
        """
        rows = self._unlabelled(array).transpose(..., self.y.dim, self.x.dim)
        rows = rows.isel({self.y.dim: as_indexer(self.y.positions())})
        first = rows.isel({self.x.dim: as_indexer(self.x.positions())})
        if not self.x.repeats:
            return first
        last = rows.isel({self.x.dim: self.x.positions(last=True)})
        return first | last if array.dtype == bool else first.fillna(last) / 2 + last.fillna(first) / 2

    def from_canonical(self, array: xr.DataArray) -> xr.DataArray:
        """Give a canonical array the user's layout and coordinates. New dimensions come first."""
        order = {axis.dim: as_indexer(axis.cells) for axis in (self.y, self.x)}
        restored = self._unlabelled(array).isel(order).assign_coords(self.labels.coords)
        return restored.transpose(..., *(dim for dim in self.dims if dim in array.dims))

    def align(self, other: Any, role: str) -> xr.DataArray:
        """Lay a companion array out as the raster is, by its coordinates where it has them."""
        axes = (self.y, self.x)
        if not isinstance(other, xr.DataArray):
            other = np.ma.filled(other.astype(float), np.nan) if np.ma.isMA(other) else np.asarray(other)
            horizontal = [dim for dim in self.dims if dim in (self.y.dim, self.x.dim)]
            if other.ndim not in (2, len(self.dims)):
                raise ValueError(f"{role} has shape {other.shape}. Give it the raster's dimensions.")
            other = xr.DataArray(other, dims=horizontal if other.ndim == 2 else self.dims)
        given, dims = other, [axis.dim for axis in axes]
        their_dims = dict(
            zip(dims, dims if set(dims) <= set(other.dims) else spatial_dims(other), strict=True)
        )
        other = other.rename({theirs: ours for ours, theirs in their_dims.items() if theirs != ours})
        order, shares_axes = {}, True
        for axis in axes:
            if other.sizes[axis.dim] != axis.cells.size:
                raise _another_grid(role, f"they differ along {axis.dim!r}")
            order[axis.dim] = np.arange(axis.cells.size)
            if axis.dim in other.coords and axis.dim in self.labels.coords:
                order[axis.dim] = self._matching_order(other[axis.dim].values, axis, role)
            else:
                shares_axes = False
        if self._is_placed_otherwise(given, shares_axes):
            order = self._order_by_place(given, order, their_dims, role)
        other = other.isel({dim: as_indexer(positions) for dim, positions in order.items()})
        strangers = [dim for dim in other.dims if dim not in self.dims]
        if any(other.sizes[dim] > 1 for dim in strangers):
            raise ValueError(f"{role} has dimensions {strangers} that the raster lacks. Select one slice.")
        return self._unlabelled(other.squeeze(strangers, drop=True))

    def _matching_order(self, labels: NDArray[Any], axis: Axis, role: str) -> NDArray[np.intp]:
        if np.array_equal(labels, self.labels[axis.dim].values):
            return np.arange(labels.size)
        is_angle = self.spherical and self.planes is None
        theirs = read_axis(
            axis.dim,
            labels,
            longitude=is_angle and axis is self.x,
            latitude=is_angle and axis is self.y,
        )
        tolerance = 0.1 * np.nan_to_num(axis.step)
        if theirs.size != axis.size or not np.allclose(theirs.centres, axis.centres, 1e-7, tolerance):
            raise _another_grid(role, f"they differ along {axis.dim!r}")
        return theirs.positions()[axis.cells]

    def _is_placed_otherwise(self, other: xr.DataArray, shares_axes: bool) -> bool:
        """Whether anything but the axes that were matched may tell where a companion lies."""
        labels = _labels(georeferenced(other))
        if not self.is_placed or not labels.coords or labels.identical(self.labels):
            return False
        return not shares_axes or bool(_mapping(labels)) or planar_coordinates(other) is not None

    def _order_by_place(
        self, other: xr.DataArray, order: Order, their_dims: Mapping[Hashable, Hashable], role: str
    ) -> Order:
        theirs = read_geometry(other)
        if not theirs.is_placed:
            return order
        if (found := order_by_place(self, theirs, order, their_dims)) is None:
            raise _another_grid(role, "its CRS, transform or coordinates put its cells elsewhere")
        return found

    def _unlabelled(self, array: xr.DataArray) -> xr.DataArray:
        horizontal = {self.y.dim, self.x.dim}
        return array.drop_vars(
            [name for name, held in array.coords.items() if not held.dims or horizontal & set(held.dims)]
        )


def _another_grid(role: str, cause: str) -> ValueError:
    return ValueError(
        f"{role} is on another grid than the raster: {cause}. "
        "Match them first, with interp_like or rio.reproject_match."
    )


def read_geometry(raster: xr.DataArray, domain: Any = None) -> RasterGeometry:
    """Read cell sizes, directions and CRS from a raster's coordinates.

    ``domain`` is a mask, geometries, or "holes" for only the NaN cells that values enclose.
    """
    if not isinstance(raster, xr.DataArray):
        raise TypeError(f"A raster must be an xarray.DataArray, not {type(raster).__name__}.")
    if raster.size == 0:
        raise ValueError(f"The raster has no cells: its sizes are {dict(raster.sizes)}. Check the selection.")
    raster = georeferenced(raster)
    labels, declared, angle = _labels(raster), crs_units(raster), degrees_per_unit(raster)
    declared = declared if angle is None else "angles"
    geometry = _by_placement(raster, labels, declared) or _by_coordinates(raster, labels, declared)
    if angle is not None and geometry.is_placed:
        geometry = replace(geometry, grid=_measured_in_km(geometry, angle), angle=angle)
    if domain is None:
        return geometry
    return replace(geometry, grid=replace(geometry.grid, domain=read_domain(domain, raster, geometry)))


def _labels(raster: xr.DataArray) -> xr.Dataset:
    dims, mapping = spatial_dims(raster), grid_mapping_name(raster)
    kept = {
        name: held.variable
        for name, held in raster.coords.items()
        if name == mapping or (held.dims and set(held.dims) <= set(dims))
    }
    return xr.Dataset(coords=kept)


def _measured_in_km(geometry: RasterGeometry, angle: float) -> Grid:
    if geometry.placement is not None:
        return geometry.grid
    if geometry.planes is not None:
        y, x = (angle * centres for centres in geometry.centres())
        return read_curvilinear(geometry.planes, y, x, True, "km")[2]
    rows, columns = (
        replace(axis, centres=angle * axis.centres, step=angle * axis.step)
        for axis in (geometry.y, geometry.x)
    )
    return _regular_grid(rows, columns, True, "km")


def _mapping(labels: xr.Dataset) -> dict[Any, Any]:
    name = grid_mapping_name(labels)
    return {} if name is None else labels[name].attrs


def _by_placement(raster: xr.DataArray, labels: xr.Dataset, declared: str | None) -> RasterGeometry | None:
    """For a raster that only its grid mapping places."""
    mapping, dims = _mapping(labels), spatial_dims(raster)
    spherical = declared == "degrees" or has_only_rpcs(mapping)
    # Where only RPCs place a raster, rioxarray before 0.20 numbers its rows and columns.
    is_numbered = has_only_rpcs(mapping) and counts_pixels(mapping, *(raster[dim].values for dim in dims))
    placement = None if labels.dims and not is_numbered else read_placement(mapping, spherical)
    if placement is None:
        return None
    y, x = (
        read_axis(dim, raster[dim].values if is_numbered else np.arange(raster.sizes[dim]) + 0.5)
        for dim in dims
    )
    y, x = (replace(axis, step=_first_known(axis.step, 1.0)) for axis in (y, x))
    transform = None if "gcps" in mapping else geotransform(mapping)
    if transform is not None and transform[2] == transform[4] == 0:
        corner = np.zeros(1)
        axes = {y.dim: placement(y.centres, corner)[0], x.dim: placement(corner, x.centres)[1]}
        return _by_coordinates(raster.assign_coords(axes), labels, declared)
    return RasterGeometry(
        Grid((y.size, x.size)), y, x, labels, raster.dims, spherical, (y.dim, x.dim), placement
    )


def _by_coordinates(raster: xr.DataArray, labels: xr.Dataset, declared: str | None) -> RasterGeometry:
    y, x = (raster[dim] for dim in spatial_dims(raster))
    planes = planar_coordinates(raster)
    if planes is not None and _counts_cells(y) and _counts_cells(x):
        y, x = _separate(*planes)
    if counts_pixels(_mapping(labels), y.values, x.values):
        declared = None
    spherical = _is_spherical(raster, y, x, declared)
    units = _map_units(y, x, declared)
    if y.ndim == 2:
        rows, columns, grid = read_curvilinear(
            y.dims, y.values.astype(np.float64), x.values.astype(np.float64), spherical, units
        )
        return RasterGeometry(grid, rows, columns, labels, raster.dims, spherical, (y.name, x.name))
    rows = read_axis(y.dims[0], y.values, latitude=spherical)
    columns = read_axis(x.dims[0], x.values, longitude=spherical)
    rows = replace(rows, step=_first_known(rows.step, columns.step, 1.0))
    columns = replace(columns, step=_first_known(columns.step, rows.step))
    grid = _regular_grid(rows, columns, spherical, units)
    is_placed = y.name in raster.coords and x.name in raster.coords and (spherical or units != "cells")
    return RasterGeometry(grid, rows, columns, labels, raster.dims, spherical, is_placed=is_placed)


def _first_known(*steps: float) -> float:
    return next(step for step in steps if not np.isnan(step))


def _counts_cells(coordinate: xr.DataArray) -> bool:
    numbered = coordinate.dtype.kind in "iuf" and (np.abs(np.diff(coordinate.values)) == 1).all()
    return bool(numbered) and "units" not in coordinate.attrs


def _separate(y: xr.DataArray, x: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    """Reduce two-dimensional coordinates to axes if they are only a mesh of two."""
    for y_dim, x_dim in (y.dims, y.dims[::-1]):
        rows, columns = y.isel({x_dim: 0}), x.isel({y_dim: 0})
        if (y.variable == rows.variable).all() and (x.variable == columns.variable).all():
            return rows, columns
    return y, x


def _is_spherical(raster: xr.DataArray, y: xr.DataArray, x: xr.DataArray, declared: str | None) -> bool:
    if y.dtype.kind not in "iuf" or x.dtype.kind not in "iuf" or y.name not in raster.coords:
        return False
    if declared == "angles":  # rioxarray labels them as degrees.
        return False
    # Labels such as lon=range(500) count cells. A few overlapping columns are still longitudes.
    if np.abs(y.values).max() > 90.001 or np.ptp(x.values) > 375:
        return False
    if is_in_degrees(y) and is_in_degrees(x):
        return True
    if declared is not None:
        return declared == "degrees"
    # GDAL renames a NetCDF file's axes to x and y, and leaves their units in attributes like "lat#units".
    if any(str(key).endswith("#units") and str(v).startswith("degree") for key, v in raster.attrs.items()):
        return any(str(key).lower().startswith("lat") for key in raster.attrs)
    covers = [np.ptp(axis.values) * (1 + 1 / max(axis.size - 1, 1)) for axis in (y, x)]
    return bool(179.9 < covers[0] < 190 and 359.9 < covers[1] < 370)


def _map_units(y: xr.DataArray, x: xr.DataArray, declared: str | None) -> str:
    if "units" in x.attrs and declared != MERCATOR_UNITS:
        return str(x.attrs["units"]).replace("metre", "m")
    return declared or ("cells" if _counts_cells(y) and _counts_cells(x) else "map units")


def _regular_grid(y: Axis, x: Axis, spherical: bool, units: str) -> Grid:
    shape = (y.size, x.size)
    if not spherical:
        return Grid(shape, (y.step, x.step), units)
    # A row on a pole is half a cell high, so its middle lies a quarter of a cell from the pole.
    highest = 90 - y.step / 4
    row_width = np.cos(np.radians(np.clip(y.centres, -highest, highest)))
    if not y.is_even:  # All rows count as equally high, so each keeps its shape by its width.
        row_width *= y.step / np.gradient(y.centres)
    return Grid(shape, (y.step * KM_PER_DEGREE, x.step * KM_PER_DEGREE), "km", row_width, x.wraps)
