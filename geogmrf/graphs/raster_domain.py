"""Turn what a user passes as ``domain=`` into a mask of the cells that belong to the field."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from geogmrf.graphs.raster_crs import as_shapes

if TYPE_CHECKING:
    from geogmrf.graphs.raster_geometry import RasterGeometry


def read_domain(domain: Any, raster: xr.DataArray, geometry: "RasterGeometry") -> NDArray[np.bool_] | None:
    """The canonical mask, or None if it holds every cell."""
    if isinstance(domain, str):
        if domain != "holes":
            raise ValueError(f"domain={domain!r} is not known. Pass a mask, geometries or 'holes'.")
        inside = _data_and_holes(raster, geometry)
    elif isinstance(domain, xr.DataArray) or (
        not hasattr(domain, "geometry") and np.asarray(domain).dtype.kind in "biuf"
    ):
        inside = _mask(domain, geometry)
    else:
        inside = _centres_within(domain, geometry)
    if not inside.any():
        raise ValueError("The domain holds no cell of the raster. Check its extent and its CRS.")
    return None if inside.all() else np.ascontiguousarray(inside)


def _mask(domain: Any, geometry: "RasterGeometry") -> NDArray[np.bool_]:
    mask = geometry.align(domain, "domain")
    if mask.dtype != bool:
        nodata = mask.attrs.get("_FillValue", 0)
        if mask.dtype.kind not in "iuf" or not (mask.isin([0, 1, nodata]) | mask.isnull()).all():
            raise ValueError("A domain mask must hold True and False, or 1 and 0. Compare it: mask == 1.")
        mask = mask == 1
    stack = geometry.to_canonical(mask).values.reshape(-1, *geometry.grid.shape)
    if (stack != stack[0]).any():
        raise ValueError("The domain differs from slice to slice. Fill each slice with its own domain.")
    return stack[0]


def _data_and_holes(raster: xr.DataArray, geometry: "RasterGeometry") -> NDArray[np.bool_]:
    from scipy import ndimage

    known = geometry.to_canonical(raster.notnull())
    mask = known.any(known.dims[:-2]).values
    if not geometry.grid.wraps:
        return ndimage.binary_fill_holes(mask)
    # The seam is no edge: walls close both ends of three copies, and the middle one is kept.
    width = mask.shape[1]
    walled = np.pad(np.tile(mask, 3), ((0, 0), (1, 1)), constant_values=True)
    return ndimage.binary_fill_holes(walled)[:, width + 1 : 2 * width + 1]


def _centres_within(domain: Any, geometry: "RasterGeometry") -> NDArray[np.bool_]:
    import shapely

    area = shapely.union_all(as_shapes(domain, geometry.place_crs))
    shapely.prepare(area)
    y, x = geometry.centres()
    if not geometry.spherical:
        return shapely.intersects_xy(area, x, y)
    west = area.bounds[0]
    return shapely.intersects_xy(
        area, np.where((x < west) | (x >= west + 360), (x - west) % 360 + west, x), y
    )
