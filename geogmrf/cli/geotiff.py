"""Write a result as a GeoTIFF, with a named band for each variable and slice."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import xarray as xr
from numpy.typing import NDArray
from rasterio.windows import Window

from geogmrf.cli.gdal_rasters import placed_or_not
from geogmrf.cli.geotiff_layout import Layout, layout_of
from geogmrf.cli.large import CHUNK

_CREATION_OPTIONS = {"compress": "deflate", "tiled": True, "interleave": "band", "bigtiff": "IF_SAFER"}


def is_geotiff(path: Path) -> bool:
    return path.suffix.lower() in (".tif", ".tiff")


class _Blocks:
    """Writes blocks of bands, and remembers enough to tell whether a file holds them."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._written: list[tuple[int, Window, int]] = []

    def __setitem__(self, key: tuple[slice, ...], block: NDArray[Any]) -> None:
        window = Window.from_slices(*key[1:])
        for band, values in enumerate(np.ascontiguousarray(block), key[0].start + 1):
            self._file.write(values, band, window)
            self._written.append((band, window, _checksum(values)))

    def are_in(self, file: Any) -> bool:
        return all(_checksum(file.read(band, window=window)) == own for band, window, own in self._written)


def _checksum(values: NDArray[Any]) -> int:
    # GDAL stores a tile of only nodata with a NaN of its own.
    return zlib.crc32(np.where(np.isnan(values), np.nan, values).data)


def write(result: xr.Dataset, path: Path, layout: Layout | None = None, units: Any = None) -> None:
    """All of ``filled`` comes first. ``units`` are the input's, which may have one for each band."""
    layout = layout or layout_of(result["filled"])
    arrays = [array.isel(layout.order).transpose(..., *layout.dims) for array in result.values()]
    height, width = arrays[0].shape[-2:]
    stack = np.concatenate([array.data.reshape(-1, height, width) for array in arrays]).astype(
        result["filled"].dtype
    )
    bands = [band for array in arrays for band in _band_labels(array, units)]
    profile = {"count": len(stack), "height": height, "width": width, "dtype": stack.dtype, "nodata": np.nan}
    with placed_or_not():
        with rasterio.open(
            path, "w", driver="GTiff", **profile, **layout.profile, **_CREATION_OPTIONS
        ) as file:
            # Readers put the bands' descriptions in the place of their long names.
            file.update_tags(**result.attrs, geogmrf_long_name=result["posterior_mean"].attrs["long_name"])
            for number, (description, tags) in enumerate(bands, 1):
                file.set_band_description(number, description)
                file.set_band_unit(number, tags.get("units", ""))
                file.update_tags(number, **tags)
            blocks = _Blocks(file)
            if result.chunks:
                # Chunks that straddle the file's tiles would have them compressed and stored twice.
                stack.rechunk((1, CHUNK, CHUNK)).store(blocks, lock=True)  # type: ignore[attr-defined]
            else:
                blocks[slice(0, len(stack)), slice(0, height), slice(0, width)] = stack
        _verify(path, blocks, layout)


def _band_labels(array: xr.DataArray, units: Any) -> Iterator[tuple[str, dict[str, str]]]:
    """Each slice's description and tags, which tell its time, depth and so on."""
    dims, shape = array.dims[:-2], array.shape[:-2]
    for number, place in enumerate(np.ndindex(shape)):
        labels = {
            name: own.values[place[dims.index(own.dims[0])]]
            for name, own in array.coords.items()
            if own.ndim == 1 and own.dims[0] in dims
        }
        tags = {f"geogmrf_{dim}": str(label) for dim, label in labels.items()}
        tags |= {str(key): str(value) for key, value in array.attrs.items()}
        if isinstance(units, tuple) and units[number] and array.name != "is_observed":
            tags["units"] = units[number]
        yield (f"{array.name}_{number + 1}" if np.prod(shape) > 1 else str(array.name)), tags


def _verify(path: Path, blocks: _Blocks, layout: Layout) -> None:
    """GDAL writes much of a file on closing it, and then a failure is only logged."""
    try:
        with rasterio.open(path) as file:
            has_crs = bool(file.crs or file.gcps[1] or not layout.profile.get("crs"))
            is_complete = has_crs and all(file.descriptions) and blocks.are_in(file)
    except rasterio.errors.RasterioError:
        is_complete = False
    if not is_complete:
        raise OSError("GDAL left it incomplete")
