"""The nodes and weighted edges of a layer of points or polygons."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geogmrf.graphs.edges import Edges, merged_edges
from geogmrf.graphs.places import Places, centres, is_polygonal

# As a share of the median edge's length. It keeps the weight of two places that nearly coincide finite.
_SHORTEST_LENGTH = 0.02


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
    from geogmrf.graphs.points import delaunay_pairs, nearest_pairs

    _check_choice("method", method, ("delaunay", "nearest"))
    _check_choice("weights", weights, ("distance", "binary"))
    rows, row_nodes = places.distinct()
    places = places[rows]
    pairs = delaunay_pairs(places) if method == "delaunay" else nearest_pairs(places, k)
    return Layout(places, row_nodes, _weighted(pairs, places, weights))


def polygon_layout(
    shapes: NDArray[np.object_],
    lonlat: bool,
    contiguity: str = "queen",
    weights: str = "distance",
    tolerance: float | None = None,
) -> Layout:
    import shapely

    from geogmrf.graphs.polygons import find_contacts, shared_lengths

    _check_choice("contiguity", contiguity, ("queen", "rook"))
    _check_choice("weights", weights, ("distance", "boundary", "binary"))
    places = centres(shapes, lonlat)
    if not is_polygonal(shapes[places.is_known]).all():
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
    return Layout(places, row_nodes, _weighted(pairs, places, weights))


def _weighted(pairs: NDArray[np.int64], places: Places, weights: str) -> Edges:
    edges = merged_edges(pairs[0], pairs[1], len(places))
    if weights == "binary":
        return edges
    return edges._replace(weight=1 / _relative(places.distances(edges.source, edges.target)))


def _relative(lengths: NDArray[np.float64]) -> NDArray[np.float64]:
    """Lengths as multiples of their median, so that the map's units do not matter."""
    if not lengths.any():
        return np.ones(lengths.size)
    return np.maximum(lengths / np.median(lengths[lengths > 0]), _SHORTEST_LENGTH)


def _check_choice(name: str, given: Any, choices: tuple[str, ...]) -> None:
    if not isinstance(given, str) or given not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {given!r}.")
