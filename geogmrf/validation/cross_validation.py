"""Score the fill on observations that the posterior has not seen."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geogmrf.api import interpolate
from geogmrf.inference.parts import selected
from geogmrf.inference.slice_posterior import Slice
from geogmrf.interface.conditioning import inferred, models_for
from geogmrf.interface.options import Options, transformed
from geogmrf.interface.posterior import check_std_error
from geogmrf.interface.signatures import with_keywords_of
from geogmrf.io.counts import Rates
from geogmrf.progress import track
from geogmrf.transforms import Transform, get_transform
from geogmrf.validation.baselines import BASELINES, baselines
from geogmrf.validation.folds import Folds, folds_of
from geogmrf.validation.holdout import Mask
from geogmrf.validation.records import Records
from geogmrf.validation.report import CrossValidation, scores_of
from geogmrf.validation.scores import quantile_residuals

Floats = NDArray[np.float64]

# Up to so many hidden values get their joint covariance, at one solve each.
MAX_EXACT_ROWS = 64
_TOO_FEW = "There are too few observations to hide some and predict them from the others."


@with_keywords_of(interpolate, but=("std",))
def cross_validate(
    data: Any,
    column: Hashable | None = None,
    *,
    folds: Any = None,
    hide: Hashable | None = None,
    std_error: float = 0.07,
    **keywords: Any,
) -> CrossValidation:
    """Hide observations, predict them from the rest, and score that beside simple methods.

    Each observation of a table, of stations or on a graph is predicted once, and those at one place are
    hidden together. A raster has blocks hidden that are shaped like its own gaps, or like clouds.

    Parameters
    ----------
    folds
        How many: by default 10, or 3 for a raster. Or your own, as the name of a column or a variable, or as
        a label for each value; a missing label is never hidden. Each fold fits a new model, unless ``model=``
        gives one. "loo" leaves one place out at a time, with one model that is fitted to all the data.
    hide
        A dimension of a stack, such as "time", to hide whole dates. "gaps" hides blocks, as in a raster.
    """
    check_std_error(std_error)
    options = Options.of(keywords, data)
    records = Records(data, column, options)
    options = records.options
    if options.exposure is None:
        options = options.suited_to(list(records.values))  # All folds must share one scale.
    # A count may be 0, so rates are scored by their own mean and std.
    scale = options.scale if options.exposure is None else get_transform(None)
    chosen = folds_of(records, folds, hide, options.seed)
    if hide in records.source.stack.dims and options.per_slice:
        raise ValueError("With per_slice=True nothing is known of a hidden slice. Leave it or hide= out.")
    fitting = "The model was given." if options.model else "The model was fitted anew for each fold."
    if chosen.leaves_one_out and options.model is None:
        if options.per_slice and len(records.values) > 1:
            raise ValueError(
                "Leave-one-out uses one model. Pass model= with per_slice=True, or select a slice."
            )
        model = models_for(records.source, options)[0]
        options = replace(options, model=model, layers=None, levels=None, trend=None)
        fitting = "The model was fitted once, to all the data."
    tables = [
        _predicted(records, hidden, options, std_error, chosen.leaves_one_out).assign(fold=label)
        for label, hidden in zip(track(chosen.labels, "Cross-validating"), chosen.masks, strict=True)
        if hidden.any()
    ]
    # Hiding a basin's last observation leaves it without a prediction.
    if not tables or (found := pd.concat(tables, ignore_index=True))["mean"].isna().all():
        raise ValueError(_TOO_FEW)
    predictions = _labelled(records, found[found["mean"].notna()], scale, chosen, options.seed)
    scheme = chosen.scheme
    if not chosen.leaves_one_out:
        scheme = f"{len(tables)} {scheme.replace(' ', 's ', len(tables) > 1)}"
    description = f"Cross-validation of {len(predictions):,} values: {scheme}. {fitting}"
    if lost := len(found) - len(predictions):
        description += f" Another {lost:,} had no observation to be predicted from."
    name = scale.name
    return CrossValidation(*scores_of(predictions, name), predictions, name, description, records.units)


def _predicted(
    records: Records, hidden: Mask, options: Options, std_error: float, one_out: bool
) -> pd.DataFrame:
    """The mean and predictive std of each hidden value on the model's scale, and the baselines."""
    source, kept = records.source, np.where(hidden, np.nan, records.values)
    if np.isnan(kept).all():
        raise ValueError(f"{_TOO_FEW} One fold holds them all.")
    slices = [replace(one, values=values) for one, values in zip(source.slices, kept, strict=True)]
    (numbers, rows), truth = np.nonzero(hidden), records.values[hidden]
    needed = np.unique(numbers)
    field = selected(inferred(source, slices, options).field, needed.tolist(), hidden.shape[1])
    own, scale = np.flatnonzero(hidden[needed]), options.scale
    mean, noise = field.mean[own], field.noise_std[own]
    if options.exposure is not None:
        exposure = np.array([one.exposure for one in source.slices if isinstance(one, Rates)])[hidden]
        moments = Rates(truth, exposure=exposure).moments(mean, field.std(std_error)[own], True)
        mean, std = moments["posterior_mean"], moments["predictive_std"]
    else:
        if scale.name is not None:  # Known noise then depends on the value, which the posterior lacks.
            known = np.array([transformed(source.slices[i], scale).row_noise for i in needed]).flat[own]
            noise = np.where(np.isnan(known), noise, known)
        measured = scale.forward(truth)
        is_gaussian = np.isfinite(mean).all() and not scale.censored_sides(measured).any()
        if one_out and own.size <= MAX_EXACT_ROWS and is_gaussian:
            errors, std = _given_other_sites(field, own, measured - mean, noise, records.sites[rows])
            mean = measured - errors
        else:
            std = np.hypot(field.std(std_error)[own], noise)
    table = pd.DataFrame({"slice": numbers, "row": rows, "truth": truth, "mean": mean, "std": std})
    return table.assign(**baselines(records, hidden, one_out))


