"""A stack's marginal variances: what its slices have by themselves, and what their coupling adds.

In the solver's basis a draw is x = Φu, with u = s + m. Here s = inv(D) Φ'b is what each combination would
draw if the others were known, and m is its mean given them. With Φ² the squares of Φ's entries,

    var(x) = Φ² diag(inv(D)) + E[(Φm)² + (Φs)(Φm) - Φ²(s m)]

For Φ = I that is block Rao-Blackwellisation (Sidén, Lindgren, Bolin & Villani 2018). The first part needs no
joint solve and is split by scale. Only the second needs joint draws, and few if the coupling is weak.
Empty slices are further rows of Φ. The draws add what their levels differ by. Their own variance is apart.
"""

from itertools import pairwise
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from geogmrf.inference.solver import BATCH, DRAW_TOLERANCE
from geogmrf.inference.variance import COSTS, MAX_JUDGED, MEDIAN_DEVIATION, TOLERANCE, Variance
from geogmrf.kernels.device import blend
from geogmrf.kernels.recycling import recycling
from geogmrf.kernels.sparse import Sparse
from geogmrf.progress import track
from geogmrf.stacks.empty_slices import EliminatingSolver
from geogmrf.stacks.prior import mixed
from geogmrf.stacks.solver import JointSolver, ProbedSolver

Floats = NDArray[np.float64]

# These draws show whether whole batches are needed.
FIRST_DRAWS = 4
# At this share of the nodes, the joint draws leave at most so many times the error that was asked for.
WORST_QUANTILE, WORST_RATIO = 0.99, 3
# The estimate is a difference, so it is kept above this share of the draws' plain mean square.
MIN_SHARE = 0.1
# What a batch of the first part costs, in iterations of a joint one.
OWN_COST = 2.5
# An empty slice may be judged where the combination that is most like it is known exactly.
TINY = 1e-100


