"""Marginal variances by Monte Carlo, split by scale.

With a subspace P and its Galerkin matrix A_H = P'AP, a draw x = inv(A) b is the sum of P inv(A_H) P'b and
a detail e, and the two are independent. The same holds in every further subspace, so the variance is a sum
over scales, and each is estimated by itself. No scale's noise multiplies another's, a detail takes few
iterations, and the wide scales, which need most draws, are the cheapest to draw.
"""

from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geogmrf.inference.solver import BATCH, DRAW_TOLERANCE, Solver
from geogmrf.kernels.device import Batch, blend, converted, scaled
from geogmrf.kernels.recycling import recycling
from geogmrf.kernels.sparse import Sparse
from geogmrf.progress import track

Floats = NDArray[np.float64]

MAX_SPLITS = 4
# A bound on a detail's relative error in the energy norm.
TOLERANCE = 0.07
# The Monte Carlo error is judged on at most so many places.
MAX_JUDGED = 4000
# The median of |N(0, 1)|.
MEDIAN_DEVIATION = 0.6745
# What a batch costs if it leaves out the finest so many scales, as a share of a whole one.
COSTS = (1.0, 0.42, 0.25, 0.13, 0.07)
# Each scale's share of the batches that an unsplit variance needs, where all tiles take the same.
EVEN_SHARES = (0.2, 0.4, 0.4, 0.5, 0.6)
NODES_AT_ONCE = 1 << 15


def batches_needed(error: float) -> int:
    """For that median error of a std, if one scale holds all of the variance."""
    return int(np.ceil((MEDIAN_DEVIATION / error) ** 2 / 2 / BATCH))


class _Batch(NamedTuple):
    number: int
    scales: list[int]
    """Those that still lack this batch, finest first."""


