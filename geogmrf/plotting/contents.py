"""Recognise a result in whatever form a file gave it back, and tell what it is a result of."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from geogmrf.io.attributes import PER_EXPOSURE, RESULT_NAMES, variable_attributes
from geogmrf.io.base import Result
from geogmrf.io.rasters.crs import select_raster
from geogmrf.plotting.drawing.layout import Layout
from geogmrf.plotting.drawing.raster_layout import RasterLayout
from geogmrf.plotting.series import Series
from geogmrf.transforms import Transform, get_transform


@dataclass(frozen=True)
class Quantity:
    """What was measured."""

    name: str
    units: str
    transform: Transform | None
    """None if the result has lost the record of how it was made."""
    is_rate: bool = False
    """Of counts, over their exposure."""

    def with_units(self, label: str) -> str:
        return f"{label} ({self.units})" if label and self.units else label or self.units


def result_in(data: Any, column: Hashable | None) -> "Result | None":
    """The result of ``column`` under the usual variable names. None for data that hold none."""
    if isinstance(data, xr.Dataset) and list(data) == ["band_data"]:
        data = data["band_data"]
    if isinstance(data, xr.DataArray):
        return _from_bands(data)
    if not isinstance(data, xr.Dataset | pd.DataFrame):
        return None
    if "posterior_mean" in data and (column is None or str(column) == _filled_column(data)):
        return data
    return _one_of_several(data, column) if isinstance(data, xr.Dataset) else None


def layout_of(result: Result, *, mercator: bool = False, label: Any = None) -> Layout:
    is_bare = isinstance(result, xr.Dataset) and len(result.sizes) == 1 and not result.coords
    if not is_bare and Series.of(result) is not None:
        raise ValueError(
            "The interactive map takes neither an array of stations nor a table with several dates. Fill "
            "with grid= for a stack of maps, pass a table of one date, or draw a date with geogmrf.plot."
        )
    if isinstance(result, xr.Dataset) and result[_main_variable(result)].ndim > 1:
        return RasterLayout(select_raster(result, _main_variable(result)), mercator=mercator)
    if hasattr(result, "crs") and isinstance(result, pd.DataFrame):
        from geogmrf.plotting.drawing.table_layout import TableLayout

        return TableLayout(result, mercator=mercator, label=label)
    raise ValueError(
        "These values have no positions. A map needs a raster, or a GeoDataFrame of polygons or points."
    )


def quantity_in(result: Result, units: str | None = None) -> Quantity:
    """``units`` take the place of the result's own."""
    if isinstance(result, xr.Dataset):
        main = _main_variable(result)
        attributes = result[main].attrs
        named = re.fullmatch(
            _long_name_pattern(main),
            str(result.attrs.get("geogmrf_long_name") or attributes.get("long_name", "")),
        )
        name = named[1] if named and named[1] != "the field" else ""
    else:
        attributes, name = result.attrs, _filled_column(result)
    units = str(attributes.get("units") or "") if units is None else units
    # Every result records its seed, but only a transformed one its transform.
    is_recorded = {"geogmrf_seed", "geogmrf_transform"} & result.attrs.keys()
    transform = get_transform(result.attrs.get("geogmrf_transform")) if is_recorded else None
    if is_rate := "exposure" in str(result.attrs.get("geogmrf_other_inputs")):
        name = f"rate of {name}" if name else "rate"
        units = units or f"per unit of {result.attrs.get('geogmrf_exposure', 'exposure')}"
    return Quantity(name, "" if units == "1" else units, transform, is_rate)


def _filled_column(result: Result) -> str:
    """As recorded, or else the column that ``filled`` repeats where it was observed."""
    if "geogmrf_column" in result.attrs or isinstance(result, xr.Dataset):
        return str(result.attrs.get("geogmrf_column", ""))
    if not {"filled", "is_observed"} <= set(result.columns):
        return ""
    observed = result["is_observed"].to_numpy(float, na_value=0) == 1
    filled = result["filled"].to_numpy(float, na_value=np.nan)[observed]
    matches = {}
    for name, column in result.select_dtypes(["number", "object", "string"]).items():
        values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
        if name not in RESULT_NAMES and observed.any() and np.allclose(values[observed], filled, 1e-6, 0):
            matches[str(name)] = np.isnan(values).sum()
    # Beside a column of true values, it is the one with the gaps.
    return max(matches, key=matches.__getitem__, default="")


def _from_bands(raster: xr.DataArray) -> xr.Dataset | None:
    """A result from a GeoTIFF, whose bands are described by the variables' names or long names."""
    descriptions = raster.attrs.get("long_name")
    if "band" not in raster.dims or not isinstance(descriptions, tuple):
        return None
    parts = {}
    for name in RESULT_NAMES:
        pattern = rf"{name}(?:_\d+)?|{_long_name_pattern(name)}"
        if bands := [band for band, text in enumerate(descriptions) if re.fullmatch(pattern, str(text))]:
            part = raster.isel(band=bands if len(bands) > 1 else bands[0]).drop_vars("band", errors="ignore")
            # rioxarray gives a tuple with an entry for each band, where they differ.
            own = {
                key: value[bands[0]]
                for key in ("long_name", "units")
                if isinstance(value := raster.attrs.get(key), tuple)
            }
            parts[name] = part.assign_attrs(own)
    return xr.Dataset(parts, attrs=_provenance(raster)) if "posterior_mean" in parts else None


def _one_of_several(data: xr.Dataset, column: Hashable | None) -> xr.Dataset | None:
    """From the result of a whole Dataset, where each name starts with its variable's."""
    suffix = "_posterior_mean"
    names = [str(name).removesuffix(suffix) for name in data.data_vars if str(name).endswith(suffix)]
    if column is None and len(names) > 1:
        raise ValueError(f"The result holds several variables. Name one of {names} after it.")
    if not names or (column is not None and column not in names):
        return None
    prefix = names[0] if column is None else column
    parts = {
        name: select_raster(data, f"{prefix}_{name}") for name in RESULT_NAMES if f"{prefix}_{name}" in data
    }
    return xr.Dataset(parts, attrs=_provenance(parts.get("filled", parts["posterior_mean"])))


def _provenance(array: xr.DataArray) -> dict[str, Any]:
    return {key: value for key, value in array.attrs.items() if key.startswith("geogmrf_")}


def _long_name_pattern(name: str) -> str:
    return variable_attributes(name, {"long_name": "(.*?)"})["long_name"] + f"(?:{PER_EXPOSURE})?"


def _main_variable(result: xr.Dataset) -> str:
    return "posterior_mean" if "posterior_mean" in result else "filled"
