"""Choose what ``geogmrf fill`` fills of a Dataset, and write the result as NetCDF or Zarr."""

import asyncio
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from geogmrf.io.datasets import raster_names, with_context
from geogmrf.io.quantities import why_no_average


def name_to_fill(
    dataset: xr.Dataset, variable: Hashable | None, companions: dict[str, Any], takes_one: bool
) -> Hashable | None:
    """None for the whole Dataset: it has several rasters, or classes and the like to pass through."""
    if variable is not None:
        return variable
    name, *others = raster_names(dataset, companions)
    roles = [
        part for part in (*companions.values(), *(companions["covariates"] or ())) if isinstance(part, str)
    ]
    passed = [
        own
        for own, array in dataset.items()
        if array.ndim >= 2 and own not in roles and why_no_average(array)
    ]
    return None if others or (passed and not takes_one) else name


def declare_nodata(
    dataset: xr.Dataset, name: Hashable | None, companions: dict[str, Any], nodata: float
) -> None:
    for own in raster_names(dataset, companions) if name is None else [name]:
        add_nodata(dataset[own], nodata, as_given=True)


def add_nodata(array: xr.DataArray, stored: float, as_given: bool) -> None:
    """Declare a stored number to be a gap. With ``as_given``, also where it is the unpacked value."""
    for key in ("nodata", "fill_value") if as_given else ("nodata",):
        array.attrs[key] = [*np.ravel(array.attrs.get(key, ())), stored]


def write(result: xr.Dataset, path: Path, context: xr.Dataset | None = None) -> None:
    """``context`` is the Dataset of which one variable was filled."""
    result = result if context is None else with_context(result, context)
    if path.suffix.lower() == ".zarr":
        _write_zarr(result, path)
        return
    for array in result.values():
        if array.ndim and array.dtype.kind in "biuf":
            array.encoding |= {
                "zlib": True,
                "complevel": 1,
                "chunksizes": array.chunks and array.data.chunksize,
            }
    result.to_netcdf(path, engine="netcdf4")


def _write_zarr(result: xr.Dataset, path: Path) -> None:
    from zarr.core.sync import sync

    async def others_finished() -> None:
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

    # Zarr 3 specifies text only of variable length.
    labels = {name: own.variable for name, own in result.coords.items() if own.dtype.kind == "U"}
    result = result.assign_coords({name: own.compute().astype(object) for name, own in labels.items()})
    try:
        result.to_zarr(path, consolidated=False)
    except BaseException:
        # Zarr raises at the first failure. Its other writes go on, and would bring the draft back.
        sync(others_finished())
        raise