class JointVariance:
    """As ``Variance``. Asking for a smaller error adds draws."""

    def __init__(self, whole: JointSolver | EliminatingSolver, seed: int) -> None:
        self._empty = whole.elimination if isinstance(whole, EliminatingSolver) else None
        solver = whole.elimination.observed if isinstance(whole, EliminatingSolver) else whole
        self._solver, self._seed, self._lock = solver, seed, Lock()
        self._blocks = ProbedSolver(solver.basis.precision, solver.basis.cycle)
        self._own = Variance(self._blocks, seed ^ 0x5EED)
        columns = solver.basis.columns.to_scipy()
        self._places = np.arange(columns.shape[0])
        """For each slice, the combination that is most like it."""
        if self._empty:
            columns = self._empty.regression @ columns
            self._places = abs(self._empty.regression).argmax(axis=1)
        self._columns, self._weights = (Sparse.of(own, solver.device) for own in (columns, columns.power(2)))
        # Of x², of (Φm)², of the remaining terms, and of their square.
        self._sums = solver.device.xp.zeros((4, whole.precision.prior.n_fine), np.float32)
        self.n_draws, self._cost = 0, 0.0

    def estimate(
        self, error: float, judged: NDArray[np.integer], known: Floats, is_even: bool = False
    ) -> Any:
        """With a median relative ``error`` of the std at the ``judged`` nodes, which have ``known`` more."""
        chosen = np.linspace(0, judged.size - 1, min(judged.size, MAX_JUDGED)).astype(int)
        device, judged, known = self._solver.device, judged[chosen], known[chosen] + TINY
        nodes, size = device.put(judged), self._sums.shape[1] // self._places.size
        judged = self._places[judged // size] * size + judged % size
        apart: Any = self._empty.own_variance(error, self._seed ^ 0xA9A7) if self._empty else 0.0
        with self._lock:
            self._add_draws(FIRST_DRAWS)
            own = self._own.estimate(error if is_even else np.inf, judged, known, is_even)
            while True:
                _, coupled, cross, cross_square = device.get(self._sums[:, nodes]) / np.float64(self.n_draws)
                spread = np.maximum(device.get(self._spread(own)[nodes]), TINY)
                total = spread + np.maximum(coupled + cross, 0) + known
                if self._empty:  # Their own variance has used up its share of the error.
                    total = np.sqrt(total * (total + device.get(apart[nodes])))
                joint_errors = np.sqrt((2 * coupled**2 + cross_square) / self.n_draws) / (2 * total)
                # A slice and the combination in its place have like shares of Monte Carlo error.
                rest = device.get(own[device.put(judged)]) * (total / spread - 1) + TINY
                self._own.estimate(np.inf, judged, rest)
                excess = _median(np.hypot(joint_errors, self._own.errors)) / error
                # A few dates may be coupled far more than most, which the median does not show.
                worst = (
                    MEDIAN_DEVIATION * float(np.quantile(joint_errors, WORST_QUANTILE)) / WORST_RATIO / error
                )
                if max(excess, worst) <= 1:
                    break
                growth, own_error = max(excess, worst, 1.1), _median(self._own.errors)
                # The cheapest sum has each part's squared error in proportion to its cost.
                own_cost = OWN_COST * (
                    np.diff(self._own.n_batches, prepend=0) @ COSTS[: self._own.n_batches.size]
                )
                if worst <= 1 and own_error**2 * self._cost > _median(joint_errors) ** 2 * own_cost:
                    # Empty dates need other scales than the rest, so the draws go where they lack most.
                    is_worse = self._own.errors >= np.median(self._own.errors)
                    target = MEDIAN_DEVIATION * np.median(self._own.errors[is_worse]) / growth**0.5
                    own = self._own.estimate(target, judged[is_worse], rest[is_worse])
                else:
                    self._add_draws(self.n_draws * growth)
            plain, coupled, cross, _ = self._sums / self.n_draws
            return device.xp.maximum(self._spread(own) + coupled + cross, MIN_SHARE * plain) + apart

    def _spread(self, variances: Any) -> Any:
        """From the combinations to the slices."""
        return mixed(self._weights, variances[:, None])[:, 0]

    @recycling()
    def _add_draws(self, wanted: float) -> None:
        """The batches are always the same, so the sums depend on nothing but the number of draws."""
        ends = [self.n_draws]
        while ends[-1] < wanted:
            ends.append(ends[-1] + BATCH if ends[-1] else FIRST_DRAWS)
        batches = [range(*own) for own in pairwise(ends)]
        for draws, sums, iterations in track(
            self._solver.map(self._squares, batches), "Drawing from the posterior", len(batches)
        ):
            self._sums += sums
            self.n_draws = draws.stop
            self._cost += (iterations + 1) * len(draws) / BATCH

    def _squares(self, batch: range) -> tuple[range, Any, int]:
        solver, sums = self._solver, self._solver.device.xp.empty_like(self._sums)

        def add(draws: range) -> int:
            if draws.start == batch.start:  # Also where a narrower attempt begins again.
                sums.fill(0)
            return max(
                self._add_squares(part, sums) for part in solver.narrowed(draws, solver.precision.draw_type)
            )

        return batch, sums, max(solver.in_parts(add, batch))

    def _add_squares(self, draws: range, sums: Any) -> int:
        """It returns the iterations of the joint solve."""
        solver, basis, n_fine = self._solver, self._solver.basis, self._solver.precision.prior.n_fine
        add_row_dots = solver.device.add_row_dots
        rhs = solver.precision.perturbation(self._seed, draws)
        own_rhs = basis.mix(basis.columns.T, rhs)
        x, _, iterations = solver.solve(rhs, DRAW_TOLERANCE)
        del rhs
        u = basis.mix(solver.inverse, x)
        x = (self._empty.extended(x) if self._empty else x)[: sums.shape[1]]
        m = self._blocks.solve(blend(own_rhs, -1, 1, basis.precision.times(u)), TOLERANCE).x[:n_fine]
        coupled = mixed(self._columns, m)
        add_row_dots(sums[0], 1, x, x)
        add_row_dots(sums[1], 1, coupled, coupled)
        near = mixed(self._columns, u[:n_fine]) if self._empty else x
        mismatch = x**2 - near**2 if self._empty else None
        cross, s = blend(near, 1, -1, coupled), blend(u[:n_fine], 1, -1, m)
        cross *= coupled
        s *= m
        blend(cross, 1, -1, mixed(self._weights, s))
        if mismatch is not None:
            cross += mismatch
        sums[2] += cross.sum(axis=1)
        add_row_dots(sums[3], 1, cross, cross)
        return iterations


def _median(errors: Floats) -> float:
    """Of the absolute value of normal deviates with these stds, which may be of very unlike sizes."""
    return float(np.median(np.outer(errors, ndtri(np.linspace(0.52, 0.98, 13)))))
