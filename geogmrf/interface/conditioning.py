"""From data and options to a posterior."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from geogmrf.geometry.grid import Grid
from geogmrf.inference.nugget import with_nugget, with_suspect_areas
from geogmrf.inference.patchwork import Patchwork
from geogmrf.interface.area_means import keeping_area_means
from geogmrf.interface.dgmrf import DGMRF
from geogmrf.interface.gaussian import Conditioned, conditioned_on
from geogmrf.interface.notes import request_notes
from geogmrf.interface.options import Options, transformed
from geogmrf.interface.posterior import Posterior
from geogmrf.interface.readings import Readings, readings_of
from geogmrf.interface.screening import Record, screened
from geogmrf.io.base import Source
from geogmrf.io.devices import holds_cupy
from geogmrf.io.memory import refuse_too_many_draws
from geogmrf.likelihoods.reweighting import Gaussians
from geogmrf.model.observations import Observations
from geogmrf.stacks.helpers import is_complete, with_covariates


def conditioned(
    data: Any, column: Hashable | None, options: Options, std_error: float, n_draws: int = 0
) -> Posterior:
    source, options = options.opened(data, column)
    refuse_too_many_draws(n_draws, sum(one.values.size for one in source.slices))
    found = inferred(source, source.slices, options, std_error)
    n_together = 1 if options.per_slice else len(source.slices)
    others: dict[str, Any] = {"suspects": found.suspects, "notes": request_notes(options)}
    settings = n_together, options.seed, std_error, column
    return Posterior(source, *found[:4], *settings, gives_cupy=holds_cupy(data), **others)


class _Prepared(NamedTuple):
    options: Options
    scaled: Sequence[Observations]
    """On the model's scale. Rates stay as they are."""
    trusted: Sequence[Observations]
    """The same, with gaps for the values that look wrong."""
    readings: Readings | None
    suspects: Sequence[Record]


def inferred(
    source: Source, slices: Sequence[Observations], options: Options, std_error: float | None = None
) -> Conditioned:
    """``slices`` stand for the source's, in the data's own units.

    With a ``std_error``, gridded polygons keep their means under a transform.
    """
    options, scaled, trusted, readings, suspects = _prepared(source, slices, options)
    if readings is None:
        gaussian, found = trusted, _gaussian(source, trusted, options)
    else:
        pseudo, found = _reweighted(source, readings, options, _fitted(source, readings, options))
        gaussian = readings.standing_in(*pseudo)
    if std_error is not None:
        found = keeping_area_means(source, gaussian, options, found, std_error)
    field = found.field if readings is None else readings.answers(found.field)
    field = with_suspect_areas(field, scaled, trusted)
    if readings and not isinstance(source.graph.space, Grid) and not (kept := is_complete(slices)).all():
        # Pseudo-observations mislead a fit, so rows that lack a covariate get the whole fit without it.
        plain = replace(options, model=None, transform=options.scale.name)
        other = inferred(source, [with_covariates(one, kept) for one in slices], plain).field
        is_lacking = np.concatenate([np.isnan(one.row_covariates).any(axis=1) for one in slices])
        field = Patchwork(field, other, is_lacking)
    return found._replace(field=field, suspects=suspects)


def models_for(source: Source, options: Options) -> Sequence[DGMRF]:
    """For each slice, with no more solving than the fit takes."""
    options, _, trusted, readings, _ = _prepared(source, source.slices, options)
    return _fitted(source, readings, options) if readings else conditioned_on(source, trusted, options).models


def _gaussian(source: Source, slices: Sequence[Observations], options: Options) -> Conditioned:
    found = conditioned_on(source, slices, options)
    return found._replace(field=with_nugget(found.field, slices))


def _prepared(source: Source, slices: Sequence[Observations], options: Options) -> _Prepared:
    scaled = trusted = slices
    suspects: Sequence[Record] = ()
    if options.exposure is None:
        options = options.suited_to([one.values for one in slices])
        scaled = trusted = [transformed(one, options.scale) for one in slices]
        if options.screen:
            # Only the user's own data are warned of, and not each fold of a cross-validation.
            trusted, suspects = screened(source, scaled, options.scale if slices is source.slices else None)
    return _Prepared(
        options,
        scaled,
        trusted,
        readings_of(source.graph.space, trusted, options.scale, options.per_slice),
        suspects,
    )


def _fitted(source: Source, readings: Readings, options: Options) -> Sequence[DGMRF]:
    """A rough model gives the posterior from which the final one is fitted."""
    if options.model is not None:
        return [options.model] * len(readings.slices)
    rough = conditioned_on(source, readings.for_first_fit(), options).models
    models = [readings.first_model(model) for model in rough]
    pseudo, found = _reweighted(source, readings, options, models)
    slices = readings.for_fit(models, pseudo, lambda: found.field, options.seed)
    return conditioned_on(source, slices, options).models


def _reweighted(
    source: Source, readings: Readings, options: Options, models: Sequence[DGMRF]
) -> tuple[Gaussians, Conditioned]:
    options = options.with_models(models)
    pseudo = readings.settled(models, lambda slices: _gaussian(source, slices, options).field)
    return pseudo, _gaussian(source, readings.standing_in(*pseudo), options)
