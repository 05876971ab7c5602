"""Tell a result from data with gaps, and bring either into the form that the map shows."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from geogmrf.adapters.base import Result
from geogmrf.graphs.raster_crs import select_raster
from geogmrf.maps.drawing.atlas import Atlas, FrameAtlas, RasterAtlas
from geogmrf.posterior import Posterior
from geogmrf.problem import Options
from geogmrf.reopening import posterior_of

VARIABLES = ("filled", "posterior_mean", "posterior_std", "predictive_std", "is_observed")


@dataclass(frozen=True, eq=False)
class Opened:
    result: Result
    """For data with gaps: only the observations, as ``filled`` and ``is_observed``."""
    posterior: Posterior | None = None
    needs_fit: bool = field(default=False, kw_only=True)


def open_data(data: Any, column: Hashable | None, keywords: Mapping[str, Any]) -> Opened:
    if isinstance(data, Posterior):
        data = data.result()
    result = _result_in(data, column)
    if result is None:
        source = Options(**{k: v for k, v in keywords.items() if k != "std_error"}).source(data, column)
        values = np.stack([one.values for one in source.slices])
        return Opened(source.wrap({"filled": values, "is_observed": ~np.isnan(values)}), needs_fit=True)
    if keywords:
        raise TypeError(f"{list(keywords)} would steer a fit, but this is a result already. Leave them out.")
    return Opened(result, posterior_of(result))


def _result_in(data: Any, column: Hashable | None) -> "Result | None":
    if not isinstance(data, xr.Dataset | pd.DataFrame):
        return None
    if "posterior_mean" in data and column is None:
        return data
    if isinstance(data, pd.DataFrame):
        return None
    suffix = "_posterior_mean"
    names = [str(name).removesuffix(suffix) for name in data.data_vars if str(name).endswith(suffix)]
    if column is None and len(names) > 1:
        raise ValueError(f"The result holds several variables. Name one of {names}: explore(result, name).")
    if not names or (column is not None and column not in names):
        return None
    prefix = names[0] if column is None else column
    parts = {
        name: select_raster(data, f"{prefix}_{name}") for name in VARIABLES if f"{prefix}_{name}" in data
    }
    made = parts.get("filled", parts["posterior_mean"]).attrs
    return xr.Dataset(parts, attrs={key: value for key, value in made.items() if key.startswith("geogmrf_")})


def atlas_of(result: Result, *, mercator: bool) -> Atlas:
    if isinstance(result, xr.Dataset) and result[_main_variable(result)].ndim > 1:
        return RasterAtlas(select_raster(result, _main_variable(result)), mercator=mercator)
    if hasattr(result, "crs") and isinstance(result, pd.DataFrame):
        return FrameAtlas(result, mercator=mercator)
    raise ValueError(
        "These values have no positions to map. Explore a raster, or a GeoDataFrame of polygons or points."
    )


def quantity_in(result: Result) -> tuple[str, str]:
    """The name of what was measured, and its units."""
    if not isinstance(result, xr.Dataset):
        return str(result.attrs.get("geogmrf_column", "")), ""
    attributes = result[_main_variable(result)].attrs
    name = (
        str(attributes.get("long_name", "")).removeprefix("posterior mean of ").removesuffix(", gaps filled")
    )
    units = str(attributes.get("units", ""))
    return "" if name == "the field" else name, "" if units == "1" else units


def _main_variable(result: xr.Dataset) -> str:
    return "posterior_mean" if "posterior_mean" in result else "filled"
