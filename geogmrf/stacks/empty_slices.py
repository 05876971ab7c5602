"""Slices without an observation take no part in the solve. Each follows from the others in closed form.

They come last in every level's root, so with d a level's detail and o, e the observed and empty slices,

    d_e = R d_o + (L ⊗ inv(G)) z,    L = inv(A_ee),    R = -L A_eo

The trend's covariance is that of the slices' means, which hold the coarsest level's mean as well. So an empty
slice's trend is set for the sum of the two to follow it, or that mean would count twice.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geogmrf.inference.solver import BATCH, Solver
from geogmrf.inference.variance import batches_needed
from geogmrf.kernels.device import Batch, blend, empty_rows, scaled, zero_rows
from geogmrf.kernels.sparse import Sparse, applied, product, transposed
from geogmrf.model.precision import Precision
from geogmrf.model.prior import Prior
from geogmrf.model.terms import LinearTerm, NodeTerm, first_site
from geogmrf.solvers.cg import MAX_ITERATIONS, Solution
from geogmrf.stacks.prior import column_lengths, side_by_side
from geogmrf.stacks.solver import MAX_TOLERANCE, MEAN_ERROR, JointPrecision, JointSolver, ProbedSolver

Floats = NDArray[np.float64]

# An innovation is followed through further empty slices until it is this share of their own.
NEGLIGIBLE = 1e-9


class Shear(NamedTuple):
    """x[target] += sign * factors @ x[source]."""

    target: slice
    sign: int
    factors: Sequence[Sparse]
    source: slice


class CentredTrend(LinearTerm):
    """The trend's innovations, with the coarsest level's mean added where they are an empty slice's."""

    def residuals(self, x: Batch) -> Batch:
        return self.matrix.times(x[self.start :])


