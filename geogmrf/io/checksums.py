"""Checksums of a result, by which an edited one is told from the one that was computed."""

import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from geogmrf.io.attributes import RESULT_NAMES
from geogmrf.io.base import Result
from geogmrf.io.rasters.geometry import RasterGeometry


def fingerprint(result: Result) -> int:
    """Changes with any bit of a result's values, their units or their places. Added variables are ignored."""
    parts = _raster_parts(result) if isinstance(result, xr.Dataset) else _table_parts(result)
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part.encode() if isinstance(part, str) else _bytes(part), checksum)
    return checksum


def _bytes(array: Any) -> Any:
    array = np.ravel(array)
    return repr(array.tolist()).encode() if array.dtype.hasobject else array.view(np.uint8)


def _raster_parts(result: xr.Dataset) -> Iterator[Any]:
    for name in RESULT_NAMES:
        if name in result:
            yield from (f"{name} {result[name].dims} {result[name].attrs.get('units')}", result[name].values)
    for label in sorted(result.coords, key=str):
        held = result[label]
        yield from (f"{label} {held.attrs.get('units') if held.dims else held.attrs}", held.values)


def _table_parts(result: pd.DataFrame) -> Iterator[Any]:
    recorded = result.attrs.get("geogmrf_column"), result.attrs.get("geogmrf_time")
    names = [name for name in (*RESULT_NAMES, *recorded) if name in result]
    yield pd.util.hash_pandas_object(result.index).to_numpy()
    for name in names:
        column = result[name].to_numpy()
        yield pd.util.hash_array(column.ravel()) if column.dtype.hasobject else column
    if getattr(result, "active_geometry_name", None) in result:
        yield from (str(result.crs and result.crs.srs), result.geometry.values.bounds)


def slice_checksums(result: xr.Dataset, geometry: RasterGeometry) -> list[str]:
    """One for each variable of each slice, so that a selection of either can be checked too.

    They survive what files do to a raster: flips, single precision, and masks stored as numbers.
    """
    checksums: list[int] = []
    for name in (name for name in RESULT_NAMES if name in result):
        array = result[name] == 1 if name == "is_observed" else result[name]
        slices = geometry.to_canonical(array).values.reshape(-1, *geometry.grid.shape)
        # Each goes on from that of the slice's ``filled``, so slices cannot be mixed.
        starts = checksums[: len(slices)] or [0] * len(slices)
        for values, start in zip(slices, starts, strict=True):
            with np.errstate(over="ignore"):
                single = values.astype(np.float32, order="C")
            single[np.isnan(single)] = np.nan  # NaN has many bit patterns.
            checksums.append(zlib.crc32(single.data, zlib.crc32(name.encode(), start)))
    return [f"{checksum:08x}" for checksum in checksums]


def checksum_attribute(result: xr.Dataset, geometry: RasterGeometry, positions: Sequence[Any]) -> str:
    """The cell size, which files round and so cannot be summed, and then the checksums.

    ``positions`` are the slices' along each dimension of a stack.
    """
    (dy, dx), checksums = geometry.grid.cell_size, slice_checksums(result, geometry)
    return f"{dy:.9g} x {dx:.9g}: {' '.join([*checksums, *_of_order(checksums, positions)])}"


def _of_order(checksums: Sequence[str], positions: Sequence[Any]) -> list[str]:
    if not positions:
        return []
    filled = "".join(checksums[: len(positions[0])]).encode()
    return [f"{zlib.crc32(np.array(positions, np.float32).tobytes() + filled):08x}"]


def has_same_stack(
    result: xr.Dataset, geometry: RasterGeometry, positions: Sequence[Any], attribute: str
) -> bool:
    """Whether all slices are there, in their order and at their dates."""
    return _of_order(slice_checksums(result[["filled"]], geometry), positions) == attribute.split()[-1:]


def is_unedited(result: xr.Dataset, geometry: RasterGeometry, attribute: str) -> bool:
    sizes, checksums = attribute.split(": ")
    is_as_large = np.allclose(geometry.grid.cell_size, np.array(sizes.split(" x "), float), 1e-3, 0)
    return is_as_large and set(slice_checksums(result, geometry)) <= set(checksums.split())
