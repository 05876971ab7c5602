"""The terms of a posterior. Each says that B x - y is white noise, for a sparse B and all unknowns x.

The levels of the prior are such terms, and so is every kind of observation. The posterior's precision is
the sum of their B'B, and its mean solves (sum of B'B) x = sum of B'y.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from geogmrf.kernels.device import Batch, blend, scaled, zero_rows
from geogmrf.kernels.sparse import (
    Block,
    Matrix,
    Sparse,
    applied,
    product,
    transposed,
)
from geogmrf.solvers.gram import shifted_gram
from geogmrf.solvers.operators import Coarsening, Places

Sites = Any
"""What a term's random numbers depend on, as ``Device.noise`` takes it, or a function that draws them."""

# Each level has a stream of random numbers, from 0 up. The other kinds of noise have these.
MEASUREMENT_STREAM, TREND_STREAM, COEFFICIENT_STREAM, LINEAR_STREAM = range(100, 104)
# Area means take this one and the next.
STATION_STREAM, AREA_STREAM = 104, 105


def first_site(stream: int) -> int:
    return stream << 56


class Term(Protocol):
    """Vectors hold all unknowns or, where they are shorter, only the finest field's.

    The finest level comes first in every sum, and writes ``out`` where the others add to it.
    """

    @property
    def n_rows(self) -> int: ...

    @property
    def sites(self) -> Sites: ...

    def residuals(self, x: Batch) -> Batch:
        """B x - y. The first column belongs to the values, and the others to covariates."""

    def add_transposed(self, white: Batch, out: Batch) -> None:
        """Add B' white, which may be overwritten."""

    def add_precision(self, x: Batch, out: Batch) -> None:
        """Add B'B x."""

    def finest_factors(self) -> Sequence[Matrix]:
        """Factors of the finest field's block of B'B. None if it has no part in that."""

    def finest_columns(self, nodes: Any) -> Sparse:
        """The transpose of B's columns for some nodes of the finest field, if it has a part in that."""

    def galerkin(self, coarsening: Coarsening) -> list[Block]:
        """The blocks of P'B'BP on and above the diagonal, where P coarsens only the finest field."""


@dataclass(frozen=True, eq=False)
class LevelTerm:
    """z = S_L K_L ... S_1 K_1 (x_k - P x_(k+1)) + bias, with symmetric K and diagonal S.

    ``x_k`` begins at ``start`` among the unknowns, and the next level's field or the trend follows it.
    """

    layers: Sequence[tuple[Matrix, Any]]
    """Each K, with the diagonal of its S."""
    prolongations: Sequence[Sequence[Sparse]]
    """The factors of P, in a group for each halving. The last level has none."""
    start: int
    sites: Sites
    bias: Any = None
    places: Sequence[Places] = ()
    """Of this level's nodes and of the next one's, on a raster. They only speed up ``corner``."""

    @property
    def n_rows(self) -> int:
        return self.layers[0][0].shape[0]

    @cached_property
    def root_factors(self) -> list[Matrix]:
        """Of G = S_L K_L ... S_1 K_1."""
        return [matrix.scaled(scale) for matrix, scale in reversed(self.layers)]

    @cached_property
    def _back_factors(self) -> list[Matrix]:
        """Of G' without S_L."""
        pairs = zip(self.layers, self.layers[1:], strict=False)
        return [self.layers[0][0], *(matrix.scaled(scale) for (_, scale), (matrix, _) in pairs)]

    @cached_property
    def _precision_factors(self) -> list[Matrix]:
        """Of G'G."""
        (matrix, scale), inner = self.layers[-1], reversed(self.layers[:-1])
        return [*self._back_factors, matrix.scaled(scale**2), *(own.scaled(each) for own, each in inner)]

    @property
    def prolongation(self) -> list[Sparse]:
        return [factor for group in self.prolongations for factor in group]

    def _detail(self, x: Batch) -> Batch:
        """x_k - P x_(k+1)."""
        stop, factors = self.start + self.n_rows, self.prolongation
        if not factors or len(x) == stop:
            return x[self.start : stop]
        coarse = applied(factors[1:], x[stop : stop + factors[-1].shape[1]])
        return factors[0].times(coarse, -1, x[self.start : stop])

    def _add_back(self, factors: Sequence[Matrix], x: Batch, out: Batch) -> None:
        """Add the transpose of ``_detail``, times the factors, times x."""
        stop, back = self.start + self.n_rows, transposed(self.prolongation)
        if self.start:
            blend(out[self.start : stop], 1, 1, detail := applied(factors, x))
        else:
            detail, out[stop:] = applied(factors, x, out[:stop]), 0
        del x
        if back and len(out) > stop:
            coarse = out[stop : stop + back[0].shape[0]]
            back[0].times(applied(back[1:], detail), -1, coarse, coarse)

    def residuals(self, x: Batch) -> Batch:
        innovations = applied(self.root_factors, self._detail(x))
        if self.bias is not None:
            innovations[:, 0] += self.bias
        return innovations

    def add_transposed(self, white: Batch, out: Batch) -> None:
        self._add_back(self._back_factors, blend(white, 0, 1, white, self.layers[-1][1]), out)

    def add_precision(self, x: Batch, out: Batch) -> None:
        if self.start < min(len(x), len(out)):
            self._add_back(self._precision_factors, self._detail(x), out)

    def finest_factors(self) -> Sequence[Matrix]:
        return [] if self.start else self._precision_factors

    def finest_columns(self, nodes: Any) -> Sparse:
        return product(
            Sparse.picking(nodes, self.n_rows), *self._back_factors, Sparse.diagonal(self.layers[-1][1])
        )

    def galerkin(self, coarsening: Coarsening) -> list[Block]:
        device, (_, scale) = coarsening.factors[0].device, self.layers[-1]
        own = [Sparse.diagonal(device.xp.ones(self.n_rows))] if self.start else coarsening.factors
        start, size = self.start and self.start - coarsening.shrinkage, own[-1].shape[1]
        columns = product(*transposed(own), *self._back_factors, Sparse.diagonal(scale))
        rows = Sparse(**vars(device.transpose(columns)))
        blocks, is_reached = [Block(start, start, product(columns, rows))], rows.indptr[1:] > rows.indptr[:-1]
        del rows
        if not self.prolongations:
            return blocks
        # Only the innovations that the coarse functions reach couple them to the next level.
        first, *others = self.prolongations
        coupled = product(Sparse.diagonal(-is_reached.astype(np.float64)), *self.root_factors, *first)
        blocks.append(
            Block(start, start + size, product(columns, coupled, *(f for own in others for f in own)))
        )
        del columns, coupled
        return [*blocks, *(Block(start + size, start + size, own) for own in self.corner())]

    def corner(self) -> list[Sparse]:
        """Summands of P'G'GP, which is this level's part in the precision of the next."""
        (matrix, scale), halvings = self.layers[-1], len(self.prolongations)
        filters = [matrix, *self.root_factors[1:]]
        if self.places and (parts := shifted_gram(filters, self.prolongation, scale, self.places, halvings)):
            return parts
        # One halving at a time, which takes far fewer operations than all at once.
        parts = [
            product(*transposed(self.prolongations[0]), *self._precision_factors, *self.prolongations[0])
        ]
        for group in self.prolongations[1:]:
            parts = [product(*transposed(group), *parts, *group)]
        return parts


