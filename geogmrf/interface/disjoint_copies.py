"""The slices of a stack on a graph as one field, which is what the fit of a graph takes."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from geogmrf.geometry.network import Network
from geogmrf.model.observations import Observations
from geogmrf.stacks.posterior import concatenated

# A long series is fitted on an even spread of slices with about this many nodes in all.
MAX_NODES = 5000


def disjoint_copies(network: Network, slices: Sequence[Observations]) -> tuple[Network, Observations]:
    """Each slice on its own copy of the graph. The copies are not joined."""
    parts = np.array_split(np.arange(len(slices)), np.clip(MAX_NODES // network.n_nodes, 1, len(slices)))
    chosen = [max((slices[i] for i in part), key=lambda one: np.isfinite(one.values).sum()) for part in parts]
    adjacency = sparse.csr_array(sparse.block_diag([network.adjacency] * len(chosen)))
    domain = None if network.domain is None else np.tile(network.domain, len(chosen))
    return Network(adjacency, domain), concatenated(chosen, network.n_nodes)
