"""From Gaussian observations of a map or a stack to their models and their posterior."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from geogmrf.fitting.raster_fit import level_spacings
from geogmrf.geometry.grid import Grid
from geogmrf.geometry.network import Network, Points, Space
from geogmrf.inference.dispatch import posterior_for
from geogmrf.inference.field_posterior import FieldPosterior, field_posterior
from geogmrf.inference.parts import joined, selected
from geogmrf.inference.patchwork import Patchwork
from geogmrf.inference.slice_posterior import EmptySlice, Rows, Slice, SlicePosterior, SolverSlot
from geogmrf.interface.dgmrf import DGMRF
from geogmrf.interface.incomplete_rows import IncompleteRows, with_noise_of
from geogmrf.interface.options import Options, is_empty
from geogmrf.interface.point_series import PointSeries, times_of_points
from geogmrf.interface.screening import Record
from geogmrf.interface.stack_axes import stack_axes
from geogmrf.interface.stack_model import stack_model
from geogmrf.interface.station_noise import without_lasting_noise
from geogmrf.io.base import Source
from geogmrf.io.memory import refuse_too_large_stack
from geogmrf.kernels.threads import serial_blas
from geogmrf.model.observations import Observations
from geogmrf.model.parameters import Model
from geogmrf.stacks.coefficients import (
    Regression,
    WithDeviations,
    deviations,
    less_own_effects,
    roughly_regressed,
)
from geogmrf.stacks.coupling import Stack
from geogmrf.stacks.helpers import is_complete, with_covariates, with_helpers
from geogmrf.stacks.lags import Axis
from geogmrf.stacks.posterior import joint_posterior

_Model = TypeVar("_Model", bound=Model)


class Conditioned(NamedTuple):
    models: Sequence[DGMRF]
    """For each slice."""
    field: Slice
    """Over the rows of all slices. It solves when it is first asked."""
    slot: SolverSlot
    regressors: tuple[str, ...]
    """The covariates without gaps, which have coefficients."""
    suspects: Sequence[Record] = ()


@serial_blas()
def conditioned_on(source: Source, slices: Sequence[Observations], options: Options) -> Conditioned:
    """``slices`` stand for the source's, on the model's scale."""
    if isinstance(source.graph.space, Grid) or is_complete(slices).all():
        return _conditioned(source, slices, options, SolverSlot())
    return _with_incomplete_rows(source, slices, options)


def _with_incomplete_rows(source: Source, slices: Sequence[Observations], options: Options) -> Conditioned:
    """The models are those of the complete rows."""
    rows, slot = IncompleteRows(slices, source.covariate_names, options.per_slice), SolverSlot()
    is_regressor = is_complete(slices)
    plain = [with_covariates(one, is_regressor) for one in slices]
    # Reweighting would not settle if these changed in every round.
    if IncompleteRows not in (kept := options.kept()):
        first = _conditioned(source, rows.left_out(), options, slot)
        fresh = Options(
            per_slice=options.per_slice and not options.model, seed=options.seed, device=options.device
        )
        each = first.models, _conditioned(source, with_noise_of(plain, first.models), fresh, slot).models
        kept[IncompleteRows] = rows.errors(first.field.coefficients), *map(options.with_models, each)
    errors, with_all, without = kept[IncompleteRows]
    main = _conditioned(source, rows.blurred(errors, with_all.given_models(len(slices))), with_all, slot)
    other = _conditioned(source, with_noise_of(plain, main.models), without, slot)
    return main._replace(field=Patchwork(main.field, other.field, rows.is_lacking.ravel()))


def _conditioned(
    source: Source, slices: Sequence[Observations], options: Options, slot: SolverSlot
) -> Conditioned:
    parts = _Parts(source.graph.space, slices, options, slot)
    axes = stack_axes(source.stack)
    whole: Slice
    if isinstance(parts.space, Points) and (times := times_of_points(axes, options)) is not None:
        series = PointSeries(parts.space, parts.own, times, options)
        models, whole = [series.model()] * len(slices), SlicePosterior(series.posterior, parts.slot)
    # A model of points couples slices only along one ordered dimension.
    elif options.per_slice or len(slices) == 1 or (options.model is not None and options.model.is_continuous):
        models = options.models(parts.space, parts.own)
        whole = joined([parts.helped_alone(*each) for each in enumerate(models)])
    else:
        model, whole = parts.as_stack(axes)
        models = [model] * len(slices)
    return Conditioned(models, whole, parts.slot, tuple(compress(source.covariate_names, parts.is_regressor)))


class _Parts:
    """Makes the posteriors of some slices, alone or together. They share one slot for a solver."""

    def __init__(
        self, space: Space, slices: Sequence[Observations], options: Options, slot: SolverSlot
    ) -> None:
        self.space, self._slices, self._options, self.slot = space, slices, options, slot
        self.is_regressor = is_complete(slices)
        self.own = [with_covariates(one, self.is_regressor) for one in slices]
        """Without the covariates that have gaps."""

    @cached_property
    def _regressed(self) -> tuple[Regression, Sequence[Observations]]:
        """What the covariates explain would hide how the slices go together."""
        return roughly_regressed(self._slices, self.is_regressor)

    def as_stack(self, axes: Sequence[Axis]) -> tuple[DGMRF, Slice]:
        """With one model. Slices are solved apart if they tell nothing of each other."""
        options, rests = self._options, self._regressed[1]
        stack = self._stack([with_covariates(one, self.is_regressor) for one in rests], axes)
        model = options.model or self._stack_model(stack)
        if (extended := self._helped(range(len(rests)), axes)) or stack.is_joint:
            return model, self._together(model, extended or stack, len(rests))
        models = own_models(model, stack.means, stack.scales)
        return model, joined([self._alone(*each) for each in enumerate(models)])

    def _stack_model(self, stack: Stack) -> DGMRF:
        """A joint solve gives each slice its own coefficients, whose effect must not pass for noise."""
        if self.is_regressor.any() and stack.is_joint:
            stack = self._stack([less_own_effects(one) for one in stack.slices], stack.axes)
        return without_lasting_noise(stack_model(stack, self._options), stack, self._options)

    def helped_alone(self, number: int, model: Model) -> Slice:
        """One slice, with its own covariates that have gaps."""
        stack = None if is_empty(self.own[number]) else self._helped([number], [])
        return self._together(model, stack, 1, number) if stack else self._alone(number, model)

    def _alone(self, number: int, model: Model) -> Slice:
        if is_empty(one := self.own[number]):
            return EmptySlice(one.values.size, int(self.is_regressor.sum()))
        settings: dict[str, Any] = {"seed": self._options.seed, "device": self._options.device}
        return SlicePosterior(partial(posterior_for, model, self.space, one, **settings), self.slot, number)

    def _together(self, model: Model, stack: Stack, n_own: int, number: int = 0) -> Slice:
        settings = self._regressed[0], self._options.seed, self._options.device
        whole = SlicePosterior(partial(_joint, model, stack, n_own, *settings), self.slot, number)
        return whole if n_own == len(stack.slices) else selected(whole, range(n_own), self.own[0].values.size)

    def _helped(self, numbers: Sequence[int], axes: Sequence[Axis]) -> Stack | None:
        """Some slices with the covariates that have gaps, if those tell anything."""
        if self.is_regressor.all():
            return None
        slices, axes = with_helpers([self._regressed[1][i] for i in numbers], axes, self.is_regressor)
        if len(slices) == len(numbers):
            return None
        return stack if (stack := self._stack(slices, axes)).is_related else None

    def _stack(self, slices: Sequence[Observations], axes: Sequence[Axis]) -> Stack:
        space = Network(self.space.adjacency) if isinstance(self.space, Points) else self.space
        return Stack(space, slices, axes, stack_spacings(space, self._options))


def scaled_to_own(model: _Model, scales: Rows, n_own: int) -> _Model:
    """The model is of the average of the first ``n_own`` slices, while ``scales`` count helpers too."""
    return model.scaled(float(np.mean(scales[:n_own] ** 2)) ** -0.5) if n_own < scales.size else model


def _joint(model: Model, stack: Stack, n_own: int, rough: Regression, seed: int, device: str) -> Any:
    """``rough`` has been taken out of the first ``n_own`` slices. The others are helpers."""
    refuse_too_large_stack(stack.slices[0].values.size, len(stack.slices))

    def suited(stack: Stack) -> Model:
        return scaled_to_own(model, stack.scales, n_own)

    if stack.slices[0].covariates is None:
        return joint_posterior(suited(stack), stack, seed=seed, device=device)

    def alone(number: int) -> FieldPosterior:
        return field_posterior(
            models[number], stack.space, stack.slices[number], device=device, removed=rough.coefficients
        )

    models = own_models(suited(stack), stack.means, stack.scales)
    found = deviations(stack.slices, n_own, alone)
    rest = Stack(
        stack.space, found.removed_from(stack.slices), stack.axes, [level.spacing for level in model.levels]
    )
    return WithDeviations(
        joint_posterior(suited(rest), rest, seed=seed, device=device, removed=rough.coefficients),
        found.with_shared(rough, stack.slices[:n_own]),
    )


def own_models(model: Model, means: Rows, scales: Rows) -> list[Model]:
    """A stack's model with the mean and the variance of each slice, to solve that slice by itself."""
    return [
        replace(model.scaled(scale), offset=float(mean))
        for mean, scale in zip(means, scales.tolist(), strict=True)
    ]


def stack_spacings(space: Space, options: Options) -> Sequence[int]:
    if options.model is not None:
        return [level.spacing for level in options.model.levels]
    is_directional = isinstance(space, Grid) and options.method == "likelihood"
    return level_spacings(space, options.levels) if isinstance(space, Grid) and is_directional else [1]
