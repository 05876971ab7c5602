"""How much the data vary from place to place on a graph, which scales both the innovations and the noise.

Roughness is the local mean square of each measurement's difference from its neighbours' mean, less
what covariates and known noise explain.
"""

from functools import reduce

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geogmrf.geometry.network import Network
from geogmrf.kernels.sparse import Sparse
from geogmrf.model import defaults, unexplained
from geogmrf.model.observations import Observations, Pooling, measurements
from geogmrf.model.parameters import Level
from geogmrf.solvers.aggregation import aggregate_membership, is_small_world

Floats = NDArray[np.float64]

# Noise is told from roughness by so many steps of averaging, which take in about so many nodes.
NOISE_STEPS, NOISE_NODES = 8, 60
# An aggregate shows its roughness if its differences weigh more than this.
LEAST_WEIGHT = 0.5


def fit_graph_roughness(network: Network, observations: Observations) -> tuple[float, float]:
    """A level's ``roughness_exponent`` and ``roughness_unit``, for standardised data."""
    adjacency = network.adjacency
    squares = _squared_differences(adjacency, observations)
    # A network without distant places has no regions.
    if not squares[:, 0].any() or is_small_world(adjacency):
        return 0.0, 1.0
    unit = float(squares[:, 0].sum() / squares[:, 1].sum())
    membership = aggregate_membership(adjacency)
    touching = (membership.T @ adjacency @ membership > 0).astype(np.float64)
    # Aggregates two steps apart share no measurement, so any likeness between them is the field's.
    apart = (touching @ touching > 0).astype(np.float64) - touching > 0
    own = membership.T @ squares
    both = np.stack([own, apart @ own])
    both = both[:, (both[:, :, 1] > LEAST_WEIGHT).all(axis=0)]
    near, far = np.log(np.clip(both[:, :, 0] / both[:, :, 1] / unit, *defaults.GRAPH_ROUGHNESS_LIMITS))
    if near.size <= defaults.GRAPH_ROUGHNESS_STANDARD_ERRORS**2 or not (np.ptp(near) and np.ptp(far)):
        return 0.0, 1.0
    is_varying = np.corrcoef(near, far)[0, 1] > max(
        defaults.GRAPH_ROUGHNESS_CORRELATION, defaults.GRAPH_ROUGHNESS_STANDARD_ERRORS / np.sqrt(near.size)
    )
    return (1.0, unit) if is_varying else (0.0, 1.0)


def local_std(
    level: Level, network: Network, observations: Observations, scale: float = 1.0
) -> Floats | None:
    """The factor on the std of each node's innovation and noise. None for a stationary model."""
    if not level.roughness_exponent:
        return None
    adjacency = network.adjacency
    sums = _squared_differences(adjacency, observations, scale, level.roughness_unit) / [
        level.roughness_unit,
        1,
    ]
    average = _averaging(adjacency)
    roughness = np.ones(network.n_nodes)
    for steps, share in defaults.GRAPH_ROUGHNESS_AVERAGES:
        squares, counts = _averaged(average, sums, steps).T
        roughness = (squares + share * roughness) / (counts + share)
    return np.clip(roughness, *defaults.GRAPH_ROUGHNESS_LIMITS) ** (level.roughness_exponent / 2)


def _squared_differences(
    adjacency: sparse.csr_array, observations: Observations, scale: float = 1.0, unit: float | None = None
) -> Floats:
    """For each node the square, in units of one measurement's variance, and its weight: 1 without noise."""
    n_nodes = adjacency.shape[0]
    data = measurements(observations, np.arange(n_nodes))
    known = unexplained.known_variances(Observations(data.values, noise_std=data.noise_std), scale)
    row_noise = np.zeros(data.values.size) if known is None else known
    totals, pooling = Pooling.of(data.nodes, n_nodes, unexplained.pooling_weights(row_noise))
    means = pooling @ np.column_stack([data.values / scale, data.design])
    shares = np.minimum(totals, 1)
    weights = adjacency @ shares
    is_known = (totals > 0) & (weights > 0)
    average = sparse.diags_array(1 / weights[is_known]) @ adjacency[is_known] @ sparse.diags_array(shares)
    variances = pooling.power(2) @ np.column_stack([np.ones(row_noise.size), row_noise])
    spread, noise = (variances[is_known] + average.power(2) @ variances).T
    table, noise = (means[is_known] - average @ means) / np.sqrt(spread)[:, None], noise / spread
    # The design spans a constant, whose differences are rounding.
    sizes, directions = np.linalg.eigh(table[:, 1:].T @ table[:, 1:])
    table = np.column_stack([table[:, 0], table[:, 1:] @ directions[:, sizes > 1e-10 * len(table)]])
    slopes = unexplained.slopes([(table, noise, 1)], table.shape[1] - 1)
    squares, sums = (table[:, 0] - table[:, 1:] @ slopes) ** 2, np.zeros((3, n_nodes))
    unit = 1.0 if known is None else unit or unexplained.mean_less_noise(squares, noise)
    sums[:, is_known] = unexplained.row_sums(squares, noise, unit)
    if known is None:
        return sums[:2].T
    nearby = _averaged(_averaging(adjacency), sums.T, NOISE_STEPS).T * NOISE_NODES
    return unexplained.without_noise(sums, nearby, unit).T


def _averaging(adjacency: sparse.csr_array) -> Sparse:
    neighbourhood = (adjacency > 0) + sparse.eye_array(adjacency.shape[0])
    return Sparse.of(sparse.diags_array(1 / neighbourhood.sum(axis=1)) @ neighbourhood)


def _averaged(average: Sparse, sums: Floats, steps: int) -> Floats:
    return reduce(lambda local, _: average @ local, range(steps), np.ascontiguousarray(sums))
