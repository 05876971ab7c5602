"""One posterior over all slices of a stack."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geogmrf.inference.field_posterior import FieldPosterior
from geogmrf.kernels.device import device_named
from geogmrf.kernels.memory import memory_advice
from geogmrf.model.observations import Observations
from geogmrf.model.parameters import Model
from geogmrf.model.prior import Prior
from geogmrf.stacks.coupling import Stack
from geogmrf.stacks.empty_slices import EliminatingSolver
from geogmrf.stacks.prior import column_lengths, side_by_side, with_free_trend
from geogmrf.stacks.shared_prior import shared_prior
from geogmrf.stacks.solver import JointSolver
from geogmrf.stacks.variance import JointVariance

# Slices whose scale is below the first share of the spread of their means are flat, as those of one station
# are. They get the second as a scale, or rounding would swamp the trend's precision on empty dates.
FLAT, FLAT_SCALE = 1e-6, 0.01


@memory_advice()
def joint_posterior(model: Model, stack: Stack, *, device: str = "cpu", **keywords: Any) -> FieldPosterior:
    """Its rows are those of the first slice, then those of the second, and so on."""
    if model.scale < FLAT * (spread := float(np.nanstd(stack.means))):
        model = replace(model, scale=FLAT_SCALE * spread)
    one, roots = with_free_trend(shared_prior(model, stack, device_named(device))), stack.roots(model.scale)
    return coupled_posterior(
        model, one, roots, stack.scales, stack.slices, stack.order, stack.counts == 0, **keywords
    )


def coupled_posterior(
    model: Model,
    one: Prior,
    roots: Sequence[sparse.csr_array],
    scales: NDArray[np.float64],
    slices: Sequence[Observations],
    order: NDArray[np.integer] | None = None,
    is_empty: NDArray[np.bool_] | None = None,
    areas: NDArray[np.float64] | None = None,
    **keywords: Any,
) -> FieldPosterior:
    """From ``one`` slice's prior, with a free trend. A tile passes its own, and far data as ``linear``.

    ``order`` lists the slices so that near ones follow each other, unless they already do. Slices that
    ``is_empty`` marks have no data, and no other slice's row of a root has them. ``areas`` are those of
    ``Elimination``.
    """
    prior = side_by_side(one, [column_lengths(root) for root in roots], scales)
    observations = concatenated(slices, one.cells.size)
    solver_for: Any = JointSolver
    if is_empty is not None and is_empty.any():
        solver_for = partial(EliminatingSolver, is_empty=is_empty, areas=areas)
    order = np.arange(scales.size) if order is None else order
    solver_for = partial(solver_for, one=one, roots=roots, order=order)
    return FieldPosterior(
        model, prior, observations, solver_for=solver_for, variance_for=JointVariance, **keywords
    )


def concatenated(slices: Sequence[Observations], n_nodes: int) -> Observations:
    """The slices as one field, each on its own copy of ``n_nodes`` nodes. They have the same rows."""
    first = slices[0]
    is_one_noise = not any(
        isinstance(one.noise_std, np.ndarray) or one.noise_std != first.noise_std for one in slices
    )
    shifts = n_nodes * np.arange(len(slices))[:, None]
    return Observations(
        np.concatenate([one.values for one in slices]),
        None if first.nodes is None else (shifts + first.nodes).ravel(),
        None if first.covariates is None else np.vstack([one.row_covariates for one in slices]),
        first.noise_std if is_one_noise else np.concatenate([one.row_noise for one in slices]),
        first.footprints and first.footprints.repeated(len(slices), first.values.size),
        first.are_areas,
    )
