"""Covariates that some rows of a table, or some stations, lack.

Most of a table's covariate is often each row's own, which cokriging would take for noise. So the data are
regressed on it where it is known, and the other rows are answered by a model without it.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from geogmrf.fitting.dispatch import MIN_OBSERVATIONS
from geogmrf.inference.field_posterior import Coefficients
from geogmrf.model.observations import Floats, Observations
from geogmrf.model.parameters import Model
from geogmrf.stacks.helpers import is_complete

# A regression takes so many complete rows with a value, for each covariate and for the constant.
ROWS_PER_COEFFICIENT = 10


class IncompleteRows:
    """Arrays have the shape (slices, rows), and then any covariates."""

    def __init__(self, slices: Sequence[Observations], names: Sequence[str], per_slice: bool = False) -> None:
        self._covariates = table = np.ma.masked_invalid([one.row_covariates for one in slices])
        self.is_lacking: NDArray[np.bool_] = np.isnan(table.data).any(axis=2)
        self._is_seen = ~np.isnan([one.values for one in slices])
        if per_slice:  # A slice with too few complete rows for a fit does without the covariates.
            self.is_lacking[np.sum(self._is_seen & ~self.is_lacking, axis=1) < MIN_OBSERVATIONS] = True
        count, least = np.sum(self._is_seen & ~self.is_lacking), ROWS_PER_COEFFICIENT * (len(names) + 1)
        if count < least:
            raise ValueError(
                f"The covariates {[*compress(names, ~is_complete(slices))]} have gaps, and only {count} rows "
                f"have a value and all covariates. It takes {least}. Fill them, or leave some out."
            )
        usual = table.mean(axis=0)
        usual = np.where(np.ma.getmaskarray(usual), table.mean(axis=(0, 1)), usual)
        self._slices = [
            replace(one, covariates=np.where(np.isnan(one.row_covariates), usual, one.row_covariates))
            for one in slices
        ]

    def left_out(self) -> list[Observations]:
        """The slices with gaps in those rows."""
        pairs = zip(self._slices, self.is_lacking, strict=True)
        return [replace(one, values=np.where(is_lacking, np.nan, one.values)) for one, is_lacking in pairs]

    def errors(self, coefficients: Coefficients) -> Floats:
        """The std of what the missing covariates would explain in each row."""
        table, (mean, root) = self._covariates, coefficients
        sizes = np.ma.masked_invalid(np.atleast_2d(np.hypot(mean, np.linalg.norm(root, axis=-1))))
        effects = np.where(np.ma.getmaskarray(sizes), sizes.mean(axis=0), sizes) * table.std(axis=(0, 1)).data
        # A place that never has the covariate may repeat one error on all of its dates.
        repeats = np.where(table.mask.all(axis=0), np.maximum(self._is_seen.sum(axis=0), 1)[:, None], 1)
        return (table.mask * effects[:, None] * np.sqrt(repeats)).sum(axis=2)

    def blurred(self, errors: Floats, models: Sequence[Model]) -> list[Observations]:
        """The slices with usual covariates in those rows, and with ``errors`` as further noise."""
        slices = []
        for one, is_lacking, error, model in zip(self._slices, self.is_lacking, errors, models, strict=True):
            noise = np.hypot(np.nan_to_num(one.row_noise, nan=0 if one.are_areas else model.noise_std), error)
            slices.append(replace(one, noise_std=np.where(is_lacking, noise, one.row_noise)))
        return slices


def with_noise_of(slices: Sequence[Observations], models: Sequence[Model]) -> list[Observations]:
    """At points, with the noise that the complete rows showed. A missing covariate's effect is no noise."""
    return [
        replace(one, noise_std=np.nan_to_num(one.row_noise, nan=model.noise_std))
        if model.is_continuous
        else one
        for one, model in zip(slices, models, strict=True)
    ]
