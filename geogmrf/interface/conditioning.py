"""From data and options to a posterior."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from geogmrf.interface.dgmrf import DGMRF
from geogmrf.interface.gaussian import Conditioned, conditioned_on
from geogmrf.interface.options import Options, transformed
from geogmrf.interface.posterior import Posterior
from geogmrf.interface.readings import Bounded, Counts, Readings
from geogmrf.interface.screening import screened
from geogmrf.io.base import Source
from geogmrf.io.counts import Rates
from geogmrf.io.devices import holds_cupy
from geogmrf.io.memory import refuse_too_many_draws
from geogmrf.likelihoods.reweighting import Gaussians, reweighted
from geogmrf.model.observations import Observations

# Reweighting needs only a rough std: one batch of draws.
ROUGH_STD_ERROR = 0.2


def conditioned(
    data: Any, column: Hashable | None, options: Options, std_error: float, n_draws: int = 0
) -> Posterior:
    source = options.source(data, column)
    refuse_too_many_draws(n_draws, sum(one.values.size for one in source.slices))
    found = inferred(source, source.slices, options)
    n_together = 1 if options.per_slice else len(source.slices)
    return Posterior(source, *found, n_together, options.seed, std_error, column, gives_cupy=holds_cupy(data))


def inferred(source: Source, slices: Sequence[Observations], options: Options) -> Conditioned:
    """``slices`` stand for the source's, in the data's own units."""
    options = options.suited_to(slices)
    readings = _readings(source, slices, options)
    if not isinstance(readings, Readings):
        return conditioned_on(source, readings, options)
    models = _fitted(source, readings, options)
    _, found = _reweighted(source, readings, options, models)
    return found._replace(field=readings.answers(found.field))


def models_for(source: Source, options: Options) -> Sequence[DGMRF]:
    """For each slice, with no more solving than the fit takes."""
    options = options.suited_to(source.slices)
    readings = _readings(source, source.slices, options)
    if not isinstance(readings, Readings):
        return conditioned_on(source, readings, options).models
    return _fitted(source, readings, options)


def _readings(
    source: Source, slices: Sequence[Observations], options: Options
) -> Readings | Sequence[Observations]:
    """Plain slices on the model's scale, if all of their rows are Gaussian."""
    if rates := [one for one in slices if isinstance(one, Rates)]:
        return Counts(rates)
    slices = screened(source, [transformed(one, options.scale) for one in slices])
    is_bounded = any(options.scale.censored_sides(one.values).any() for one in slices)
    return Bounded(slices, options.scale) if is_bounded else slices


def _fitted(source: Source, readings: Readings, options: Options) -> Sequence[DGMRF]:
    """A rough model gives the posterior from which the final one is fitted."""
    if options.model is not None:
        return [options.model] * len(readings.slices)
    rough = conditioned_on(source, readings.for_first_fit(), options).models
    models = [readings.first_model(model) for model in rough]
    pseudo, found = _reweighted(source, readings, options, models)
    return conditioned_on(source, readings.for_fit(models, pseudo, found.field, options.seed), options).models


def _reweighted(
    source: Source, readings: Readings, options: Options, models: Sequence[DGMRF]
) -> tuple[Gaussians, Conditioned]:
    options = options.with_models(models)

    def marginals(pseudo: Gaussians) -> Gaussians:
        field = conditioned_on(source, readings.standing_in(*pseudo), options).field
        std, mean = field.std(ROUGH_STD_ERROR)[readings.rows], field.mean[readings.rows]
        # A row without an answer has no say either.
        return Gaussians(*np.where(np.isnan(mean), pseudo, (mean, std)))

    pseudo = reweighted(readings.likelihood(models), marginals)
    return pseudo, conditioned_on(source, readings.standing_in(*pseudo), options)
