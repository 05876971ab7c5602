"""Results with a value for each place and date, of which a map can show only one date."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
import xarray as xr

from geogmrf.io.attributes import RESULT_NAMES
from geogmrf.io.base import Result
from geogmrf.io.rasters.crs import select_raster
from geogmrf.io.stations.recognition import station_dim
from geogmrf.io.tables.dates import TIME_ATTRIBUTE, read_dates, repeated_over

Stack = Mapping[Hashable, pd.Index]


class Series:
    """The result of an array of stations, or of a table with several dates."""

    def __init__(self, result: Result, along: Hashable) -> None:
        """``along`` is the dimension of the stations, or the column of the dates."""
        self._result, self._along = result, along

    @classmethod
    def of(cls, result: Result) -> "Series | None":
        if isinstance(result, xr.Dataset):
            along = station_dim(result["posterior_mean" if "posterior_mean" in result else "filled"])
        else:
            along = _date_column(result)
        return None if along is None else cls(result, along)

    @property
    def stack(self) -> Stack:
        if isinstance(self._result, xr.Dataset):
            return {
                dim: self._result.get_index(dim) for dim in self._result["filled"].dims if dim != self._along
            }
        return {"time": read_dates(self._result, self._along)[1].get_index("time")}

    def table(self, position: Mapping[Hashable, int]) -> pd.DataFrame:
        """The places on one date."""
        if isinstance(self._result, pd.DataFrame):
            numbers, stack = read_dates(self._result, self._along)
            return self._result[numbers == stack.isel(position).item()]
        import geopandas

        from geogmrf.io.stations.reading import station_geometry

        shown = self._result.isel(position)
        columns = {name: shown[name].values for name in RESULT_NAMES if name in shown}
        geometry = station_geometry(select_raster(shown, "filled"), self._along)
        table = (
            pd.DataFrame(columns) if geometry is None else geopandas.GeoDataFrame(columns, geometry=geometry)
        )
        table.attrs = shown.attrs
        return table


def _date_column(table: pd.DataFrame) -> Hashable | None:
    """If there are several dates. Where a file has lost the record, they show as differing answers."""
    if TIME_ATTRIBUTE in table.attrs:
        names = [name for name in (*table, *table.index.names) if str(name) == table.attrs[TIME_ATTRIBUTE]]
        return names[0] if names and read_dates(table, names[0])[1].size > 1 else None
    if "geogmrf_seed" in table.attrs or not hasattr(table, "crs") or "posterior_mean" not in table:
        return None
    places = table.geometry.bounds.groupby(["minx", "miny", "maxx", "maxy"]).ngroup().fillna(-1)
    numbers = places.to_numpy(np.int64)
    is_one_map = table["posterior_mean"].groupby(numbers).nunique().max() <= 1
    return None if is_one_map else repeated_over(table, numbers, ())
