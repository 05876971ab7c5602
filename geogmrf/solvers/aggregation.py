"""Multigrid transfers for any graph, by smoothed aggregation."""

import numpy as np
from scipy import sparse

from geogmrf.kernels.aggregates import greedy_aggregates

COARSEST_NODES = 300
# An edge is strong for a node if it has this share of the weight of the node's heaviest.
STRONG_SHARE = 0.25
# Smaller entries of a transfer are dropped, or hubs would make it dense.
NEGLIGIBLE_ENTRY = 1e-3
DAMPING = 2 / 3


def aggregation_transfers(adjacency: sparse.csr_array, order: int) -> list[sparse.csr_array]:
    """Prolongations, finest first, that are smooth enough for a stack of ``order`` layers.

    They reproduce constants, except on nodes without neighbours, which a smoother solves exactly.
    """
    transfers = []
    while adjacency.shape[0] > COARSEST_NODES and adjacency.nnz:
        membership = _membership(adjacency)
        transfers.append(_smoothed(membership, adjacency, steps=order + 1))
        coarse = sparse.csr_array(membership.T @ adjacency @ membership)
        adjacency = sparse.csr_array(coarse - sparse.diags_array(coarse.diagonal()))
    return transfers


def _membership(adjacency: sparse.csr_array) -> sparse.csr_array:
    """Ones at (node, its aggregate)."""
    strong = adjacency.copy()
    heaviest = adjacency.max(axis=1).toarray().ravel()
    strong.data[strong.data < STRONG_SHARE * np.repeat(heaviest, np.diff(strong.indptr))] = 0
    strong.eliminate_zeros()
    aggregate = greedy_aggregates(strong.indptr, strong.indices, strong.data)
    nodes = np.flatnonzero(aggregate >= 0)
    pairs = nodes.astype(strong.indices.dtype), aggregate[nodes].astype(strong.indices.dtype)
    return sparse.csr_array((np.ones(nodes.size), pairs), shape=(aggregate.size, aggregate.max() + 1))


def _smoothed(transfer: sparse.csr_array, adjacency: sparse.csr_array, steps: int) -> sparse.csr_array:
    jacobi = DAMPING * _unit_rows(adjacency) + (1 - DAMPING) * sparse.eye_array(adjacency.shape[0])
    for _ in range(steps):
        transfer = sparse.csr_array(jacobi @ transfer)
        transfer.data[transfer.data < NEGLIGIBLE_ENTRY] = 0
        transfer.eliminate_zeros()
    return _unit_rows(transfer)


def _unit_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    data = matrix.data / np.repeat(matrix.sum(axis=1), np.diff(matrix.indptr))
    return sparse.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)
