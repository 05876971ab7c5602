"""Solves with the means of areas, which may be exact and span thousands of cells.

Their part H'WH of the precision is dense and as good as infinite, so no multigrid can hold it. It is split
into a part H'ΓH that is about as stiff as the prior at each area's size, and the rest, which gets Lagrange
multipliers m. With A for all else, and R = inv(W - Γ):

    [A + H'ΓH   H'] [x]   [b]
    [H         -R ] [m] = [y]

In the preconditioner, H'ΓH is lumped into the diagonal D = diag(H'Γ1), which an ordinary cycle can take, and
the Schur complement is H inv(D) H' + R, which is sparse.
"""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import splu

from geogmrf.inference.solver import DRAW_TOLERANCE, MEAN_ERROR, Solver
from geogmrf.kernels.device import Batch, blend, dot, empty_rows, zero_rows
from geogmrf.kernels.sparse import Sparse
from geogmrf.model.precision import Precision
from geogmrf.model.terms import AREA_STREAM, LinearTerm, NodeTerm, first_site
from geogmrf.solvers.cg import MAX_ITERATIONS, Solution
from geogmrf.solvers.minres import minres

Floats = NDArray[np.float64]

# An exact mean has this many times Γ as its precision, so that areas may depend on each other.
EXACT_RATIO = 1e7


class Areas(NamedTuple):
    matrix: sparse.csr_array
    """H, with a column for each node of the finest field."""
    values: Floats
    """Of shape (areas, 1 + covariates)."""
    variances: Floats
    """Of the noise. They may be 0."""
    stiffness: Floats
    """About what the prior's precision is for each mean, given the means around it."""


class SaddlePoint(Precision):
    """The matrix above. Vectors hold the multipliers after all other unknowns."""

    def __init__(self, lumped: Precision, nodes: NodeTerm, areas: Areas, moderate: Floats) -> None:
        """``lumped`` has D added to ``nodes``, and ``moderate`` is Γ."""
        vars(self).update(vars(lumped))
        device, self._start = self.device, lumped.size
        self.size += moderate.size
        variances = np.maximum(areas.variances, 1 / (EXACT_RATIO * moderate))
        self.slack = variances / (1 - moderate * variances)
        """R."""
        self._slack, self._values = device.put(self.slack), device.put(areas.values)
        self._matrix, root = Sparse.of(areas.matrix, device), np.sqrt(moderate)[:, None]
        finite = device.xp.where(self.is_free, nodes.precision, 0)
        self._augmented = copy(lumped)
        self._augmented.terms = [
            *(term for term in lumped.terms if not isinstance(term, NodeTerm)),
            *([replace(nodes, precision=finite)] if finite.any() else []),
            LinearTerm(
                Sparse.of(areas.matrix * root, device),
                device.put(root * areas.values),
                0,
                first_site(AREA_STREAM),
            ),
        ]

    def _with_multipliers(self, x: Batch, others: Batch) -> Batch:
        out = empty_rows(x)
        out[: self._start] = others
        field, multipliers, tail = out[: self._matrix.n_columns], x[self._start :], out[self._start :]
        self._matrix.T.times(multipliers, 1, field, field)
        blend(self._matrix.times(x[: len(field)], out=tail), 1, -1, multipliers, self._slack)
        return out

    def times(self, x: Batch, n_rows: int | None = None) -> Batch:
        return self._with_multipliers(x, self._augmented.times(x[: self._start]))

    def gradient(self, x: Batch) -> Batch:
        out = self._with_multipliers(x, self._augmented.gradient(x[: self._start]))
        out[self._start :] -= self._values
        return out

    def residuals(self, x: Batch) -> list[Batch]:
        return [*self._augmented.residuals(x[: self._start]), x[self._start :] * self._slack[:, None] ** 0.5]

    def perturbation(self, seed: int, draws: range) -> Batch:
        others = self._augmented.perturbation(seed, draws)
        out = empty_rows(others, self.size)
        out[: self._start], tail = others, out[self._start :]
        self.device.noise(first_site(AREA_STREAM + 1), seed, draws.start, tail)
        blend(tail, 0, 1, tail, self._slack**0.5)
        return out

    def conditional_variance(self) -> Any:
        return self.device.xp.zeros(self.prior.n_fine)