class Variance:
    """Running sums of squares at the finest field's nodes. Asking for a smaller error adds draws.

    The finest detail has two estimates. With s = b / diag(A), var(x) = 1 / diag(A) + E[(x - s)²], which is
    the Rao-Blackwellisation of Sidén, Lindgren, Bolin & Villani (2018). That is the better one where the
    data leave the wider scales little, and the plain square is elsewhere.

    Weighted ``means`` of the nodes get a variance too, after those of the nodes.
    """

    def __init__(self, solver: Solver, seed: int, means: Sparse | None = None) -> None:
        self._solver, self._seed, self._lock = solver, seed, Lock()
        self._subspaces = solver.preconditioner.subspaces[:MAX_SPLITS]
        self._conditional = solver.precision.conditional_variance()
        self._means, self._n_nodes = means, self._conditional.size
        if means is not None:
            xp = solver.device.xp
            self._conditional = xp.concatenate([self._conditional, xp.zeros(means.shape[0])])
        # A row for each scale, and a last one for what conditioning changes in the finest.
        self._sums = solver.device.xp.zeros((len(self._subspaces) + 2, self._conditional.size), np.float32)
        self.n_batches = np.zeros(len(self._subspaces) + 1, int)
        """For each scale, finest first."""
        self.errors = np.zeros(0)
        """The relative standard error of the last estimate's std, at the nodes where it was judged."""

    def estimate(
        self, error: float, judged: NDArray[np.integer], known: Floats, is_even: bool = False
    ) -> Any:
        """With a median relative ``error`` of the std at the ``judged`` nodes, which have ``known`` more.

        With ``is_even`` the scales get as many draws as fields usually need, or more, so that neighbouring
        tiles use the same ones.
        """
        chosen = np.linspace(0, judged.size - 1, min(judged.size, MAX_JUDGED)).astype(int)
        device, nodes, known = self._solver.device, self._solver.device.put(judged[chosen]), known[chosen]
        with self._lock:
            least = np.ceil(
                np.take(EVEN_SHARES, range(self.n_batches.size)) * is_even * batches_needed(error)
            )
            wanted = np.maximum(least.astype(int), np.maximum(self.n_batches, 1))
            while True:
                self._add_batches(wanted)
                parts, spreads = map(device.get, self._parts(nodes))
                spreads /= np.maximum(parts.sum(axis=0) + known, 1e-150) ** 2
                if ((wanted := _planned(spreads, self.n_batches, error)) == self.n_batches).all():
                    break
            self.errors = np.sqrt(1 / (BATCH * self.n_batches) @ spreads) / 2
            ranges = [slice(i, i + NODES_AT_ONCE) for i in range(0, self._conditional.size, NODES_AT_ONCE)]
            return device.xp.concatenate([self._parts(own, False)[0].sum(axis=0) for own in ranges])

    def _parts(self, nodes: Any, with_spreads: bool = True) -> tuple[Any, Any]:
        """Each scale's variance at some nodes, and the variance of its estimate from one draw."""
        xp, exact = self._solver.device.xp, self._conditional[nodes]
        counts = BATCH * np.append(self.n_batches, self.n_batches[0])
        *parts, change = (
            sums[nodes] * np.float64(1 / count) for sums, count in zip(self._sums, counts, strict=True)
        )
        wider = sum(parts[1:])
        trust = exact / xp.maximum(exact + wider, 1e-300)
        parts[0] = xp.maximum(parts[0] + trust * (change + exact), exact - wider)
        if not with_spreads:
            return xp.stack(parts), None
        spreads = 2 * xp.stack(parts) ** 2
        spreads[0] = 2 * (parts[0] - trust * exact) ** 2 + 4 * trust**2 * exact * wider
        return xp.stack(parts), spreads

    @recycling()
    def _add_batches(self, wanted: NDArray[np.integer]) -> None:
        """A scale always takes the batches from 0 on, so its sum depends on nothing but their number."""
        lacking = (np.flatnonzero((self.n_batches <= i) & (i < wanted)).tolist() for i in range(wanted.max()))
        batches = [_Batch(number, scales) for number, scales in enumerate(lacking) if scales]
        for batch, sums in track(
            self._solver.map(self._squares, batches), "Drawing from the posterior", len(batches)
        ):
            self._sums += sums
            self.n_batches[batch.scales] += 1

    def _squares(self, batch: _Batch) -> tuple[_Batch, Any]:
        sums, first = self._solver.device.xp.empty_like(self._sums), BATCH * batch.number

        def add(draws: range) -> None:
            if draws.start == first:  # Also where a narrower attempt begins again.
                sums.fill(0)
            self._add_squares(draws, batch.scales, sums)

        self._solver.in_parts(add, range(first, first + BATCH))
        return batch, sums

    def _add_squares(self, draws: range, scales: list[int], sums: Any) -> None:
        """Solve some draws from the widest scale down, each from the one before."""
        solver, subspaces, precision = self._solver, self._subspaces, self._solver.precision
        parts = solver.narrowed(draws, precision.draw_type)

        def on_finest(coarse: Batch, part: range) -> Batch:
            own = coarse[:, part.start - draws.start : part.stop - draws.start]
            return subspaces[0].coarsening.prolong(converted(own, precision.draw_type))

        x: Batch = None
        if subspaces:
            first = [
                subspaces[0].coarsening.restrict(precision.perturbation(self._seed, part)) for part in parts
            ]
            sides = [converted(solver.device.xp.hstack(first), np.float64)]
            del first
            for subspace in subspaces[1:]:
                sides.append(subspace.coarsening.restrict(sides[-1]))
        for scale in range(len(subspaces), max(scales[0], 1) - 1, -1):
            rhs = sides.pop()
            if x is not None:
                x = subspaces[scale].coarsening.prolong(x)
                blend(rhs, 1, -1, subspaces[scale - 1].operator.times(x))
            detail = solver.solve(rhs, TOLERANCE, scale).x
            x = detail if x is None else blend(x, 1, 1, detail)
            if scale in scales:
                for subspace in reversed(subspaces[1:scale]):
                    detail = subspace.coarsening.prolong(detail)
                for part in parts:
                    self._add_products(sums[scale], 1, on_finest(detail, part))
        rhs = detail = sides = None  # type: ignore[assignment]
        for part in parts if scales[0] == 0 else ():
            self._add_finest(part, None if x is None else [on_finest(x, part)], sums)

    def _add_finest(self, draws: range, wider: list[Batch] | None, sums: Any) -> None:
        """``wider`` holds the sum of the other scales, and is emptied to free that."""
        precision = self._solver.precision
        rhs = precision.perturbation(self._seed, draws)
        own = scaled(rhs[: self._n_nodes], self._conditional[: self._n_nodes])
        self._add_products(sums[-1], 1, own)
        if wider is not None:
            blend(rhs, 1, -1, precision.times(wider[0]))
            self._add_products(sums[-1], -2, own, wider.pop())
        detail = self._solver.solve(rhs, DRAW_TOLERANCE if wider is None else TOLERANCE).x
        self._add_products(sums[0], 1, detail)
        self._add_products(sums[-1], -2, own, detail)

    def _add_products(self, sums: Any, factor: float, left: Batch, right: Batch = None) -> None:
        add_row_dots, size = self._solver.device.add_row_dots, self._n_nodes
        add_row_dots(sums[:size], factor, left[:size], (left if right is None else right)[:size])
        if self._means is not None and right is None:  # Mixed products only serve the nodes' exact part.
            means = self._means.times(left[:size])
            add_row_dots(sums[size:], factor, means, means)


def _planned(spreads: Floats, counts: NDArray[np.integer], error: float) -> NDArray[np.integer]:
    """The batches of each scale that reach the ``error`` most cheaply.

    ``spreads`` has shape (scales, nodes): the variance of one draw's estimate, over the total's square.
    """

    def median_error(batches: NDArray[np.integer]) -> float:
        return MEDIAN_DEVIATION * float(np.sqrt(np.median(1 / (BATCH * batches) @ spreads))) / 2

    scales = np.arange(counts.size)
    while (now := median_error(counts)) > error:
        # A batch solves all wider scales on its way, so they never have fewer.
        growth = max(1, round(counts.max() * ((now / error) ** 2 - 1) / 8))
        options = [np.maximum(counts, (counts[scale] + growth) * (scales >= scale)) for scale in scales]
        costs = [np.diff(own, prepend=0) @ COSTS[: own.size] for own in (counts, *options)]
        gains = [
            (now - median_error(own)) / (cost - costs[0])
            for own, cost in zip(options, costs[1:], strict=True)
        ]
        counts = options[int(np.argmax(gains))]
    return counts
