"""An array of stations, as rows on a graph."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from geogmrf.io.attributes import quantity_of, variable_attributes
from geogmrf.io.encodings import writable
from geogmrf.io.graph import Graph
from geogmrf.io.rasters.crs import grid_mapping_name
from geogmrf.io.stacks import Stacked
from geogmrf.io.stations.reading import Stations, station_geometry
from geogmrf.io.tables.columns import refuse_empty_covariates
from geogmrf.io.tables.source import FrameSource
from geogmrf.model.observations import Observations

if TYPE_CHECKING:
    from pyproj import CRS
    from shapely import Geometry


class StationSource(Stacked):
    """Each slice has a row for every station. Those without a position take no part, and come back as NaN."""

    def __init__(
        self, stations: Stations, *, graph: Graph | None = None, covariates: Any = None, noise_std: Any = None
    ) -> None:
        self.array, self.dim, self.stack = stations.array, stations.dim, stations.stack
        self._places = _places(stations, graph)
        self.graph, rows = self._places.graph, self._places.rows
        columns = {name: column[:, rows] for name, column in stations.covariates(covariates).items()}
        refuse_empty_covariates(columns)
        self.covariate_names, noise = tuple(columns), stations.noise(noise_std)
        self.slices = [
            Observations(
                values[rows],
                self._places.slices[0].nodes,
                np.column_stack([column[i] for column in columns.values()]) if columns else None,
                noise[i, rows] if isinstance(noise, np.ndarray) else noise,
            )
            for i, values in enumerate(stations.values)
        ]

    @property
    def crs(self) -> "CRS | None":
        return self._places.crs

    def _narrow(self, indexers: Mapping[str, Any], numbers: list[int]) -> None:
        self.array = self.array.isel(indexers)

    def wrap(self, variables: Mapping[str, NDArray[Any]]) -> xr.Dataset:
        quantity, mapping = quantity_of(self.array), grid_mapping_name(self.array)
        shape, labelled = (*self.stack.shape, self.array.sizes[self.dim]), {}
        for name, rows in variables.items():
            data = np.zeros(shape, bool) if rows.dtype == bool else np.full(shape, np.nan, self.array.dtype)
            data[..., self._places.rows] = rows.reshape(*self.stack.shape, -1)
            attributes = variable_attributes(name, quantity)
            encoding = {} if mapping is None else {"grid_mapping": mapping}
            variable = xr.Variable((*self.stack.dims, self.dim), data, attributes, encoding)
            labelled[name] = variable.transpose(*self.array.dims)
        result = xr.Dataset(labelled, self.array.coords)
        for label, held in result.coords.variables.items():
            fit_to_write = writable(self.array[label].variable)
            held.attrs, held.encoding = fit_to_write.attrs, fit_to_write.encoding
            if held.attrs.get("cf_role") == "timeseries_id":
                result.attrs["featureType"] = "timeSeries"
        return result

    def locate(self, place: Any) -> int:
        return self._places.locate(place)

    def place(self, row: int) -> Any:
        return self._places.place(row)

    def areas(self, region: "Geometry | None") -> NDArray[np.float64]:
        return self._places.areas(region)


def _places(stations: Stations, graph: Graph | None) -> FrameSource:
    """A table with a row for each station, which answers all that does not depend on the date."""
    size, labels = stations.values.shape[1], stations.array.indexes.get(stations.dim)
    if graph is not None and size != graph.index.size:
        raise ValueError(
            f"There are {size} places along {stations.dim!r}, for a graph of {graph.index.size} nodes. "
            "Give one for each node, with NaN where it has no values."
        )
    if labels is None:
        labels = pd.RangeIndex(size) if graph is None else graph.index
    table = pd.DataFrame({"the array": np.where(np.isnan(stations.values).all(axis=0), np.nan, 0)}, labels)
    geometry = (
        stations.required_geometry() if graph is None else station_geometry(stations.array, stations.dim)
    )
    if geometry is not None:
        table["geometry"] = geometry.values
    return FrameSource(table, "the array", graph=graph, time=False)
