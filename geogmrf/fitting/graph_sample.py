"""The part of a graph and its measurements that a fit looks at."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components, reverse_cuthill_mckee

from geogmrf.geometry.network import Network
from geogmrf.model.observations import Measurements, Observations, measurements

# A few parameters need no more nodes than this, so a larger graph is fitted on patches.
MAX_WHOLE_NODES = 6000
N_PATCHES = 6
PATCH_NODES = 2000
MIN_OBSERVED_PER_PATCH = 200
# Measurements this many steps from a cut are left out, since the field does not really end there.
RIM_STEPS = 2
# Where patches keep less than this share of their measurements, the graph has no local structure.
MIN_INTERIOR_SHARE = 0.3


class Sample(NamedTuple):
    adjacency: sparse.csr_array
    """Ordered for a narrow band, with a self-loop for each cut edge."""
    data: Measurements
    roughness: NDArray[np.float64]
    """The factor on the std of each node's innovation and noise."""
    are_areas: bool = False


def fitting_sample(
    network: Network, observations: Observations, roughness: NDArray[np.float64] | None = None
) -> Sample:
    """Isolated nodes and components without a measurement say nothing about the layers, and are left out."""
    adjacency = network.adjacency
    is_observed = np.zeros(network.n_nodes, bool)
    is_observed[observations.row_nodes[~np.isnan(observations.values)]] = True
    is_observed &= np.diff(adjacency.indptr) > 0
    component = connected_components(adjacency, connection="strong")[1]
    nodes = np.flatnonzero(np.isin(component, component[is_observed]))
    patches = _patches(adjacency, is_observed, nodes.size) or [nodes]
    inner, nodes, is_interior = _cut_out(adjacency, patches)
    numbers = np.full(network.n_nodes, -1)
    if nodes.size:
        order = reverse_cuthill_mckee(inner, symmetric_mode=True)
        inner, numbers[nodes] = inner[order][:, order], np.where(is_interior, np.argsort(order), -1)
        nodes = nodes[order]
    factors = np.ones(nodes.size) if roughness is None else roughness[nodes]
    return Sample(inner, measurements(observations, numbers), factors, observations.are_areas)


def _patches(
    adjacency: sparse.csr_array, is_observed: NDArray[np.bool_], n_nodes: int
) -> list[NDArray[np.int64]]:
    """Disjoint balls around measurements that are spread over the graph. None if it is best taken whole."""
    if n_nodes <= MAX_WHOLE_NODES:
        return []
    size = max(PATCH_NODES, MIN_OBSERVED_PER_PATCH * n_nodes // int(is_observed.sum()))
    if 3 * size > n_nodes:
        return []
    patches, is_free = [], np.ones(is_observed.size, bool)
    for number in range(N_PATCHES):
        candidates = np.flatnonzero(is_observed & is_free)
        if not candidates.size:
            break
        centre = candidates[candidates.size * (2 * number + 1) // (2 * N_PATCHES)]
        reached = breadth_first_order(adjacency, centre, return_predecessors=False)
        patches.append(reached[is_free[reached]][:size])
        is_free[patches[-1]] = False
    _, nodes, is_interior = _cut_out(adjacency, patches)
    n_kept = np.count_nonzero(is_observed[nodes[is_interior]])
    enough = max(MIN_INTERIOR_SHARE * np.count_nonzero(is_observed[nodes]), 2 * MIN_OBSERVED_PER_PATCH)
    return patches if n_kept >= enough else []


def _cut_out(
    adjacency: sparse.csr_array, patches: list[NDArray[np.int64]]
) -> tuple[sparse.csr_array, NDArray[np.int64], NDArray[np.bool_]]:
    """The patches as one matrix, its nodes, and which of those lie well away from a cut."""
    nodes = np.concatenate(patches)
    inner = sparse.block_diag([adjacency[patch][:, patch] for patch in patches], format="csr")
    is_cut = np.diff(inner.indptr) < np.diff(adjacency.indptr)[nodes]
    loops = sparse.diags_array(is_cut * (adjacency[nodes].sum(axis=1) - inner.sum(axis=1)))
    is_rim = is_cut
    for _ in range(RIM_STEPS - 1):
        is_rim = is_rim | (inner @ is_rim > 0)
    return sparse.csr_array(inner + loops), nodes, ~is_rim