class Elimination:
    """A Preconditioner for all slices. ``areas`` weigh the coarsest level's nodes in its mean."""

    subspaces = ()

    def __init__(
        self,
        apart: Precision,
        one: Prior,
        roots: Sequence[sparse.csr_array],
        order: NDArray[np.integer],
        is_empty: NDArray[np.bool_],
        areas: Floats | None = None,
    ) -> None:
        self.device = apart.device
        device, seen, empty = apart.device, np.flatnonzero(~is_empty), np.flatnonzero(is_empty)
        self._kept = device.put(
            np.flatnonzero(np.concatenate([~is_empty.repeat(level.n_rows) for level in one.levels]))
        )
        seen_roots = [root[seen][:, seen] for root in roots]
        levels = [
            replace(own, sites=partial(_of_some, own.sites, device.put(seen), order.size))
            if callable(own.sites)
            else own
            for own in one.levels
        ]
        one = replace(one, levels=levels)
        prior = side_by_side(one, [*map(column_lengths, seen_roots)], np.ones(seen.size))
        self.observed = JointSolver(
            self._restricted(apart, prior), one, seen_roots, np.searchsorted(seen, order[~is_empty[order]])
        )
        identity = sparse.eye_array(order.size, format="csr")
        factors = [identity[:, empty] @ _inverse(root[empty][:, empty]) for root in roots]
        regressions = [
            sparse.diags_array(1.0 * ~is_empty) @ identity
            - factor @ root[empty] @ identity[:, seen] @ identity[seen]
            for factor, root in zip(factors, roots, strict=True)
        ]
        self.regression = sparse.csr_array(regressions[0][:, seen])
        """The finest level's, of shape (slices, observed slices)."""
        self._shares = device.put(np.stack([factor.power(2).sum(axis=1) for factor in factors], axis=1))
        self._factors, self._regressions = (
            [Sparse.of(matrix, device) for matrix in own] for own in (factors, regressions)
        )
        basis, mean = _coarsest_mean(one, areas)
        self._one, self._mean = one, Sparse.of(mean, device)
        self._shears = _differences(apart.prior, Sparse.of(sparse.kron(identity, mean), device))
        levels = [replace(level, sites=first_site(k), bias=None) for k, level in enumerate(one.levels)]
        self._alone = ProbedSolver(
            Precision(replace(one, levels=levels), NodeTerm(device.xp.zeros(one.n_fine)))
        )
        self._squares, self._n_batches, self._lock = device.xp.zeros((len(levels), one.n_fine)), 0, Lock()

        self.precision, (*_, coarsest, trend) = JointPrecision(apart, roots), apart.prior.levels
        moved = sparse.csr_array(sparse.diags_array(1.0 * is_empty) @ roots[-1])
        own = sparse.kron(roots[-1], sparse.eye_array(basis.shape[1])) - sparse.kron(moved, mean @ basis)
        matrix = Sparse.of(sparse.hstack([sparse.kron(moved, mean), own]), device)
        self.precision.terms[len(levels) - 1] = CentredTrend(matrix, None, coarsest.start, trend.sites)

    def _restricted(self, apart: Precision, prior: Prior) -> Precision:
        """The data's terms on the observed slices' ``prior``."""
        xp, nodes, linear = apart.device.xp, self._kept[: prior.n_fine], []
        at_nodes, kept = NodeTerm(xp.zeros(nodes.size)), apart.device.get(self._kept)
        for term in apart.terms:
            if isinstance(term, NodeTerm):
                sites = term.sites if isinstance(term.sites, int) else term.sites[nodes]
                at_nodes = NodeTerm(term.precision[nodes], term.values[nodes], sites)
            elif isinstance(term, LinearTerm):
                start, stop = np.searchsorted(kept, [term.start, term.start + term.matrix.n_columns]).tolist()
                matrix = Sparse.of(term.matrix.to_scipy()[:, kept[start:stop] - term.start], apart.device)
                linear.append(replace(term, matrix=matrix, start=start))
        fixed = xp.where(apart.is_free[nodes], at_nodes.precision, np.inf)
        return Precision(prior, replace(at_nodes, precision=fixed), linear)

    def mean(self, values: Batch, error: float, steps: Iterable[int]) -> Batch:
        own = values[self._kept[: self.observed.precision.prior.n_fine]]
        x = self.extended(self.observed.mean(own, error, steps))
        if any(level.bias is not None for level in self._one.levels):
            pull = self._as_details(self.precision.gradient(x))
            blend(x, 1, -1, self._given_observed(pull, lambda rhs: self._alone.solve(rhs, error).x))
        return x

    def apply(self, rhs: Batch, depth: int = 0) -> Batch:
        return self.solve(scaled(rhs), lambda solver, own: solver.preconditioner.apply(own))

    def solve(self, rhs: Batch, inverse: Callable[[Solver, Batch], Batch]) -> Batch:
        """With an ``inverse`` for the observed slices and for one slice's prior. ``rhs`` is overwritten."""
        own, details = rhs[self._kept], self._as_details(rhs)
        passed = self._mixed([matrix.T for matrix in self._regressions], details)
        blend(own, 1, 1, _sheared(self._shears, passed, transpose=True)[self._kept])
        del passed
        x = self.extended(inverse(self.observed, own))
        return blend(x, 1, 1, self._given_observed(details, partial(inverse, self._alone)))

    def extended(self, observed: Batch) -> Batch:
        """All slices' unknowns, with the empty ones at their mean given the ``observed`` ones."""
        x = zero_rows(observed, self.precision.size)
        x[self._kept] = observed
        x = _sheared(self._shears, self._mixed(self._regressions, _sheared(self._shears, x)), invert=True)
        x[self._kept] = observed  # Without the rounding.
        return x

    def own_variance(self, error: float, seed: int) -> Any:
        """Of the finest field given the observed slices. Its root has at most that median ``error``."""
        levels, alone = self._one.levels, self._alone

        def add(draws: range) -> Any:
            squares = self.device.xp.zeros_like(self._squares)
            x = alone.solve(alone.precision.perturbation(seed, draws), MAX_TOLERANCE).x
            details = _sheared(shears := _differences(self._one), x)
            for level, sums in zip(levels, squares, strict=True):
                own, rows = zero_rows(details), slice(level.start, level.start + level.n_rows)
                own[rows] = details[rows]
                if level is levels[-2]:
                    self._mean.times(own[rows], -1, None, own[rows.stop :])
                if level is levels[-1]:  # Signs give a constant's variance exactly.
                    own[rows] = 2.0 * (own[rows] > 0) - 1
                sums += (_sheared(shears, own, invert=True)[: sums.size] ** 2).sum(axis=1)
            return squares

        with self._lock:
            batches = [
                range(BATCH * i, BATCH * (i + 1)) for i in range(self._n_batches, batches_needed(error))
            ]
            for squares in alone.map(lambda batch: sum(alone.in_parts(add, batch)), batches):
                self._squares += squares
                self._n_batches += 1
            return (self._shares @ self._squares).ravel() / (BATCH * self._n_batches)

    def _as_details(self, rhs: Batch) -> Batch:
        """The empty slices' part of a right-hand side, which is overwritten, as it acts on the details."""
        rhs[self._kept] = 0
        return _sheared(self._shears, rhs, invert=True, transpose=True)

    def _given_observed(self, details: Batch, inverse: Callable[[Batch], Batch]) -> Batch:
        """The empty slices' covariance given the others, times ``_as_details`` of a right-hand side."""
        white, width = self._mixed([factor.T for factor in self._factors], details), details.shape[1]
        count, shears = len(white) // self._one.n_unknowns, _differences(self._one)
        # All have one prior, so they are solved as the columns of a single slice.
        columns = empty_rows(white[:0].reshape(0, count * width), self._one.n_unknowns)
        for level in self._one.levels:
            rows = self._rows(white, level, count).reshape(count, -1, width)
            self._rows(columns, level).reshape(-1, count, width)[...] = rows.transpose(1, 0, 2)
        columns = _sheared(shears, inverse(_sheared(shears, columns, transpose=True)))
        for level in self._one.levels:
            rows = self._rows(columns, level).reshape(-1, count, width)
            self._rows(white, level, count).reshape(count, -1, width)[...] = rows.transpose(1, 0, 2)
        return _sheared(self._shears, self._mixed(self._factors, white), invert=True)

    @staticmethod
    def _rows(x: Batch, level: Any, count: int = 1) -> Batch:
        return x[count * level.start : count * (level.start + level.n_rows)]

    def _mixed(self, matrices: Sequence[Sparse], x: Batch) -> Batch:
        """Each level by its own matrix."""
        n_out, n_in = matrices[0].shape
        out = empty_rows(x, n_out * self._one.n_unknowns)
        for level, matrix in zip(self._one.levels, matrices, strict=True):
            matrix.times(
                self._rows(x, level, n_in).reshape(n_in, -1),
                out=self._rows(out, level, n_out).reshape(n_out, -1),
            )
        return out


