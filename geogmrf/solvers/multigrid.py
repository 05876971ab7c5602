"""A Galerkin multigrid V-cycle with polynomial smoothing, which needs only matrix products."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from geogmrf.kernels.device import Batch, Resident, blend, copied, empty_rows
from geogmrf.kernels.sparse import SparseMatrix, compact, product, row_range

DIRECT_UNKNOWNS = 250
# Products with the matrix in each smoothing, for each layer, finest level first. Coarse levels are cheap.
DEGREES, MAX_DEGREE = (2, 3, 4, 6), 6
# Shares of the diagonal that are added before factorising: against rounding, and on the coarsest
# level against functions that masking has made linearly dependent.
ROUNDING, DEPENDENCE = 1e-13, 1e-6


class Coarsening(NamedTuple):
    """One step down. The unknowns that the next step coarsens come first, and only they are smoothed."""

    transfer: sparse.csr_array
    n_leading: int | None
    """None on the last step."""
    groups: NDArray[np.integer] | None = None
    """Coarse unknowns of one group lie at one place, and are smoothed together."""


class Smoothable(Protocol):
    """A positive definite matrix, by the blocks that belong to its leading unknowns."""

    @property
    def damping(self) -> Resident:
        """For each leading unknown, a step that keeps Jacobi's eigenvalues below 1. 0 holds it fixed."""

    def leading_block(self, leading: Batch) -> Batch: ...

    def leading_columns(self, leading: Batch) -> Batch: ...

    def leading_rows(self, x: Batch) -> Batch: ...


class Assembled:
    def __init__(self, matrix: sparse.csr_array, n_leading: int) -> None:
        rows = row_range(matrix, 0, n_leading)
        columns = matrix if n_leading == matrix.shape[0] else matrix[:, :n_leading]
        block = row_range(columns, 0, n_leading)
        self.damping = Resident(1 / (abs(block) @ np.ones(n_leading)))
        self.leading_rows, self.leading_columns, self.leading_block = (
            SparseMatrix(part).times for part in (rows, columns, block)
        )


class Multigrid:
    """Approximates the inverse of ``finest``. ``project(P)`` gives P'AP for the first transfer."""

    def __init__(
        self,
        finest: Smoothable,
        project: Callable[[sparse.csr_array], sparse.csr_array],
        coarsenings: Iterable[Coarsening],
        n_layers: int = 1,
    ) -> None:
        self._degrees = [min(n_layers * degree, MAX_DEGREE) for degree in DEGREES]
        self.levels: list[Smoothable] = [finest]
        self.transfers: list[tuple[SparseMatrix, SparseMatrix]] = []
        matrix = to_whitened = None
        for transfer, n_leading, groups in coarsenings:
            matrix = project(transfer) if matrix is None else _projected(matrix, transfer)
            if to_whitened is not None:
                transfer = product(to_whitened, transfer)
            whitened, to_whitened = matrix, None
            if groups is not None:
                # Fields that share a place are coupled so tightly that only this basis survives float32.
                to_whitened, from_whitened = _block_factors(matrix, groups, ROUNDING)
                transfer, whitened = product(transfer, from_whitened), _projected(matrix, from_whitened)
            if n_leading is None or matrix.shape[0] <= DIRECT_UNKNOWNS:
                break
            self.transfers.append((SparseMatrix(transfer), SparseMatrix(transfer.T)))
            self.levels.append(Assembled(whitened, n_leading))
        self.transfers.append((SparseMatrix(transfer), SparseMatrix(transfer.T)))
        components = connected_components(whitened, directed=False)[1]
        inverse_root = _block_factors(whitened, components, DEPENDENCE)[1]
        self._coarsest = SparseMatrix(inverse_root), SparseMatrix(inverse_root.T)

    def cycle(self, rhs: Batch, depth: int = 0) -> Batch:
        if depth == len(self.levels):
            return self._coarsest[0].times(self._coarsest[1].times(rhs))
        level, (prolong, restrict) = self.levels[depth], self.transfers[depth]
        n_leading, degree = level.damping.host.size, self._degrees[min(depth, len(DEGREES) - 1)]
        smoothed = _smooth(level, degree, rhs[:n_leading])
        residual = blend(level.leading_columns(smoothed), -1, 1, rhs)
        x = prolong.times(self.cycle(restrict.times(residual), depth + 1))
        remaining = blend(residual[:n_leading], 1, -1, level.leading_rows(x))
        blend(x[:n_leading], 1, 1, smoothed)
        del smoothed
        blend(x[:n_leading], 1, 1, _smooth(level, degree, remaining))
        return x


@cache
def _chebyshev(degree: int) -> list[float]:
    """The coefficients of q, highest first, where 1 - t q(t) is a Chebyshev polynomial of the fourth kind."""
    error = np.poly(np.sin(np.pi * np.arange(1, degree + 1) / (2 * degree + 1)) ** 2)
    return (-error[:-1] / error[-1]).tolist()


def _smooth(level: Smoothable, degree: int, rhs: Batch) -> Batch:
    """q(DA) D rhs by Horner's rule. This smoother needs only an upper bound on the spectrum."""
    factor, *coefficients = _chebyshev(degree)
    x = damped = blend(empty_rows(rhs), 0, 1, rhs, level.damping)
    for number, coefficient in enumerate(coefficients, 2):
        image = level.leading_block(x)
        x = blend(damped if number == degree else copied(damped), coefficient, factor, image, level.damping)
        factor = 1
    return x


def _projected(matrix: sparse.csr_array, transfer: sparse.csr_array) -> sparse.csr_array:
    return product(product(compact(transfer.T), matrix), transfer)


def _block_factors(
    matrix: sparse.csr_array, groups: NDArray[np.integer], jitter: float
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """R and its inverse, where R'R is the part of the matrix within groups."""
    if not groups.size:
        return matrix, matrix
    sizes = np.bincount(groups)[groups]
    order = np.lexsort((groups, sizes)).astype(matrix.indices.dtype)
    rows, columns, factors, inverses = [], [], [], []
    for size in np.unique(sizes):
        members = order[sizes[order] == size].reshape(-1, size)
        first, second = np.triu_indices(size)
        blocks = np.zeros((len(members), size, size))
        rows.append(members[:, first].ravel())
        columns.append(members[:, second].ravel())
        entries = matrix[rows[-1], columns[-1]].reshape(len(members), -1)
        blocks[:, second, first] = entries * np.where(first == second, 1 + jitter, 1)
        lower = np.linalg.cholesky(blocks)
        factors.append(lower[:, second, first].ravel())
        inverses.append(np.linalg.inv(lower)[:, second, first].ravel())
    places = np.concatenate(rows), np.concatenate(columns)
    factor, inverse = (
        sparse.csr_array((np.concatenate(data), places), matrix.shape) for data in (factors, inverses)
    )
    return factor, inverse
