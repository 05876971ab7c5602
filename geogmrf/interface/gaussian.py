"""From Gaussian observations of a map or a stack to their models and their posterior."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from geogmrf.fitting.raster_fit import level_spacings
from geogmrf.geometry.grid import Grid
from geogmrf.geometry.network import Space
from geogmrf.inference.dispatch import posterior_for
from geogmrf.inference.field_posterior import FieldPosterior, field_posterior
from geogmrf.inference.parts import joined, selected
from geogmrf.inference.slice_posterior import EmptySlice, Rows, Slice, SlicePosterior, SolverSlot
from geogmrf.interface.dgmrf import DGMRF
from geogmrf.interface.options import Options, is_empty
from geogmrf.interface.stack_axes import stack_axes
from geogmrf.interface.stack_model import stack_model
from geogmrf.interface.station_noise import without_lasting_noise
from geogmrf.io.base import Source
from geogmrf.io.memory import refuse_too_large_stack
from geogmrf.kernels.threads import serial_blas
from geogmrf.model.observations import Observations
from geogmrf.model.parameters import Model
from geogmrf.stacks.coefficients import Regression, WithDeviations, deviations, roughly_regressed
from geogmrf.stacks.coupling import Stack
from geogmrf.stacks.helpers import is_complete, with_covariates, with_helpers
from geogmrf.stacks.lags import Axis
from geogmrf.stacks.posterior import joint_posterior


class Conditioned(NamedTuple):
    models: Sequence[DGMRF]
    """For each slice."""
    field: Slice
    """Over the rows of all slices. It solves when it is first asked."""
    slot: SolverSlot
    regressors: tuple[str, ...]
    """The covariates without gaps, which have coefficients."""


@serial_blas()
def conditioned_on(source: Source, slices: Sequence[Observations], options: Options) -> Conditioned:
    """``slices`` stand for the source's, on the model's scale."""
    space, slot, is_regressor = source.graph.space, SolverSlot(), is_complete(slices)
    regressors = tuple(compress(source.covariate_names, is_regressor))
    own, axes = [with_covariates(one, is_regressor) for one in slices], stack_axes(source.stack)
    if len(own) > 1 and not options.per_slice or not is_regressor.all():
        # What the covariates explain would hide how the slices go together.
        rough, slices = roughly_regressed(slices, is_regressor)

    def stack_of(members: Sequence[Observations], along: Sequence[Axis]) -> Stack:
        return Stack(space, members, along, stack_spacings(space, options))

    def together(model: Model, stack: Stack, n_own: int, number: int = 0) -> Slice:
        whole = SlicePosterior(
            partial(_joint, model, stack, n_own, rough, options.seed, options.device), slot, number
        )
        return whole if n_own == len(stack.slices) else selected(whole, range(n_own), own[0].values.size)

    def helped(members: Sequence[Observations], along: Sequence[Axis]) -> Stack | None:
        """With the covariates that have gaps, if those tell anything."""
        if is_regressor.all():
            return None
        extended = with_helpers(members, along, is_regressor)
        return (
            stack if len(extended[0]) > len(members) and (stack := stack_of(*extended)).is_related else None
        )

    def alone(number: int, model: Model, may_be_helped: bool) -> Slice:
        if is_empty(one := own[number]):
            return EmptySlice(one.values.size, len(regressors))
        if may_be_helped and (stack := helped([slices[number]], [])):
            return together(model, stack, 1, number)
        build = partial(posterior_for, model, space, one, seed=options.seed, device=options.device)
        return SlicePosterior(build, slot, number)

    if options.per_slice or len(own) == 1:
        models = options.models(space, own)
        return Conditioned(
            models, joined([alone(*each, True) for each in enumerate(models)]), slot, regressors
        )
    stack = stack_of([with_covariates(one, is_regressor) for one in slices], axes)
    model = options.model or without_lasting_noise(stack_model(stack, options), stack, options)
    if (extended := helped(slices, axes)) or stack.is_joint:
        whole = together(model, extended or stack, len(own))
    else:
        whole = joined(
            [alone(*each, False) for each in enumerate(own_models(model, stack.means, stack.scales))]
        )
    return Conditioned([model] * len(own), whole, slot, regressors)


def _scaled(model: Model, factor: float) -> Model:
    return replace(model, scale=model.scale * factor, noise_std=model.noise_std * factor)


def _joint(model: Model, stack: Stack, n_own: int, rough: Regression, seed: int, device: str) -> Any:
    """``rough`` has been taken out of the first ``n_own`` slices. The others are helpers."""
    refuse_too_large_stack(stack.slices[0].values.size, len(stack.slices))

    def suited(stack: Stack) -> Model:
        is_helped = n_own < len(stack.slices)
        return _scaled(model, float(np.mean(stack.scales[:n_own] ** 2)) ** -0.5) if is_helped else model

    if stack.slices[0].covariates is None:
        return joint_posterior(suited(stack), stack, seed=seed, device=device)

    def alone(number: int) -> FieldPosterior:
        return field_posterior(models[number], stack.space, stack.slices[number], device=device)

    models = own_models(suited(stack), stack.means, stack.scales)
    found = deviations(stack.slices, n_own, alone)
    rest = Stack(
        stack.space, found.removed_from(stack.slices), stack.axes, [level.spacing for level in model.levels]
    )
    return WithDeviations(
        joint_posterior(suited(rest), rest, seed=seed, device=device),
        found.with_shared(rough, stack.slices[:n_own]),
    )


def own_models(model: Model, means: Rows, scales: Rows) -> list[Model]:
    """A stack's model with the mean and the variance of each slice, to solve that slice by itself."""
    return [
        replace(_scaled(model, scale), offset=float(mean))
        for mean, scale in zip(means, scales.tolist(), strict=True)
    ]


def stack_spacings(space: Space, options: Options) -> Sequence[int]:
    if options.model is not None:
        return [level.spacing for level in options.model.levels]
    is_directional = isinstance(space, Grid) and options.method == "likelihood"
    return level_spacings(space, options.levels) if isinstance(space, Grid) and is_directional else [1]
