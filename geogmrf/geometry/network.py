"""Weighted edges between numbered nodes, free of labels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geogmrf.geometry.edges import Edges, grid_edges, symmetric_matrix
from geogmrf.geometry.grid import Grid
from geogmrf.geometry.places import Places
from geogmrf.geometry.spatial import point_edges


@dataclass(frozen=True, eq=False)
class Network:
    adjacency: sparse.csr_array
    """Symmetric, with an empty diagonal."""
    domain: NDArray[np.bool_] | None = None
    """The nodes that belong to the field. None means all."""

    @property
    def n_nodes(self) -> int:
        return self.adjacency.shape[0]


class Points(Network):
    """Distinct places in continuous space. They are triangulated only if their edges are asked for."""

    def __init__(self, places: Places, units: str = "map units") -> None:
        self.places, self.units = places, units

    @property
    def n_nodes(self) -> int:
        return len(self.places)

    @cached_property
    def edges(self) -> Edges:
        return point_edges(self.places)

    @cached_property
    def adjacency(self) -> sparse.csr_array:  # type: ignore[override]
        return symmetric_matrix(self.edges, self.n_nodes)


Space = Grid | Network
"""What a field lives on. A grid's edges are implied."""


def as_network(space: Space) -> Network:
    """A grid's cells are joined to their four neighbours."""
    if isinstance(space, Network):
        return space
    domain = None if space.domain is None else space.domain.ravel()
    return Network(symmetric_matrix(grid_edges(space), space.n_cells), domain)
