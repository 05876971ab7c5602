"""The raster that points are interpolated onto."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from geogmrf.geometry.features import Features
from geogmrf.geometry.shapes import as_shapes
from geogmrf.geometry.sphere import TURN, compact_longitudes
from geogmrf.io.cleaning import clean
from geogmrf.io.rasters.axes import spatial_dims
from geogmrf.io.rasters.crs import select_raster
from geogmrf.io.rasters.georeference import georeferenced
from geogmrf.io.tables.columns import refuse_too_many

if TYPE_CHECKING:
    from geopandas import GeoSeries


def blank_raster(grid: Any, points: "GeoSeries", covariates: Any, domain: Any) -> tuple[xr.DataArray, Any]:
    """Zeros on the cells of a template or a resolution, and the covariates with any names looked up."""
    names = [covariates] if isinstance(covariates, str) else covariates
    if isinstance(names, list | tuple) and any(isinstance(name, str) for name in names):
        if not isinstance(grid, xr.Dataset):
            raise TypeError(
                "With grid=, a covariate is needed in every cell, so a column will not do. "
                "Pass it as a raster on that grid."
            )
        covariates = [select_raster(grid, name) if isinstance(name, str) else name for name in names]
    if isinstance(grid, xr.Dataset):
        rasters = [name for name, array in grid.data_vars.items() if array.ndim >= 2]
        largest = max(rasters, key=lambda name: grid[name].size, default=None)
        grid = (
            select_raster(grid, largest)
            if largest is not None
            else select_raster(grid.assign(blank=xr.DataArray(0.0, grid.coords, list(grid.sizes))), "blank")
        )
    if not isinstance(grid, xr.DataArray) or grid.ndim == 0:
        if isinstance(domain, str):
            raise ValueError(
                f"domain={domain!r} needs a template raster with gaps, and grid= is a cell size. "
                "Pass polygons as the domain, or leave it out."
            )
        return _covering(points, _resolution(grid), domain), covariates
    grid = georeferenced(grid)
    horizontal = spatial_dims(grid)
    template = grid.isel({dim: 0 for dim in grid.dims if dim not in horizontal})
    template = template.drop_vars([dim for dim in grid.dims if dim not in horizontal], errors="ignore")
    refuse_large_grid(template.size)
    blank = xr.DataArray(np.zeros(template.shape), template.coords, template.dims)
    if isinstance(domain, str):  # Holes are those in the template's own values.
        blank = blank.where(clean(template).variable.notnull())
    blank.encoding = {key: name for key, name in grid.encoding.items() if key == "grid_mapping"}
    return blank, covariates


def refuse_large_grid(n_cells: int) -> None:
    refuse_too_many(n_cells, "cells", "Use larger cells, or a smaller area.")


def _resolution(grid: Any) -> NDArray[np.float64]:
    steps = np.asarray(grid) if np.shape(grid) in ((), (2,)) else np.zeros(0, bool)
    if steps.dtype.kind not in "iuf":
        raise TypeError(f"grid= takes a template raster, a cell size or (dx, dy), not {grid!r:.60}.")
    if not (np.isfinite(steps) & (steps > 0)).all():
        raise ValueError(f"The cell size must be positive, in the units of the coordinates, not {grid}.")
    return np.broadcast_to(steps.astype(np.float64), 2)


def _covering(points: "GeoSeries", steps: NDArray[np.float64], domain: Any) -> xr.DataArray:
    """A north-up raster over the shapes and any domain, with edges at multiples of the cell size."""
    import shapely

    features = Features.read(points)
    is_area = shapely.get_dimensions(features.shapes) == 2
    corners = shapely.get_coordinates(features.shapes[is_area])
    xy = np.vstack([features.centres.xy[features.centres.is_known], corners]) / features.angle
    in_degrees = features.lonlat and features.angle == 1
    if not xy.size:
        raise ValueError("No row has a position. Give at least one row a geometry.")
    if (
        hasattr(domain, "geometry")
        or shapely.is_geometry(domain if isinstance(domain, list) else [domain]).any()
    ):
        xy = np.vstack([xy, shapely.get_coordinates(as_shapes(domain, points.crs))])
    if in_degrees:
        xy[:, 0] = compact_longitudes(xy[:, 0])
    first = np.floor(xy.min(axis=0) / steps)
    counts = np.maximum(np.ceil(xy.max(axis=0) / steps) - first, 1)
    if counts.min() < 2 and counts.max() < 3:
        raise ValueError(
            f"Cells of {steps[0]:g} are as large as the points' extent, {np.ptp(xy, axis=0).max():g}. "
            "Give the cell size in the units of the coordinates: degrees for longitude and latitude."
        )
    refuse_large_grid(int(counts[0]) * int(counts[1]))
    x, y = (
        (start + 0.5 + np.arange(count)) * step
        for start, count, step in zip(first, counts, steps, strict=True)
    )
    if in_degrees:
        x, y = x[x < x[0] + TURN - steps[0] / 2], y[np.abs(y) <= 90]
    coords: dict[str, Any] = {"y": ("y", y[::-1], {}), "x": ("x", x, {})}
    if points.crs is not None:
        for attributes in points.crs.cs_to_cf():
            if attributes.get("axis") in ("X", "Y"):
                coords[attributes["axis"].lower()][2].update(attributes)
        coords["spatial_ref"] = (), 0, points.crs.to_cf()
    return xr.DataArray(np.zeros((y.size, x.size)), coords, ("y", "x"))
