"""The graph that a field lives on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from geogmrf.graphs.edges import Edges, checked_edges, grid_edges, symmetric_matrix
from geogmrf.graphs.grid import Grid


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """An undirected, weighted graph. Build one with a ``from_*`` method."""

    dataset: xr.Dataset
    """``source``, ``target`` and ``weight`` along ``edge``. For a raster, only its coordinates."""
    index: pd.Index
    """The user's label of each node or, where there are ``row_nodes``, of each row."""
    grid: Grid | None = None
    """Set for rasters, which store no edge list."""

    @property
    def n_nodes(self) -> int:
        return self.dataset.sizes["node"] if self.grid is None else self.grid.n_cells

    @property
    def row_nodes(self) -> NDArray[np.int64] | None:
        """The node of each row of a table of points, or -1 for a row without geometry."""
        return self.dataset["row_node"].values if "row_node" in self.dataset else None

    def edges(self) -> Edges:
        if self.grid is not None:
            return grid_edges(self.grid)
        return Edges(*(self.dataset[name].values for name in Edges._fields))

    def adjacency(self) -> sparse.csr_array:
        """The symmetric matrix of edge weights, with an empty diagonal."""
        return symmetric_matrix(self.edges(), self.n_nodes)

    @classmethod
    def from_grid(cls, grid: Grid, dataset: xr.Dataset | None = None) -> Graph:
        return cls(xr.Dataset() if dataset is None else dataset, pd.RangeIndex(grid.n_cells), grid)

    @classmethod
    def from_raster(cls, raster: xr.DataArray, domain: object = None) -> Graph:
        """The lattice of a raster's cells. Cells outside ``domain`` have no neighbours."""
        from geogmrf.graphs.raster_geometry import read_geometry

        geometry = read_geometry(raster, domain=domain)
        return cls.from_grid(geometry.grid, geometry.coords)

    @classmethod
    def from_edges(
        cls, source: ArrayLike, target: ArrayLike, weights: ArrayLike | None = None, *, n_nodes: int
    ) -> Graph:
        edges = checked_edges(source, target, weights, n_nodes)
        variables = {name: ("edge", values) for name, values in edges._asdict().items()}
        index = pd.RangeIndex(n_nodes)
        return cls(xr.Dataset(variables, coords={"node": index}), index)

    def __repr__(self) -> str:
        components = connected_components(self.adjacency(), directed=False)[0]
        return f"<Graph: {self.n_nodes} nodes, {components} components>"
