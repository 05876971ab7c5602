"""Multigrid transfers for any graph, by smoothed aggregation."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from geogmrf.kernels.aggregates import greedy_aggregates
from geogmrf.kernels.sparse import compact, product, with_entries

COARSEST_NODES = 300
# An edge is strong for a node if it has this share of the weight of the node's heaviest.
STRONG_SHARE = 0.25
# Smaller entries of a transfer are dropped, or hubs would make it dense.
NEGLIGIBLE_ENTRY = 1e-3
DAMPING = 2 / 3
# No map has so many nodes within so few steps of one. A network that does has no slow modes to coarsen.
SMALL_WORLD_NODES, SMALL_WORLD_STEPS = 3000, 12


def aggregation_transfers(adjacency: sparse.csr_array, order: int) -> list[sparse.csr_array]:
    """Prolongations, finest first, that are smooth enough for a stack of ``order`` layers.

    They reproduce constants, except on nodes without neighbours, which a smoother solves exactly.
    """
    adjacency = compact(adjacency)
    if is_small_world(adjacency):
        component = connected_components(adjacency, connection="strong")[1]
        return [_indicator(np.where(np.diff(adjacency.indptr) > 0, component, -1))]
    transfers = []
    while adjacency.shape[0] > COARSEST_NODES and adjacency.nnz:
        membership = aggregate_membership(adjacency)
        transfers.append(_smoothed(membership, adjacency, steps=2 * order))
        coarse = sparse.csr_array(membership.T @ adjacency @ membership)
        adjacency = sparse.csr_array(coarse - sparse.diags_array(coarse.diagonal()))
    return transfers or [sparse.eye_array(adjacency.shape[0], format="csr")]


def is_small_world(adjacency: sparse.csr_array) -> bool:
    """Whether nearly all nodes lie a few steps from the one with the most neighbours."""
    hub = np.diff(adjacency.indptr).argmax()
    steps = dijkstra(adjacency, indices=hub, unweighted=True, limit=SMALL_WORLD_STEPS)
    return bool(np.isfinite(steps).sum() > max(SMALL_WORLD_NODES, 0.9 * steps.size))


def aggregate_membership(adjacency: sparse.csr_array) -> sparse.csr_array:
    """Ones at (node, its aggregate). Aggregates are small and strongly connected."""
    strong = adjacency.copy()
    heaviest = adjacency.max(axis=1).toarray().ravel()
    strong.data[strong.data < STRONG_SHARE * np.repeat(heaviest, np.diff(strong.indptr))] = 0
    strong.eliminate_zeros()
    return _indicator(greedy_aggregates(strong.indptr, strong.indices, strong.data))


def _indicator(aggregate: NDArray[np.integer]) -> sparse.csr_array:
    """The aggregate -1 gives an empty row."""
    nodes = np.flatnonzero(aggregate >= 0)
    numbers, columns = np.unique(aggregate[nodes], return_inverse=True)
    return compact(sparse.csr_array((np.ones(nodes.size), (nodes, columns)), (aggregate.size, numbers.size)))


def _smoothed(transfer: sparse.csr_array, adjacency: sparse.csr_array, steps: int) -> sparse.csr_array:
    jacobi = compact(DAMPING * _unit_rows(adjacency) + (1 - DAMPING) * sparse.eye_array(adjacency.shape[0]))
    for _ in range(steps):
        transfer = product(jacobi, transfer)
        transfer.data[transfer.data < NEGLIGIBLE_ENTRY] = 0
        transfer.eliminate_zeros()
    return _unit_rows(transfer)


def _unit_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    data = matrix.data / np.repeat(matrix.sum(axis=1), np.diff(matrix.indptr))
    return with_entries(matrix, data)
