"""Scores of Gaussian predictions against values that were held out."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from geogmrf.io.devices import on_host
from geogmrf.transforms import LEVEL, TAILS, Array, Transform, get_transform


class Scores(NamedTuple):
    """Means over the scored values. All but coverage are in the data's units, and lower is better."""

    mae: float
    rmse: float
    crps: float
    interval_score: float
    """The width of the 95% interval, plus 40 times the distance by which it misses."""
    coverage: float
    """The share of values inside the 95% interval."""

    def __str__(self) -> str:
        return (
            f"MAE {self.mae:.4g}, RMSE {self.rmse:.4g}, CRPS {self.crps:.4g}, "
            f"interval score {self.interval_score:.4g}, coverage of 95% intervals {self.coverage:.1%}"
        )


def score(truth: ArrayLike, mean: ArrayLike, std: ArrayLike, transform: str | None = None) -> Scores:
    """Score wherever ``truth`` is not NaN. With a transform, ``mean`` and ``std`` are on its scale."""
    truth, mean, std = _scored(truth, mean, std)
    scale = get_transform(transform)
    error = truth - scale.moments(mean, std)[0]
    lower, upper = (scale.quantile(mean, std, tail) for tail in TAILS)
    miss = np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0)
    crps = _gaussian_crps(error, std) if transform is None else _quantile_crps(truth, mean, std, scale)
    return Scores(
        mae=float(np.abs(error).mean()),
        rmse=float(np.sqrt(np.mean(error**2))),
        crps=float(crps.mean()),
        interval_score=float(np.mean(upper - lower + 2 / (1 - LEVEL) * miss)),
        coverage=float(np.mean((lower <= truth) & (truth <= upper))),
    )


def calibrated_share(truth: Array, mean: Array, std: Array, level: float, transform: str | None) -> float:
    """The share of the values' probabilities (PIT) that lie in the central ``level``. Ideally ``level``.

    A value at a bound stands for all of the tail beyond it, and counts by the part of that which is inside
    (Czado, Gneiting and Held 2009). Without such values this is the interval's coverage.
    """
    scale = get_transform(transform)
    sides, zscores = _standardised(truth, mean, std, scale)
    tail, outside = special.ndtr(-sides * zscores), (1 - level) / 2
    of_tail = (np.clip(tail, outside, 1 - outside) - outside) / np.maximum(tail, outside)
    return float(np.mean(np.where(sides, of_tail, np.abs(zscores) <= -special.ndtri(outside))))


def quantile_residuals(truth: Array, mean: Array, std: Array, scale: Transform, seed: int) -> Array:
    """z-scores on the model's scale. That of a value at a bound is drawn from the tail beyond it."""
    sides, zscores = _standardised(truth, mean, std, scale)
    log_shares, at = -np.random.default_rng(seed).standard_exponential(sides.size), sides != 0
    zscores[at] = -sides[at] * special.ndtri_exp(log_shares[at] + special.log_ndtr(-sides[at] * zscores[at]))
    return zscores


def _standardised(truth: Array, mean: Array, std: Array, scale: Transform) -> tuple[NDArray[np.int8], Array]:
    """The bound that each value is at, if any, and its error in stds."""
    measured = scale.forward(truth)
    with np.errstate(divide="ignore", invalid="ignore"):
        return scale.censored_sides(measured), np.where(measured == mean, 0, (measured - mean) / std)


def _scored(*arrays: ArrayLike) -> tuple[Array, Array, Array]:
    truth, mean, std = np.broadcast_arrays(*(np.asarray(array, np.float64) for array in on_host(arrays)))
    known = ~np.isnan(truth)
    if not known.any():
        raise ValueError("There is nothing to score: every true value is NaN.")
    truth, mean, std = truth[known], mean[known], std[known]
    if not (np.isfinite(mean) & (std >= 0)).all():
        raise ValueError("Some true values have no prediction, or a negative std. Set those to NaN in truth.")
    return truth, mean, std


def _gaussian_crps(error: Array, std: Array) -> Array:
    z = np.divide(error, std, out=np.copysign(np.inf, error), where=std > 0)
    density = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    return error * (2 * special.ndtr(z) - 1) + std * (2 * density - 1 / np.sqrt(np.pi))


def _quantile_crps(truth: Array, mean: Array, std: Array, transform: Transform) -> Array:
    """Twice the pinball loss, averaged over probabilities."""
    steps = 200
    total = np.zeros_like(truth)
    for probability in (np.arange(steps) + 0.5) / steps:
        error = truth - transform.quantile(mean, std, probability)
        total += error * (probability - (error < 0))
    return 2 * total / steps
