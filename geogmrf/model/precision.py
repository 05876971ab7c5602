"""The posterior precision of all unknowns: the sum of the prior's terms and the observations'."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from geogmrf.kernels.device import Batch, device_of, empty_rows
from geogmrf.kernels.sparse import Block, Matrix, Sparse, applied, assembled, product_blocks, transposed
from geogmrf.model.prior import Prior
from geogmrf.model.terms import NodeTerm, Term
from geogmrf.solvers.operators import Assembled, Coarsening

# Data this much more precise than the prior's prediction from the neighbours are held fixed.
EXACT_RATIO = 1e10
# Above this prior precision, rounding standardised values to float32 would show in the innovations.
MAX_SINGLE_PRECISION = 1e7
# Coarse functions that data have cut down can be linearly dependent, which would magnify float32 rounding
# without bound. They are stiffened by about this share.
DEPENDENCE = 1e-8
# The diagonal is formed only if that takes fewer operations than this a node, which hubs would.
MAX_PATHS_PER_NODE = 2000
DIAGONAL_ROWS = 1 << 16


class Precision:
    """A SymmetricOperator. The precision of ``nodes`` may be infinite, which holds those unknowns fixed."""

    def __init__(self, prior: Prior, nodes: NodeTerm, others: Sequence[Term] = ()) -> None:
        self.prior, self.device, self.size = prior, device_of(nodes.precision), prior.n_unknowns
        stiffness = self._absolute_row_sums(prior.levels[:1])
        self.is_free = (nodes.precision <= EXACT_RATIO * stiffness) & (stiffness > 0)
        self.starts_at_values = (nodes.precision >= stiffness) | (nodes.values is None)
        """Where the prior is the stiffer, the noise in the values would be a far worse start than 0."""
        is_gentle = prior.banded_order is None and float(stiffness.mean()) < MAX_SINGLE_PRECISION
        self.draw_type = np.float32 if is_gentle else np.float64
        self._stiffness = stiffness.astype(np.float32)
        finite = self.device.xp.where(self.is_free, nodes.precision, 0)
        noisy = [replace(nodes, precision=finite)] if finite.any() else []
        self.terms: list[Term] = [*prior.levels, *noisy, *others]

    def free_share(self) -> Any:
        """How far the prior, and not the data, sets each node of the finest field."""
        if not self._finest_blocks(self.terms[1:]):
            return self.is_free.astype(np.float64)
        prior, data = (self._absolute_row_sums(terms) for terms in (self.terms[:1], self.terms[1:]))
        # A row's diagonal is about a third of its absolute sum.
        return self.is_free * prior / self.device.xp.maximum(prior + 3 * data, 1e-300)

    def times(self, x: Batch, n_rows: int | None = None) -> Batch:
        out = empty_rows(x, n_rows or self.size)
        for term in self.terms:
            term.add_precision(x, out)
        return out

    def gradient(self, x: Batch) -> Batch:
        """Of half the sum of all squared residuals. The mean makes it 0 at the free unknowns."""
        out = empty_rows(x)
        for term in self.terms:
            term.add_transposed(term.residuals(x), out)
        return out

    def residuals(self, x: Batch) -> list[Batch]:
        return [term.residuals(x) for term in self.terms]

    def perturbation(self, seed: int, draws: range) -> Batch:
        """Noise whose covariance is this matrix. Solving with it gives centred posterior draws.

        This is sampling by perturbation (Papandreou & Yuille 2010). A draw's numbers depend on no other's.
        """
        out = empty_rows(self.device.xp.empty((0, len(draws)), self.draw_type), self.size)
        for term in self.terms:
            white = empty_rows(out, term.n_rows)
            fill = term.sites if callable(term.sites) else partial(self.device.noise, term.sites)
            fill(seed, draws.start, white)
            term.add_transposed(white, out)
        return out

    def _finest_blocks(self, terms: Sequence[Term]) -> list[Sequence[Matrix]]:
        return [factors for term in terms if (factors := term.finest_factors())]

    def leading_rows(self, unknowns: Any) -> Sparse:
        blocks = [
            block
            for factors in self._finest_blocks(self.terms)
            for block in product_blocks(Sparse.picking(unknowns, factors[0].shape[0]), *factors)
        ]
        return assembled(blocks, (unknowns.size, self.size), self.device)

    def absolute_row_sums(self) -> Any:
        return self._absolute_row_sums(self.terms)

    def _absolute_row_sums(self, terms: Sequence[Term]) -> Any:
        xp, n_fine = self.device.xp, self.prior.n_fine
        sums = xp.zeros(n_fine)
        for factors in self._finest_blocks(terms):
            ones = xp.ones((factors[-1].shape[1], 1))
            sums += applied([factor.absolute() for factor in factors], ones)[:n_fine, 0]
        return sums

    def galerkin(self, coarsening: Coarsening) -> Assembled:
        blocks = [block for term in self.terms for block in term.galerkin(coarsening)]
        sizes = applied(transposed(coarsening.factors), self._stiffness[:, None].astype(np.float64))[:, 0]
        blocks.append(Block(0, 0, Sparse.diagonal(DEPENDENCE * coarsening.pinned_share * sizes)))
        return Assembled.of(blocks, coarsening.n_leading, self.device)

    def conditional_variance(self) -> Any:
        """Of each node of the finest field given all other unknowns, or 0 where it is too costly to know."""
        xp, finest = self.device.xp, self.prior.levels[0]
        diagonal, free = xp.zeros(self.prior.n_fine), xp.flatnonzero(self.is_free)
        if _paths_per_node(finest.root_factors) > MAX_PATHS_PER_NODE:
            return diagonal
        for term in self.terms:
            for start in range(0, free.size if term.finest_factors() else 0, DIAGONAL_ROWS):
                own = free[start : start + DIAGONAL_ROWS]
                columns = term.finest_columns(own)
                diagonal[own] += replace(columns, data=columns.data**2) @ xp.ones(columns.n_columns)
        return self.is_free / xp.maximum(diagonal, 1e-300)


def _paths_per_node(factors: Sequence[Matrix]) -> float:
    if not all(isinstance(factor, Sparse) for factor in factors):
        return 0.0
    patterns: Any = [replace(factor, data=0 * factor.data + 1) for factor in factors]  # type: ignore
    return float(applied(patterns, patterns[0].device.xp.ones((patterns[0].shape[0], 1))).mean())