class BlockDiagonal:
    """A Preconditioner: a cycle for the unknowns, and the Schur complement for the multipliers."""

    subspaces = ()

    def __init__(self, cycle: Solver, matrix: sparse.csr_array, diagonal: Floats, slack: Floats) -> None:
        self._cycle, self._start, self._device = cycle.preconditioner, cycle.precision.size, cycle.device
        scaled = sparse.csr_array(matrix / np.maximum(diagonal, 1e-300))
        self._scaled, schur = Sparse.of(scaled, cycle.device), scaled @ matrix.T + sparse.diags_array(slack)
        self._factor = splu(schur.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})

    def _schur_solve(self, rhs: Batch) -> Batch:
        return self._device.put(self._factor.solve(self._device.get(rhs).astype(np.float64)))

    def apply(self, rhs: Batch, depth: int = 0) -> Batch:
        out = empty_rows(rhs)
        out[: self._start] = self._cycle.apply(rhs[: self._start])
        out[self._start :] = self._schur_solve(rhs[self._start :])
        return out

    def multipliers(self, rhs: Batch) -> Batch:
        """Those that take up most of ``rhs``, and else 0. It is the solution for a sum of exact areas."""
        x = zero_rows(rhs)
        x[self._start :] = self._schur_solve(self._scaled.times(rhs[: self._scaled.n_columns]))
        return x


class AreaSolver(Solver):
    """``solver_with`` makes the solver of all else, from the measurements of single nodes."""

    def __init__(self, solver_with: Callable[[NodeTerm], Solver], nodes: NodeTerm, areas: Areas) -> None:
        moderate = 1 / (1 / areas.stiffness + 2 * areas.variances)
        matrix, device = areas.matrix, Sparse.diagonal(nodes.precision).device
        diagonal = device.get(nodes.precision) + matrix.T @ moderate
        lumped = solver_with(replace(nodes, precision=device.put(diagonal)))
        precision = SaddlePoint(lumped.precision, nodes, areas, moderate)
        self._blocks = BlockDiagonal(lumped, matrix, diagonal, precision.slack)
        super().__init__(precision, self._blocks)
        # The modes that hold most of the variance are about as few as the areas, and must converge too.
        self._loosest = 2 * DRAW_TOLERANCE * np.sqrt(moderate.size / precision.size)
        self._is_fixed = ~precision.is_free[:, None]

    def _solved(self, rhs: Batch, **keywords: Any) -> Solution:
        return minres(self.precision.times, self.preconditioner.apply, rhs, **keywords)

    def mean(
        self, values: Batch, error: float = MEAN_ERROR, steps: Iterable[int] = range(MAX_ITERATIONS)
    ) -> Batch:
        x = self.device.xp.zeros((self.precision.size, values.shape[1]))
        x[: len(values)] = values * self._is_fixed
        gradient = self.precision.gradient(x)
        x, self._slowest, self.mean_iterations = self._solved(
            blend(gradient, 0, -1, gradient), absolute=error, relative=1e-11, x=x, steps=steps
        )
        return x

    def solve(self, rhs: Batch, tolerance: float, depth: int = 0, x: Batch | None = None) -> Solution:
        slowest = self._slowest or 1.0
        if tolerance >= self._loosest or x is not None:
            return self._solved(rhs, relative=min(tolerance, self._loosest), slowest=slowest, x=x)
        # The mean of a polygon that was given then takes no step.
        allowed, x = tolerance * abs(dot(rhs, self._blocks.apply(rhs))) ** 0.5, self._blocks.multipliers(rhs)
        return self._solved(
            blend(rhs, 1, -1, self.precision.times(x)), absolute=allowed, slowest=slowest, x=x
        )
