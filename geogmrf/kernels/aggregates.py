"""Group the nodes of a graph into small connected aggregates."""

import numpy as np
from numpy.typing import NDArray

from geogmrf.kernels.jit import kernel


@kernel
def greedy_aggregates(
    indptr: NDArray[np.integer], indices: NDArray[np.integer], weights: NDArray[np.float64]
) -> NDArray[np.int64]:
    """Each node's aggregate, or -1 for a node without neighbours.

    A node whose neighbours are all free founds one with them. The rest join their strongest neighbour's.
    """
    n_nodes = indptr.size - 1
    founded = np.full(n_nodes, -1, np.int64)
    n_aggregates = 0
    for node in range(n_nodes):
        is_free = founded[node] < 0 and indptr[node] < indptr[node + 1]
        for entry in range(indptr[node], indptr[node + 1]):
            is_free = is_free and founded[indices[entry]] < 0
        if is_free:
            founded[node] = n_aggregates
            for entry in range(indptr[node], indptr[node + 1]):
                founded[indices[entry]] = n_aggregates
            n_aggregates += 1
    joined = founded.copy()
    for node in range(n_nodes):
        strongest = 0.0
        for entry in range(indptr[node], indptr[node + 1]):
            if founded[node] < 0 <= founded[indices[entry]] and weights[entry] > strongest:
                joined[node], strongest = founded[indices[entry]], weights[entry]
    return joined
