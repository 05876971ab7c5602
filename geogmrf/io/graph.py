"""The graph that a field lives on."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from geogmrf.geometry.edges import Edges, checked_edges, grid_edges, labelled_nodes, symmetric_matrix
from geogmrf.geometry.grid import Grid
from geogmrf.geometry.network import Network, Points, Space
from geogmrf.geometry.places import Places
from geogmrf.geometry.spatial import Layout, first_rows, point_layout, polygon_layout


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """An undirected, weighted graph. Build one with a ``from_*`` method."""

    dataset: xr.Dataset
    """``source``, ``target`` and ``weight`` along ``edge``. For a raster, only its coordinates."""
    index: pd.Index
    """The user's label of each node or, where there are ``row_nodes``, of each row."""
    grid: Grid | None = None
    """Set for rasters, which store no edge list."""
    points: Points | None = None
    """Set for the points of a table, which store none either."""

    @property
    def n_nodes(self) -> int:
        if self.points is not None:
            return self.points.n_nodes
        return self.dataset.sizes["node"] if self.grid is None else self.grid.n_cells

    @property
    def n_edges(self) -> int:
        return self.edges().weight.size

    @property
    def row_nodes(self) -> NDArray[np.int64] | None:
        """The node of each row, or -1 for a row without geometry. None where row i is node i."""
        return self.dataset["row_node"].values if "row_node" in self.dataset else None

    @property
    def node_index(self) -> pd.Index:
        """The label of each node: that of its first row, where rows share nodes."""
        return self.index if self.row_nodes is None else self.index[first_rows(self.row_nodes)]

    @cached_property
    def space(self) -> Space:
        """Without labels, as the numerical core takes it."""
        return self.grid or self.points or Network(self.adjacency())

    def edges(self) -> Edges:
        if self.grid is not None:
            return grid_edges(self.grid)
        if self.points is not None:
            return self.points.edges
        return Edges(*(self.dataset[name].values for name in Edges._fields))

    def adjacency(self) -> sparse.csr_array:
        """The symmetric matrix of edge weights, with an empty diagonal."""
        return symmetric_matrix(self.edges(), self.n_nodes)

    @classmethod
    def from_grid(cls, grid: Grid, dataset: xr.Dataset | None = None) -> Graph:
        return cls(xr.Dataset() if dataset is None else dataset, pd.RangeIndex(grid.n_cells), grid)

    @classmethod
    def from_places(cls, places: Places, units: str, index: pd.Index) -> Graph:
        """Rows with the labels ``index``, as places in continuous space."""
        rows, row_nodes = places.distinct()
        return cls(xr.Dataset({"row_node": ("row", row_nodes)}), index, points=Points(places[rows], units))

    @classmethod
    def from_raster(cls, raster: xr.DataArray, domain: object = None) -> Graph:
        """The lattice of a raster's cells. Cells outside ``domain`` have no neighbours."""
        from geogmrf.io.rasters.geometry import read_geometry

        geometry = read_geometry(raster, domain=domain)
        return cls.from_grid(geometry.grid, geometry.coords)

    @classmethod
    def from_polygons(
        cls,
        polygons: Any,
        contiguity: str = "queen",
        *,
        weights: str = "distance",
        tolerance: float | None = None,
    ) -> Graph:
        """Join the polygons of a GeoDataFrame, GeoSeries or list that touch.

        ``contiguity`` is "queen" (a shared point) or "rook" (a shared side). ``weights`` is "distance"
        (inverse square, between centroids), "boundary" (shared length) or "binary". Gaps up to ``tolerance``
        map units are bridged: by default 0.2% of the smaller one's width. Identical polygons share a node.
        """
        from geogmrf.geometry.features import Features

        layout = polygon_layout(Features.read(polygons), contiguity, weights, tolerance)
        return cls.from_layout(layout.in_row_order(), _index_of(polygons))

    @classmethod
    def from_points(
        cls,
        points: Any,
        method: str = "delaunay",
        *,
        k: int = 6,
        weights: str = "distance",
        lonlat: bool = False,
    ) -> Graph:
        """Join the points of a GeoDataFrame, a GeoSeries or an array of (x, y) rows.

        ``method`` is "delaunay", or "nearest" for each point's ``k`` nearest. ``weights`` is "distance"
        (inverse) or "binary". Distances are along great circles if the CRS is geographic or ``lonlat`` is
        set. Points at one place share a node.
        """
        if hasattr(points, "geometry") or np.ndim(points) == 1:
            from geogmrf.geometry.features import Features

            places = Features.read(points, lonlat).centres
        else:
            places = Places(np.asarray(points, dtype=np.float64), lonlat)
        return cls.from_layout(point_layout(places, method, k, weights).in_row_order(), _index_of(points))

    @classmethod
    def from_layout(cls, layout: Layout, index: pd.Index) -> Graph:
        """The graph of a layer of points or polygons, whose rows have the labels ``index``."""
        if np.array_equal(layout.row_nodes, np.arange(index.size)):
            dataset = _edge_dataset(layout.edges, index)
        else:
            dataset = _edge_dataset(layout.edges, index[first_rows(layout.row_nodes)])
            dataset["row_node"] = "row", layout.row_nodes
        x, y = layout.places.xy.T
        dataset.attrs["lonlat"] = int(layout.places.lonlat)
        return cls(dataset.assign_coords(x=("node", x), y=("node", y)), index)

    @classmethod
    def from_edges(
        cls,
        source: ArrayLike,
        target: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        n_nodes: int | None = None,
        index: Any = None,
    ) -> Graph:
        """Edges between nodes numbered from 0 or, if ``index`` lists every node's label, between labels.

        Self-loops and edges of weight 0 are dropped. An edge listed more than once, either way round,
        counts once, with the mean of its weights. ``n_nodes`` defaults to the highest number plus one.
        """
        if index is not None:
            index = pd.Index(index) if not isinstance(index, pd.Index) else index
            if n_nodes not in (None, index.size):
                raise ValueError(f"n_nodes is {n_nodes}, but index has {index.size} labels. Give only one.")
            source, target, n_nodes = labelled_nodes(source, index), labelled_nodes(target, index), index.size
        edges, n_nodes = checked_edges(source, target, weights, n_nodes)
        index = pd.RangeIndex(n_nodes) if index is None else index
        return cls(_edge_dataset(edges, index), index)

    @classmethod
    def from_scipy(cls, matrix: Any, index: Any = None) -> Graph:
        """A square matrix of weights, sparse or dense. Its entries are read as ``from_edges`` reads edges."""
        entries = sparse.coo_array(matrix, copy=True)
        if entries.shape != (entries.shape[0],) * 2:
            raise ValueError(f"An adjacency matrix must be square, but its shape is {entries.shape}.")
        entries.sum_duplicates()
        edges, n_nodes = checked_edges(entries.row, entries.col, entries.data, entries.shape[0])
        if not isinstance(index, pd.Index):
            index = pd.RangeIndex(n_nodes) if index is None else pd.Index(index)
        if index.size != n_nodes:
            raise ValueError(f"index has {index.size} labels for {n_nodes} nodes. Give one for each row.")
        return cls(_edge_dataset(edges, index), index)

    @classmethod
    def from_libpysal(cls, graph: Any) -> Graph:
        """A ``libpysal.graph.Graph`` or a ``libpysal.weights.W``, with its ids."""
        if not hasattr(graph, "sparse"):
            raise TypeError(f"Expected a libpysal Graph or W, not {type(graph).__name__}.")
        return cls.from_scipy(
            graph.sparse, graph.id_order if hasattr(graph, "id_order") else graph.unique_ids
        )

    to_scipy = adjacency

    def to_libpysal(self) -> Any:
        """A ``libpysal.graph.Graph`` with the same ids and weights."""
        from libpysal.graph import Graph as PysalGraph

        # libpysal leaves out a node without entries. It marks an isolate by a self-loop of weight 0.
        entries = self.adjacency().tocoo()
        isolates = np.setdiff1d(np.arange(self.n_nodes), entries.row)
        source, target = np.append(entries.row, isolates), np.append(entries.col, isolates)
        order = np.lexsort([target, source])
        labels = self.node_index.to_flat_index().to_numpy()
        weights = np.append(entries.data, np.zeros(isolates.size))[order]
        return PysalGraph.from_arrays(labels[source[order]], labels[target[order]], weights)

    def __repr__(self) -> str:
        facts = _edge_facts(self) if self.grid is None else _raster_facts(self.grid, self.dataset)
        return f"<Graph: {', '.join(facts)}>"