@dataclass(frozen=True, eq=False)
class NodeTerm:
    """Measurements of single nodes of the finest field: B is the diagonal of √precision."""

    precision: Any
    """0 where there is none."""
    values: Batch = None
    """Of shape (nodes, 1 + covariates). None stands for those that a solve starts from."""
    sites: Sites = first_site(MEASUREMENT_STREAM)

    @property
    def n_rows(self) -> int:
        return self.precision.size

    def residuals(self, x: Batch) -> Batch:
        own = x[: self.n_rows]
        return zero_rows(own) if self.values is None else scaled(own - self.values, self.precision**0.5)

    def add_transposed(self, white: Batch, out: Batch) -> None:
        blend(out[: self.n_rows], 1, 1, white, self.precision**0.5)

    def add_precision(self, x: Batch, out: Batch) -> None:
        blend(out[: self.n_rows], 1, 1, x[: self.n_rows], self.precision)

    def finest_factors(self) -> Sequence[Matrix]:
        return [Sparse.diagonal(self.precision)]

    def finest_columns(self, nodes: Any) -> Sparse:
        return Sparse.picking(nodes, self.n_rows, self.precision[nodes] ** 0.5)

    def galerkin(self, coarsening: Coarsening) -> list[Block]:
        return [
            Block(0, 0, product(*transposed(coarsening.factors), *self.finest_factors(), *coarsening.factors))
        ]


@dataclass(frozen=True, eq=False)
class LinearTerm:
    """Measurements of any sums over one field, such as places between cells or the means of blocks.

    Both B and y come whitened: times the inverse root of the noise's covariance.
    """

    matrix: Sparse
    """B's columns for one field, which begins at ``start`` among the unknowns."""
    values: Batch
    start: int = 0
    sites: Sites = first_site(LINEAR_STREAM)

    @property
    def n_rows(self) -> int:
        return self.matrix.shape[0]

    def _own(self, x: Batch) -> Batch:
        return x[self.start : self.start + self.matrix.n_columns]

    def residuals(self, x: Batch) -> Batch:
        return self.matrix.times(self._own(x), 1, -self.values)

    def add_transposed(self, white: Batch, out: Batch) -> None:
        self.matrix.T.times(white, 1, self._own(out), self._own(out))

    def add_precision(self, x: Batch, out: Batch) -> None:
        if self.start < min(len(x), len(out)):
            self.add_transposed(self.matrix.times(self._own(x)), out)

    def finest_factors(self) -> Sequence[Matrix]:
        return [] if self.start else [self.matrix.T, self.matrix]

    def finest_columns(self, nodes: Any) -> Sparse:
        return product(Sparse.picking(nodes, self.matrix.shape[1]), self.matrix.T)

    def galerkin(self, coarsening: Coarsening) -> list[Block]:
        if self.start:
            start = self.start - coarsening.shrinkage
            return [Block(start, start, product(self.matrix.T, self.matrix))]
        coarse = product(self.matrix, *coarsening.factors)
        return [Block(0, 0, product(coarse.T, coarse))]
