"""What a cross-validation found."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from geogmrf.validation.baselines import BASELINES
from geogmrf.validation.scores import Scores, calibrated_share, score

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
    """For each hidden value: its row of the table or its coordinates, ``fold``, ``truth``, ``prediction``,
    ``residual``, ``zscore`` and the baselines. ``mean`` and ``std`` are on the transformed scale."""
    transform: str | None = None
    description: str = ""
    """What was hidden, and what was fitted."""
    units: str = ""

    @property
    def table(self) -> pd.DataFrame:
        """The scores beside those of simple methods. ``bias`` is the mean of prediction minus truth."""
        names = {"prediction": "geogmrf"} | {
            key: BASELINES[key] for key in BASELINES if key in self.predictions
        }
        errors = (
            self.predictions[list(names)].rename(columns=names).sub(self.predictions["truth"].values, axis=0)
        )
        table = pd.DataFrame(
            {"bias": errors.mean(), "mae": errors.abs().mean(), "rmse": (errors**2).mean() ** 0.5}
        )
        for name in ("crps", "interval_score", "coverage"):
            table.loc["geogmrf", name] = getattr(self, name)
        return table

    @property
    def folds(self) -> pd.DataFrame:
        """The scores of each fold, whose spread shows how far the overall ones can be trusted."""
        parts = self.predictions.groupby(self.predictions["fold"].to_numpy())
        scores = {fold: scores_of(part, self.transform) for fold, part in parts}
        return pd.DataFrame(list(scores.values()), pd.Index(scores, name="fold"))

    @property
    def calibration(self) -> pd.Series:
        """The share of hidden values inside the central interval, by its nominal probability.

        A value at a bound of the transform counts by the part of its probability that is inside.
        """
        truth, mean, std = (self.predictions[name].to_numpy() for name in ("truth", "mean", "std"))
        levels = pd.Index([*np.arange(5, 100, 5) / 100, 0.99], name="nominal")
        shares = [calibrated_share(truth, mean, std, level, self.transform) for level in levels]
        return pd.Series(shares, levels, name="coverage")

    def plot(self) -> "Figure":
        """The calibration curve, and predictions against the hidden values."""
        from geogmrf.plotting.calibration import plot_calibration

        return plot_calibration(self.calibration, self.predictions, self.transform, self.units)

    def __repr__(self) -> str:
        headings = {"mae": "MAE", "rmse": "RMSE", "crps": "CRPS", "interval_score": "interval score"}
        table = self.table.rename(columns=headings | {"coverage": "95% coverage"})
        table["bias"] = table["bias"].mask(table["bias"].abs() < 1e-9 * table["RMSE"], 0)
        return f"{self.description}\n{table.to_string(na_rep='', float_format='{:.4g}'.format)}"


def scores_of(predictions: pd.DataFrame, transform: str | None) -> Scores:
    return score(predictions["truth"], predictions["mean"], predictions["std"], transform)