class EliminatingSolver(Solver):
    """As a ``JointSolver`` of all slices. The arguments are those of an ``Elimination``."""

    def __init__(self, apart: Precision, **settings: Any) -> None:
        self.elimination = Elimination(apart, **settings)
        super().__init__(self.elimination.precision, self.elimination)

    def mean(
        self, values: Batch, error: float = MEAN_ERROR, steps: Iterable[int] = range(MAX_ITERATIONS)
    ) -> Batch:
        return self.elimination.mean(values, error, steps)

    def solve(self, rhs: Batch, tolerance: float, depth: int = 0, x: Batch | None = None) -> Solution:
        """The whole space is the only one, and a solve starts from 0."""
        tolerance = min(tolerance, MAX_TOLERANCE)
        return Solution(
            self.elimination.solve(rhs, lambda solver, own: solver.solve(own, tolerance).x), 1.0, 1
        )


def _of_some(
    noise: Callable[..., None], slices: Any, count: int, seed: int, first_draw: int, out: Batch
) -> None:
    """Some ``slices`` of the noise that a tile draws for all ``count`` of them."""
    noise(seed, first_draw, whole := empty_rows(out, len(out) // slices.size * count))
    out[...] = whole.reshape(count, -1)[slices].reshape(out.shape)


def _differences(prior: Prior, mean: Sparse | None = None) -> list[Shear]:
    """From the levels' fields to their details. The trend then gains the ``mean`` of the coarsest detail."""
    rows = [slice(level.start, level.start + level.n_rows) for level in prior.levels]
    shears = [
        Shear(own, -1, level.prolongation, coarser)
        for level, (own, coarser) in zip(prior.levels, pairwise(rows), strict=False)
    ]
    return shears if mean is None else [*shears, Shear(rows[-1], 1, [mean], rows[-2])]


def _sheared(shears: Sequence[Shear], x: Batch, invert: bool = False, transpose: bool = False) -> Batch:
    """In place."""
    for target, sign, factors, source in shears if invert == transpose else reversed(shears):
        if transpose:
            target, factors, source = source, transposed(factors), target
        factors[0].times(applied(factors[1:], x[source]), -sign if invert else sign, x[target], x[target])
    return x


def _coarsest_mean(one: Prior, areas: Floats | None) -> tuple[sparse.csr_array, sparse.csr_array]:
    """The trend's basis, and the matrix that puts each basin's mean into the place of its constant."""
    *finer, coarsest, _ = one.levels
    basis = product(Sparse.diagonal(coarsest.layers[0][1] * 0 + 1), *coarsest.prolongation).to_scipy()
    if areas is None:
        device = coarsest.prolongation[0].device
        cells = device.put(np.bincount(one.cells, minlength=one.n_fine)[:, None].astype(np.float64))
        areas = device.get(applied(transposed([f for level in finer for f in level.prolongation]), cells))[
            :, 0
        ]
    # A node's first coefficient is its basin's constant.
    nodes = np.flatnonzero(np.diff(basis.indptr))
    constants = basis.indices[basis.indptr[nodes]]
    weights = areas[nodes] / np.maximum(np.bincount(constants, areas[nodes])[constants], 1e-300)
    return basis, sparse.csr_array((weights, (constants, nodes)), basis.shape[::-1])


def _inverse(root: sparse.csr_array) -> sparse.csr_array:
    """Of a matrix that is triangular in some order, by its Neumann series."""
    scaling, identity = sparse.diags_array(1 / root.diagonal()), sparse.eye_array(root.shape[0], format="csr")
    step = -(root - sparse.diags_array(root.diagonal())) @ scaling
    total = term = identity
    while term.nnz:
        term = sparse.csr_array(term @ step)
        term.data[np.abs(term.data) < NEGLIGIBLE] = 0
        term.eliminate_zeros()
        total = total + term
    return sparse.csr_array(scaling @ total)
