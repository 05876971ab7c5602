"""Choose the Source for whatever the user passed."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from geogmrf.io.attributes import quantity_of
from geogmrf.io.base import Source
from geogmrf.io.datasets import from_dataset
from geogmrf.io.graph import Graph
from geogmrf.io.nodes import NodeSource, as_data_array
from geogmrf.io.rasters.axes import has_map_axes
from geogmrf.io.rasters.source import RasterSource
from geogmrf.io.stations.recognition import station_dim


def open_source(
    data: Any,
    column: Hashable | None = None,
    *,
    graph: Graph | None = None,
    grid: Any = None,
    time: Hashable | None = None,
    covariates: Any = None,
    domain: Any = None,
    noise_std: Any = None,
) -> Source:
    """Check and lay out the data, without fitting or solving."""
    if graph is not None and not isinstance(graph, Graph):
        raise TypeError(f"graph= takes a geogmrf.Graph, not {type(graph).__name__}. See Graph.from_edges.")
    companions = {"covariates": covariates, "domain": domain, "noise_std": noise_std}
    if isinstance(data, pd.DataFrame):
        return _table_source(data, column, graph, grid, time, companions)
    others = data.data_vars if isinstance(data, xr.Dataset) else None
    data, companions = selected(data, column, grid, time, companions)
    if (dim := places_dim(data, graph)) is not None and (data.ndim > 1 or graph is None):
        return _station_source(data, dim, graph, grid, companions, others)
    _refuse("grid", grid, "stations or a table of points")
    if not isinstance(data, xr.DataArray | np.ndarray | pd.Series | list | tuple):
        raise TypeError(
            f"Cannot fill a {type(data).__name__}. Pass an xarray DataArray or Dataset, a GeoDataFrame "
            "and a column, or one-dimensional values and graph=."
        )
    if np.ndim(data) == 1 and graph is not None:
        _refuse("domain", companions.pop("domain"), "rasters")
        return NodeSource(data, graph, **companions)
    if not isinstance(data, xr.DataArray):
        if np.ndim(data) != 2:
            raise ValueError(
                f"An array of shape {np.shape(data)} is no raster. Pass graph= for values on nodes, "
                "or name the dimensions with xarray.DataArray."
            )
        data = as_data_array(data, ("y", "x"))
    return RasterSource(data, graph=graph, **companions)


def selected(
    data: Any, column: Hashable | None, grid: Any, time: Hashable | None, companions: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """The array to fill and its companions, from anything but a table."""
    _refuse("time", time, "a table, as an array has its dates along a dimension")
    if isinstance(data, xr.Dataset):
        # With a grid, the names of covariates and of a domain are not those of the stations' variables.
        own = companions if grid is None else {"noise_std": companions["noise_std"]}
        array, own = from_dataset(data, column, own)
        return array, companions | own
    if column is not None:
        raise TypeError(f"A name such as {column!r} selects from a Dataset or a table. Leave it out.")
    return data, companions


def places_dim(data: Any, graph: Graph | None) -> Hashable | None:
    """The dimension of a DataArray that lists stations, or the nodes of ``graph``."""
    if not isinstance(data, xr.DataArray):
        return None
    if (dim := station_dim(data)) is not None or not isinstance(graph, Graph) or has_map_axes(data):
        return dim
    dims = [dim for dim in data.dims if data.sizes[dim] == graph.index.size and dim != "time"]
    if len(dims) > 1:
        raise ValueError(f"Each of {dims} is as long as the graph. Rename the one of its nodes to 'node'.")
    return dims[0] if dims else None


def _station_source(
    array: xr.DataArray,
    dim: Hashable,
    graph: Graph | None,
    grid: Any,
    companions: dict[str, Any],
    others: Any,
) -> Source:
    from geogmrf.io.stations.reading import Stations

    stations = Stations(array, dim)
    if grid is not None:
        from geogmrf.io.tables.gridding import GriddedSource

        _refuse("graph", graph, "results without grid=")
        readings = stations.readings(companions.pop("noise_std"), others)
        return GriddedSource(readings, array.name, quantity_of(array), grid=grid, **companions)
    from geogmrf.io.stations.source import StationSource

    _refuse("domain", companions.pop("domain"), "rasters, and points with grid=")
    return StationSource(stations, graph=graph, **companions)


def _table_source(
    frame: pd.DataFrame,
    column: Hashable | None,
    graph: Graph | None,
    grid: Any,
    time: Hashable | None,
    companions: dict[str, Any],
) -> Source:
    if column is None:
        raise TypeError(
            f"Name the column to fill, as in interpolate(frame, 'rate'). There are {list(frame)}."
        )
    if grid is not None:
        from geogmrf.io.tables.attributes import column_units
        from geogmrf.io.tables.gridding import GriddedSource, table_readings

        _refuse("graph", graph, "results without grid=")
        readings = table_readings(frame, column, time, companions.pop("noise_std"))
        return GriddedSource(readings, column, column_units(frame, column), grid=grid, **companions)
    from geogmrf.io.tables.source import FrameSource

    _refuse("domain", companions.pop("domain"), "rasters, and points with grid=")
    return FrameSource(frame, column, graph=graph, time=time, **companions)


def _refuse(keyword: str, value: Any, applies_to: str) -> None:
    if value is not None:
        raise ValueError(f"{keyword}= applies only to {applies_to}. Leave it out.")
