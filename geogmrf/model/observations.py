"""What is known about one field, as flat arrays."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geogmrf.model.footprints import Footprints

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Observations:
    """One row for each measurement, and for each place where only an answer is wanted.

    Rows may share a node. Row r is modelled as ``field[nodes[r]] + covariates[r] @ c + noise``.
    """

    values: Floats
    """Finite, or NaN where there is no measurement."""
    nodes: NDArray[np.int64] | None = None
    """None means that row i is node i."""
    covariates: Floats | None = None
    """Finite, of shape (rows, covariates), in the user's units."""
    noise_std: float | Floats | None = None
    """Known noise, one number or one per row. None, or NaN in a row, means the model's."""
    footprints: Footprints | None = None
    """For the rows that measure a weighted mean of nodes. Their entry in ``nodes`` is one of those."""
    are_areas: bool = False
    """Whether the model's noise is each row's own variation, to which any known noise adds."""

    @property
    def row_nodes(self) -> NDArray[np.int64]:
        return np.arange(self.values.size) if self.nodes is None else self.nodes

    @property
    def row_covariates(self) -> Floats:
        return np.zeros((self.values.size, 0)) if self.covariates is None else self.covariates

    @property
    def row_noise(self) -> Floats:
        """NaN where it is the model's."""
        return np.broadcast_to(np.nan if self.noise_std is None else self.noise_std, self.values.shape)

    @property
    def noise_shares(self) -> Floats:
        """For each row, the factor on its noise variance. It is 1 where that is known."""
        shares = np.ones(self.values.size)
        if (own := self.footprints) is not None:
            shares[own.rows] = np.where(np.isnan(self.row_noise[own.rows]), own.noise_share, 1)
        return shares

    @property
    def has_areas(self) -> bool:
        return self.footprints is not None and bool(self.footprints.is_area.any())


class Standardisation(NamedTuple):
    """Of the columns of some covariates. A constant one keeps its size, and so becomes 0."""

    mean: Floats
    std: Floats

    @classmethod
    def of(cls, covariates: Floats) -> "Standardisation":
        if not covariates.size:
            return cls(np.zeros(covariates.shape[1]), np.ones(covariates.shape[1]))
        varies = np.ptp(covariates, axis=0) > 0
        return cls(
            np.where(varies, covariates.mean(axis=0), covariates[0]),
            np.where(varies, covariates.std(axis=0), 1),
        )

    def apply(self, covariates: Floats) -> Floats:
        return (covariates - self.mean) / self.std


class Pooling(NamedTuple):
    """Rows that share a node, taken together."""

    totals: Floats
    """Of the rows' weights at each node."""
    means: sparse.csc_array
    """Of shape (nodes, rows). It takes the weighted mean at each node, and gives 0 where there is no row."""

    @classmethod
    def of(cls, nodes: NDArray[np.integer], n_nodes: int, weights: Floats | None = None) -> "Pooling":
        """Rows of infinite weight share their node's mean equally."""
        finite = np.ones(nodes.size) if weights is None else np.minimum(weights, 1e100)
        totals = np.bincount(nodes, finite, n_nodes).astype(np.float64, copy=False)
        columns = np.arange(nodes.size + 1, dtype=nodes.dtype)
        return cls(totals, sparse.csc_array((finite / totals[nodes], nodes, columns), (n_nodes, nodes.size)))


class Measurements(NamedTuple):
    """Only the rows that hold a value."""

    nodes: NDArray[np.int64]
    values: Floats
    design: Floats
    """Orthogonal columns, of root mean square 1, that span a constant and the covariates."""
    noise_std: Floats
    """NaN where it is the model's."""


def measurements(observations: Observations, node_numbers: NDArray[np.int64]) -> Measurements:
    """With their nodes renumbered. Nodes numbered -1 are left out."""
    nodes = node_numbers[observations.row_nodes]
    rows = np.flatnonzero(~np.isnan(observations.values) & (nodes >= 0))
    design, given = np.ones((rows.size, 1)), observations.row_covariates[rows]
    if given.size:
        basis, sizes, _ = np.linalg.svd(np.hstack([design, Standardisation.of(given).apply(given)]), False)
        design = basis[:, sizes > 1e-6 * sizes[0]] * np.sqrt(rows.size)
    return Measurements(nodes[rows], observations.values[rows], design, observations.row_noise[rows])