def _given_other_sites(
    field: Slice, rows: NDArray[np.int64], errors: Floats, noise: Floats, sites: NDArray[np.int64]
) -> tuple[Floats, Floats]:
    """The errors and predictive stds that are left once each site has also seen the other hidden ones."""
    picking = np.zeros((field.mean.size, rows.size))
    picking[rows, np.arange(rows.size)] = 1
    covariance = field.covariance(picking)[rows] + np.diag(noise**2)
    left, variances = errors.copy(), covariance.diagonal().copy()
    for site in np.unique(sites):
        own = sites == site
        across = covariance[np.ix_(~own, own)]
        weights = np.linalg.pinv(covariance[np.ix_(~own, ~own)], 1e-8) @ across
        left[own] -= errors[~own] @ weights
        variances[own] -= (across * weights).sum(axis=0)
    return left, np.sqrt(np.maximum(variances, 0))


def _labelled(
    records: Records, found: pd.DataFrame, scale: Transform, folds: Folds, seed: int
) -> pd.DataFrame:
    """In the order of the user's data, with their labels."""
    found = found.iloc[np.argsort(records.positions[found["slice"], found["row"]], kind="stable")]
    columns = {name: found[name].to_numpy() for name in ("fold", "slice", "row", "truth", "mean", "std")}
    truth, mean, std = columns["truth"], columns["mean"], columns["std"]
    if folds.leaves_one_out:
        columns["fold"] = pd.factorize(records.sites[columns["row"]])[0]
    prediction, zscore = scale.moments(mean, std)[0], quantile_residuals(truth, mean, std, scale, seed)
    columns |= {"prediction": prediction, "residual": truth - prediction, "zscore": zscore}
    # Where a baseline has nothing to go by, the one before it stands in.
    able = [name for name in BASELINES if name in found and found[name].notna().any()]
    columns |= {name: own.to_numpy() for name, own in found[able].ffill(axis=1).items()}
    table = records.table(columns["slice"], columns["row"])
    return table.drop(columns=list(BASELINES), errors="ignore").assign(**columns)
