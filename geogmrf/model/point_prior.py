"""The prior at a set of points as one sparse triangular layer G, with precision GᵀG (Vecchia 1988)."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import lapack
from scipy.spatial.distance import pdist, squareform

from geogmrf.geometry.blocks import Blocks
from geogmrf.model import matern, point_defaults
from geogmrf.model.parameters import PointLayer

Floats = NDArray[np.float64]


def whitening(covariance: Floats) -> Floats:
    """The inverse of the lower Cholesky factor. It overwrites the matrix."""
    upper, failure = lapack.dpotrf(covariance.T, overwrite_a=True)
    if failure:
        raise np.linalg.LinAlgError("The covariance of some points is singular. Give noise_std above 0.")
    return lapack.dtrtri(upper, overwrite_c=True)[0].T


def covariance_matrix(layer: PointLayer, stretched: Floats, noise: Floats | float = 0.0) -> Floats:
    entries = matern.covariance(layer, np.append(pdist(stretched), 0))
    matrix = squareform(entries[:-1], checks=False)
    np.fill_diagonal(matrix, entries[-1] + noise)
    return matrix


class PointPrior:
    """Each block of places is drawn given the earlier ones around it. Arrays have shape (places, k)."""

    def __init__(self, layer: PointLayer, coordinates: Floats) -> None:
        stretched = matern.stretched(layer, coordinates)
        blocks = Blocks(coordinates, point_defaults.DENSE_PRIOR, point_defaults.NEAR_PRIOR)
        self._size, self._steps = len(coordinates), []
        for block in blocks.blocks(range(len(blocks))):
            members, n = blocks.order[block.without_later().members], block.own.start
            rows = whitening(covariance_matrix(layer, stretched[members]))[n:]
            root = lapack.dtrtri(rows[:, n:], lower=True)[0]
            self._steps.append((members[:n], members[n:], -root @ rows[:, :n], root))

    def coloured(self, white: Floats) -> Floats:
        """G⁻¹ times ``white``."""
        field = np.empty_like(white)
        for earlier, own, weights, root in self._steps:
            field[own] = weights @ field[earlier] + root @ white[own]
        return field

    def covariance(self, columns: Floats) -> Floats:
        """G⁻¹ G⁻ᵀ times ``columns``."""
        columns = columns.copy()
        for earlier, own, weights, root in reversed(self._steps):
            columns[earlier] += weights.T @ columns[own]
            columns[own] = root.T @ columns[own]
        return self.coloured(columns)

    def root(self) -> sparse.csr_array:
        """G, up to the order of its rows."""
        parts = []
        for earlier, own, weights, root in self._steps:
            rows = sparse.csr_array(np.linalg.solve(root, np.hstack([-weights, np.eye(own.size)])))
            columns = np.append(earlier, own)[rows.indices]
            parts.append(sparse.csr_array((rows.data, columns, rows.indptr), (own.size, self._size)))
        return sparse.vstack(parts, format="csr")