def _index_of(layer: Any) -> pd.Index:
    return layer.index if isinstance(layer, pd.Series | pd.DataFrame) else pd.RangeIndex(len(layer))


def _edge_dataset(edges: Edges, labels: pd.Index) -> xr.Dataset:
    variables = {name: ("edge", values) for name, values in edges._asdict().items()}
    return xr.Dataset(variables, coords={"node": labels.to_flat_index().rename("node")})


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _edge_facts(graph: Graph) -> list[str]:
    from scipy.sparse.csgraph import connected_components

    adjacency = graph.adjacency()
    rows = "" if graph.row_nodes is None else f" for {_counted(graph.index.size, 'row')}"
    return [
        _counted(graph.n_nodes, "node") + rows,
        _counted(graph.n_edges, "edge"),
        _counted(connected_components(adjacency, directed=False)[0], "component"),
        _counted(int(np.count_nonzero(np.diff(adjacency.indptr) == 0)), "isolate"),
    ]


def _raster_facts(grid: Grid, coords: xr.Dataset) -> list[str]:
    from geogmrf.io.rasters.crs import read_crs

    (n_rows, n_columns), (dy, dx) = grid.shape, grid.cell_size
    facts = [f"raster of {n_rows:,} × {n_columns:,} cells"]
    if grid.units != "cells":
        facts.append(f"each {dy:.4g} × {dx:.4g} {grid.units}")
    crs = read_crs(xr.DataArray(0, {name: held for name, held in coords.coords.items() if not held.dims}))
    if crs is not None:
        facts.append(crs.name)
    if grid.wraps:
        facts.append("wraps at the seam")
    if grid.domain is not None:
        facts.append(f"{np.count_nonzero(grid.domain):,} in the domain")
    return facts
