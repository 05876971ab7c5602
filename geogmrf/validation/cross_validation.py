"""Score the fill on observations that neither the fit nor the posterior has seen."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from geogmrf.api import interpolate
from geogmrf.inference.parts import selected
from geogmrf.interface.gaussian import conditioned_on
from geogmrf.interface.options import Options, check_count, transformed
from geogmrf.interface.posterior import check_std_error
from geogmrf.interface.signatures import with_keywords_of
from geogmrf.io.base import Source
from geogmrf.model.observations import Observations
from geogmrf.progress import track
from geogmrf.validation.holdout import Mask, hidden_rows, hidden_slices
from geogmrf.validation.scores import Scores, coverage, score

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """Scores over all hidden values, in the data's units. The interval score and coverage are at 95%."""

    mae: float
    rmse: float
    crps: float
    interval_score: float
    coverage: float
    predictions: pd.DataFrame
    """``fold``, ``slice``, ``row`` and ``truth`` of each hidden value, with the ``mean`` and ``std`` that
    were predicted for it. Those two are on the transformed scale if there is a transform."""
    transform: str | None = None

    @property
    def folds(self) -> pd.DataFrame:
        """The scores of each fold, whose spread shows how far the overall ones can be trusted."""
        scores = {fold: _score(part, self.transform) for fold, part in self.predictions.groupby("fold")}
        return pd.DataFrame(list(scores.values()), pd.Index(scores, name="fold"))

    @property
    def calibration(self) -> pd.Series:
        """The share of hidden values inside the central interval, by its nominal probability."""
        truth, mean, std = (self.predictions[name].to_numpy() for name in ("truth", "mean", "std"))
        levels = pd.Index([*np.arange(5, 100, 5) / 100, 0.99], name="nominal")
        shares = [coverage(truth, mean, std, level, self.transform) for level in levels]
        return pd.Series(shares, levels, name="coverage")

    def plot(self) -> "Figure":
        """The calibration curve, and predictions against the hidden values."""
        from geogmrf.plotting.calibration import plot_calibration

        return plot_calibration(self.calibration, self.predictions, self.transform)

    def __repr__(self) -> str:
        scores = Scores(self.mae, self.rmse, self.crps, self.interval_score, self.coverage)
        folds = self.predictions["fold"].nunique()
        return f"Cross-validation on {len(self.predictions):,} hidden values in {folds} fold(s)\n{scores}"


@with_keywords_of(interpolate, but=("std",))
def cross_validate(
    data: Any,
    column: Hashable | None = None,
    *,
    folds: int = 3,
    hide: Hashable | None = None,
    std_error: float = 0.07,
    **keywords: Any,
) -> CrossValidation:
    """Hide blocks shaped like the data's own gaps, fill them, and score the fill.

    A raster without gaps gets cloud-shaped blocks.

    Parameters
    ----------
    folds
        Each hides up to about a fifth of the observations and fits a new model, unless ``model=`` gives one.
    hide
        A dimension of a stack, such as "time", to hide whole dates along in place of blocks.
    """
    check_count("folds", folds, 1)
    check_std_error(std_error)
    options = Options.of(keywords, data)
    source = options.source(data, column)
    slices = [transformed(one, options.scale) for one in source.slices]
    rng = np.random.default_rng(options.seed)
    if hide is not None and options.per_slice:
        raise ValueError("With per_slice=True nothing is known of a hidden slice. Leave it or hide= out.")
    masks = (
        (hidden_rows(source.graph, slices, rng) for _ in range(folds))
        if hide is None
        else hidden_slices(source.stack, hide, slices, folds, rng)
    )
    tables = [
        table.assign(fold=fold)
        for fold, hidden in enumerate(track(masks, "Cross-validating", folds))
        for table in _predict_hidden(source, slices, options, std_error, hidden)
        if len(table)
    ]
    if not tables:
        raise ValueError("There are too few observations to hide some and predict them from the others.")
    predictions = pd.concat(tables, ignore_index=True)
    return CrossValidation(*_score(predictions, options.scale.name), predictions, options.scale.name)


def _predict_hidden(
    source: Source,
    slices: Sequence[Observations],
    options: Options,
    std_error: float,
    masks: Sequence[Mask],
) -> Iterator[pd.DataFrame]:
    kept = [
        replace(one, values=np.where(mask, np.nan, one.values))
        for one, mask in zip(slices, masks, strict=True)
    ]
    whole = conditioned_on(source, kept, options).field
    for number, mask in enumerate(masks):
        if not mask.any():
            continue
        field = selected(whole, [number], mask.size)
        # Hiding a basin's last observation leaves it without a prediction.
        rows = np.flatnonzero(mask & ~np.isnan(field.mean))
        yield pd.DataFrame(
            {
                "slice": number,
                "row": rows,
                "truth": source.slices[number].values[rows],
                "mean": field.mean[rows],
                "std": np.hypot(field.std(std_error), field.noise_std)[rows],
            }
        )


def _score(predictions: pd.DataFrame, transform: str | None) -> Scores:
    return score(predictions["truth"], predictions["mean"], predictions["std"], transform)
