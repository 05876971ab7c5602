"""Solves with a stack's precision, preconditioned by multigrid cycles for combinations of its slices."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geogmrf.inference.solver import Solver
from geogmrf.kernels.device import Batch
from geogmrf.kernels.sparse import Sparse
from geogmrf.model.precision import Precision
from geogmrf.model.prior import Prior
from geogmrf.model.terms import STATION_STREAM, first_site
from geogmrf.solvers.cg import MAX_ITERATIONS, Solution
from geogmrf.solvers.multigrid import Preconditioner
from geogmrf.stacks.bases import decoupling_basis, slow_combinations
from geogmrf.stacks.combinations import Combinations, Data
from geogmrf.stacks.prior import MixedTerm, column_lengths

# The mean's error in posterior std, as the root mean square over the modes of the field.
MEAN_ERROR = 3e-3
# The slowest modes last many dates and hold much of the variance. Draws that stop sooner fall short in them.
MAX_TOLERANCE = 0.025
PROBE_TOLERANCE = 3e-3


class JointPrecision(Precision):
    """``apart`` holds each slice's own block. This mixes the innovations of each of its levels."""

    def __init__(self, apart: Precision, roots: Sequence[sparse.csr_array]) -> None:
        vars(self).update(vars(apart))
        mixed: list[Any] = [
            MixedTerm(level, Sparse.of(root / column_lengths(root), apart.device))
            for level, root in zip(apart.prior.levels, roots, strict=True)
        ]
        self.terms = mixed + apart.terms[len(mixed) :]


class ProbedSolver(Solver):
    """It has no mean to solve for, so one long draw finds the slowest mode."""

    def __init__(self, precision: Precision, preconditioner: Preconditioner | None = None) -> None:
        super().__init__(precision, preconditioner)
        self._slowest = self.solve(self.precision.perturbation(0, range(1)), PROBE_TOLERANCE).slowest


class AdditiveCycles:
    """A Preconditioner: the sum of Φ inv(D) Φ' over sets of combinations, with a cycle for each inv(D)."""

    subspaces = ()

    def __init__(self, sets: Sequence[Combinations]) -> None:
        self._sets = sets

    def apply(self, rhs: Batch, depth: int = 0) -> Batch:
        x = None
        for own in self._sets:
            x = own.mix(own.columns, own.cycle.apply(own.mix(own.columns.T, rhs)), x)
        return x


class JointSolver(Solver):
    """``order`` lists the slices so that near ones follow each other."""

    def __init__(
        self, apart: Precision, one: Prior, roots: Sequence[sparse.csr_array], order: NDArray[np.integer]
    ) -> None:
        device, data = apart.device, Data.of(apart)
        *precisions, trend = (sparse.csr_array(root.T @ root) for root in roots)
        seen = data.nodes.precision
        for term in data.linear:
            if isinstance(term.sites, int) and term.sites == first_site(STATION_STREAM):
                seen = seen + replace(term.matrix, data=term.matrix.data**2).T @ device.xp.ones(term.n_rows)
        basis = decoupling_basis(precisions, trend, device.get(seen).reshape(order.size, -1), order)
        slow = basis.columns @ slow_combinations(
            [basis.columns.T @ own @ basis.columns for own in precisions], order
        )
        sets = [Combinations(own, one, roots, data) for own in (basis.columns, slow) if own.shape[1]]
        self.basis, self.inverse, self.n_slow = sets[0], Sparse.of(basis.inverse, device), slow.shape[1]
        super().__init__(JointPrecision(apart, roots), AdditiveCycles(sets))

    def mean(
        self, values: Batch, error: float = MEAN_ERROR, steps: Iterable[int] = range(MAX_ITERATIONS)
    ) -> Batch:
        return super().mean(values, error, steps)

    def solve(self, rhs: Batch, tolerance: float, depth: int = 0, x: Batch | None = None) -> Solution:
        return super().solve(rhs, min(tolerance, MAX_TOLERANCE), depth, x)
