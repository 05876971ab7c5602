"""How the trends of a stack's slices go together, which sets the level of an empty one."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from geogmrf.model.defaults import MEAN_STD
from geogmrf.stacks import defaults
from geogmrf.stacks.lags import Axis, LagModel, Pairs, Window

Floats = NDArray[np.float64]


def trend_covariance(
    means: Floats, scales: Floats, axes: Sequence[Axis], windows: Sequence[Window]
) -> Callable[[NDArray[np.integer]], Floats]:
    """Among any slices: of a vague constant, a constant for each band, and a process along the ordered axes.

    ``means`` are in units of the model's scale, and NaN for empty slices. The process goes as each band's
    std, since bands may have any units.
    """
    labels = np.column_stack([np.zeros(means.size), *(one.positions for one in axes if not one.is_ordered)])
    bands = np.unique(labels, axis=0, return_inverse=True)[1].ravel()
    stds = np.sqrt(np.bincount(bands, scales**2) / np.bincount(bands))[bands]
    is_seen, means = ~np.isnan(means), np.nan_to_num(means)
    counts = np.bincount(bands, is_seen)
    centres = (np.bincount(bands, means) / np.maximum(counts, 1))[counts > 0]
    between = centres.var(ddof=1) if centres.size > 1 else 0.0

    levels, evidence = means / stds, []
    for own, _ in windows:
        is_pair = np.outer(is_seen[own], is_seen[own]) & np.equal.outer(bands[own], bands[own])
        evidence.append(Pairs(own, np.subtract.outer(levels[own], levels[own]) ** 2 / 2, 1.0 * is_pair))
    curve = LagModel.fit(axes, evidence)

    def among(own: NDArray[np.integer]) -> Floats:
        is_same = np.equal.outer(bands[own], bands[own])
        shares = np.outer(stds[own], stds[own]) * np.where(is_same, 1, defaults.BAND_SHARE)
        return (MEAN_STD * stds.min()) ** 2 + between * is_same + curve.covariance(own) * shares

    return among
