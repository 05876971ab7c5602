"""One-dimensional values on the nodes of a graph."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from geogmrf.io.attributes import quantity_of, variable_attributes
from geogmrf.io.cleaning import Storage, checked_noise, clean, refuse_empty, refuse_sentinels
from geogmrf.io.graph import Graph
from geogmrf.io.quantities import refuse_without_average
from geogmrf.io.rasters.companions import named_covariates
from geogmrf.io.stacks import Stacked
from geogmrf.io.tables.columns import refuse_empty_covariates, refuse_too_many
from geogmrf.model.observations import Observations

if TYPE_CHECKING:
    from shapely import Geometry


def as_data_array(values: Any, dims: tuple[str, ...]) -> xr.DataArray:
    """Label a Series, a list or an array. Masked and missing entries become NaN."""
    if isinstance(values, xr.DataArray):
        return values
    if isinstance(values, pd.Series):
        if pd.api.types.is_extension_array_dtype(values) and pd.api.types.is_numeric_dtype(values):
            values = values.astype(np.float64)
        dim = values.index.name or dims[0]
        return xr.DataArray(values.to_numpy(), {dim: values.index.to_flat_index()}, [dim], values.name)
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.promote_types(values.dtype, np.float32)), np.nan)
    return xr.DataArray(np.asarray(values), dims=dims)


class NodeSource(Stacked):
    """Values are matched to nodes by label if they carry the graph's labels, and otherwise by position."""

    crs = None

    def __init__(self, values: Any, graph: Graph, *, covariates: Any = None, noise_std: Any = None) -> None:
        refuse_too_many(graph.n_nodes, "nodes", "Fill a part of the graph at a time.")
        self.graph = graph
        values = as_data_array(values, ("node",))
        refuse_without_average(values, "The array")
        self.values = clean(values.compute(), "The values")
        (self.dim,) = self.values.dims
        if self.values.size != len(graph.index):
            raise ValueError(
                f"There are {self.values.size} values for a graph of {len(graph.index)} nodes. "
                "Give one value per node, with NaN where it is missing."
            )
        if self.dim not in self.values.indexes:
            self.values = self.values.assign_coords({self.dim: graph.index.to_flat_index().rename(self.dim)})
        self.labels = self.values.indexes[self.dim]
        nodes = _positions(self.labels, graph.index)
        if graph.row_nodes is not None:
            nodes = graph.row_nodes[nodes]
        # Rows without a node take no part, and come back as NaN.
        self.kept = np.flatnonzero(nodes >= 0)
        self.kept = self.kept[np.argsort(nodes[self.kept], kind="stable")]
        nodes = nodes[self.kept]

        observed = self._rows(values, "The values")
        refuse_empty(observed, "The array")
        columns = {
            name: self._rows(array, f"The covariate {name!r}")
            for name, array in named_covariates(covariates, 1).items()
        }
        refuse_empty_covariates(columns)
        self.covariate_names = tuple(columns)
        if noise_std is not None:
            per_node = np.ndim(noise_std) > 0
            noise_std = (
                checked_noise(self._rows(noise_std, "noise_std"))
                if per_node
                else float(checked_noise(noise_std))
            )
        self.slices = [
            Observations(
                observed,
                None if np.array_equal(nodes, np.arange(graph.n_nodes)) else nodes,
                np.column_stack(list(columns.values())) if columns else None,
                noise_std,
            )
        ]

    def _rows(self, array: Any, role: str) -> NDArray[np.float64]:
        if np.shape(array) != self.values.shape:
            raise ValueError(
                f"{role} has shape {np.shape(array)}. Give {self.values.size} values, one per node."
            )
        given = as_data_array(array, ("node",))
        array = clean(given, role)
        rows = array.values.astype(np.float64)
        if array.dims[0] in array.indexes:
            rows = rows[_positions(self.labels, array.indexes[array.dims[0]])]
        refuse_sentinels(rows, role, Storage.of(given))
        return rows[self.kept]

    def wrap(self, variables: Mapping[str, NDArray[Any]]) -> xr.Dataset:
        labelled, quantity = {}, quantity_of(self.values)
        for name, rows in variables.items():
            size = self.values.size
            data = np.zeros(size, bool) if rows.dtype == bool else np.full(size, np.nan, self.values.dtype)
            data[self.kept] = rows[0]
            labelled[name] = self.dim, data, variable_attributes(name, quantity)
        return xr.Dataset(labelled, self.values.coords)

    def locate(self, place: Any) -> int:
        rows = np.flatnonzero(self.labels[self.kept].isin([place]))
        if rows.size != 1:
            raise ValueError(f"{rows.size} nodes have the label {place!r}. Name exactly one.")
        return int(rows[0])

    def place(self, row: int) -> Any:
        return self.labels[self.kept[row]]

    def areas(self, region: "Geometry | None") -> NDArray[np.float64]:
        if region is not None:
            raise ValueError("Values on a graph have no geometry. Pass a GeoDataFrame to ask about polygons.")
        return np.ones(self.kept.size)


def _positions(labels: pd.Index, index: pd.Index) -> NDArray[np.int64]:
    """Where each label stands in ``index`` if that holds the same labels, and otherwise 0, 1, 2, ..."""
    if labels.is_unique and index.is_unique and ((found := index.get_indexer(labels)) >= 0).all():
        return found
    return np.arange(labels.size)
