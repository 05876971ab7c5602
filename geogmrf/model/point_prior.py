"""The prior at a set of points as one sparse triangular layer G, with precision GᵀG (Vecchia 1988)."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import spsolve_triangular
from scipy.spatial.distance import pdist, squareform

from geogmrf.geometry.blocks import Blocks, with_earlier_neighbours
from geogmrf.kernels.threads import thread_imap
from geogmrf.model import matern, point_defaults
from geogmrf.model.parameters import PointLayer

Floats = NDArray[np.float64]

_BATCH = 64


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
    """Places are drawn from coarse to fine, each given the nearest earlier ones. Arrays are (places, k)."""

    def __init__(self, layer: PointLayer, coordinates: Floats) -> None:
        stretched = matern.stretched(layer, coordinates)
        ordered = Blocks(stretched, len(stretched), 0)
        self._order, self._numbers = ordered.order, np.argsort(ordered.order)
        stretched, size = stretched[self._order], len(stretched)
        first = min(size, point_defaults.DENSE_PRIOR)

        def rows_of(members: NDArray[np.int64]) -> sparse.csr_array:
            squares = sum((axis[:, None] - axis[..., None]) ** 2 for axis in stretched.T[:, members])
            last = np.eye(members.shape[1])[None, :, -1:]
            rows = np.linalg.solve(matern.covariance(layer, np.sqrt(squares)), last)[..., 0]
            starts = np.arange(0, rows.size + 1, rows.shape[1], dtype=np.int32)
            entries = (rows / np.sqrt(rows[:, -1:])).ravel(), members.ravel().astype(np.int32), starts
            return sparse.csr_array(entries, (len(rows), size))

        parts = [sparse.csr_array(whitening(covariance_matrix(layer, stretched[:first])))]
        parts[0].resize(first, size)
        for members in with_earlier_neighbours(ordered.cells, first, point_defaults.NEAR_PRIOR):
            parts += thread_imap(rows_of, np.split(members, range(_BATCH, len(members), _BATCH)))
        self._unit = sparse.vstack(parts, format="csr")
        """G with a diagonal of ones."""
        self._stds = 1 / self._unit.diagonal()[:, None]
        self._unit.data *= np.repeat(self._stds, np.diff(self._unit.indptr))

    def coloured(self, white: Floats) -> Floats:
        """G⁻¹ times ``white``."""
        return spsolve_triangular(self._unit, self._stds * white, unit_diagonal=True)[self._numbers]

    def covariance(self, columns: Floats) -> Floats:
        """G⁻¹ G⁻ᵀ times ``columns``."""
        solved = spsolve_triangular(self._unit.T, columns[self._order], lower=False, unit_diagonal=True)
        return self.coloured(self._stds * solved)

    def root(self) -> sparse.csr_array:
        """G, with its rows from coarse to fine."""
        return sparse.csr_array(self._unit / self._stds)[:, self._numbers]
