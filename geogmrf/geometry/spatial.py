"""The nodes and weighted edges of a layer of points or polygons."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geogmrf.geometry.edges import Edges, merged_edges, symmetric_matrix
from geogmrf.geometry.places import Places

if TYPE_CHECKING:
    from geogmrf.geometry.features import Features

# Two places that nearly coincide weigh at most the inverse of this, where the median edge weighs 1.
_SHORTEST = 0.02
# A component with less than this share of the nodes is an island.
_ISLAND_SHARE = 0.05


class Layout(NamedTuple):
    """Nodes in an order that does not depend on the rows', and the edges between them."""

    places: Places
    row_nodes: NDArray[np.int64]
    """The node of each row, or -1 for a row without geometry."""
    edges: Edges

    def in_row_order(self) -> "Layout":
        """Renumber the nodes as they first appear, so that distinct rows keep their own numbers."""
        order = np.argsort(first_rows(self.row_nodes))
        number = np.append(np.argsort(order), -1)
        source, target, weight = self.edges
        edges = merged_edges(number[source], number[target], order.size, weight)
        return Layout(self.places[order], number[self.row_nodes], edges)


def first_rows(row_nodes: NDArray[np.int64]) -> NDArray[np.int64]:
    """The first row of each node."""
    nodes, rows = np.unique(row_nodes, return_index=True)
    return rows[nodes >= 0]


def point_layout(places: Places, method: str = "delaunay", k: int = 6, weights: str = "distance") -> Layout:
    rows, row_nodes = places.distinct()
    return Layout(places[rows], row_nodes, point_edges(places[rows], method, k, weights))


def point_edges(places: Places, method: str = "delaunay", k: int = 6, weights: str = "distance") -> Edges:
    """Between distinct places."""
    from geogmrf.geometry.points import delaunay_pairs, nearest_pairs

    _check_choice("method", method, ("delaunay", "nearest"))
    _check_choice("weights", weights, ("distance", "binary"))
    pairs = delaunay_pairs(places) if method == "delaunay" else nearest_pairs(places, k)
    return _weighted(pairs, places, weights, power=1)


def polygon_layout(
    features: "Features",
    contiguity: str = "queen",
    weights: str = "distance",
    tolerance: float | None = None,
) -> Layout:
    import shapely

    from geogmrf.geometry.polygons import find_contacts, shared_lengths

    _check_choice("contiguity", contiguity, ("queen", "rook"))
    _check_choice("weights", weights, ("distance", "boundary", "binary"))
    shapes, places, lonlat = features.shapes, features.centres, features.lonlat
    if not features.are_polygons:
        raise TypeError("Some geometries are points or lines, not polygons. Use Graph.from_points for those.")
    rows, row_nodes = places.distinct(shapely.area(shapes).astype(np.float32), shapely.bounds(shapes))
    places = places[rows]
    contacts = find_contacts(shapes[rows], lonlat, tolerance)
    pairs = contacts.pairs
    if contiguity == "rook" or weights == "boundary":
        lengths, is_side = shared_lengths(contacts, lonlat)
        if contiguity == "rook":
            pairs, lengths = pairs[:, is_side], lengths[is_side]
        if weights == "boundary":
            edges = merged_edges(pairs[0], pairs[1], rows.size, _relative(lengths))
            return Layout(places, row_nodes, edges)
    return Layout(places, row_nodes, _weighted(pairs, places, weights, power=2))


def default_layout(features: "Features", is_observed: NDArray[np.bool_]) -> Layout:
    """Contiguity for polygons that mostly touch, and otherwise a triangulation of the centres."""
    from scipy.sparse.csgraph import connected_components

    layout = polygon_layout(features)
    component = connected_components(symmetric_matrix(layout.edges, len(layout.places)), directed=False)[1]
    sizes = np.bincount(component)
    if sizes.size > max(1, component.size / 3):
        return point_layout(features.centres)
    # Layers leave the level of a small component all but free. As isolates, islands without any
    # measurement are as uncertain as the data vary.
    is_cut = sizes < _ISLAND_SHARE * component.size
    is_cut[component[layout.row_nodes[is_observed & (layout.row_nodes >= 0)]]] = False
    is_kept = ~is_cut[component[layout.edges.source]]
    return layout._replace(edges=Edges(*(part[is_kept] for part in layout.edges)))


def _weighted(pairs: NDArray[np.int64], places: Places, weights: str, power: int) -> Edges:
    edges = merged_edges(pairs[0], pairs[1], len(places))
    if weights == "binary":
        return edges
    lengths = _relative(places.distances(edges.source, edges.target))
    return edges._replace(weight=(lengths**power + _SHORTEST) ** -1)


def _relative(lengths: NDArray[np.float64]) -> NDArray[np.float64]:
    """Lengths as multiples of their median, so that the map's units do not matter."""
    if not lengths.any():
        return np.ones(lengths.size)
    return lengths / np.median(lengths[lengths > 0])


def _check_choice(name: str, given: Any, choices: tuple[str, ...]) -> None:
    if not isinstance(given, str) or given not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {given!r}.")
