"""Take what covariates and known noise explain out of the differences that roughness is made of.

The square s of a difference has the mean r + N, for roughness r and noise variance N. Beside an exact one it
tells (u / (u + N))² as much about r, where u is the mean roughness. Sums of these weights w, of w s and of
w N are all that is needed. Variances are in units of the model's scale.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geogmrf.model.observations import Observations

Floats = NDArray[np.float64]

# A sum of weights below this tells nothing. It is also about the variance of s / (r + N), with its overlaps.
LEAST_WEIGHT = 4.0
MAX_STD = 1e10
MAX_STEPS, TOLERANCE = 40, 0.01
# Differences tell of the coefficients if there are so many for each.
ROWS_PER_COEFFICIENT = 5


def known_variances(observations: Observations, scale: float) -> Floats | None:
    """0 in a row whose noise is the model's. None if that holds for all."""
    if observations.noise_std is None:
        return None
    stds = np.nan_to_num(observations.row_noise / scale).clip(max=MAX_STD)
    return stds**2 if stds.any() else None


def pooling_weights(variances: Any) -> Any:
    """For means over rows. One that is noisier than the field is wide must not drown the others."""
    return 1 / (1 + variances)


def noise_weights(noise: Any, unit: float) -> Any:
    return (unit / (unit + noise)) ** 2


def mean_roughness(totals_for: Callable[[float], Floats]) -> float:
    """The u that its own weights give back. ``totals_for(u)`` has the sums of w s, w and w N."""
    unit = 1.0
    for _ in range(MAX_STEPS):
        squares, weight, noise = totals_for(unit).tolist()
        if not squares:
            break
        before, unit = (
            unit,
            max((squares - noise) / weight, squares / weight * unit / (unit + noise / weight) / 4),
        )
        if abs(unit - before) < TOLERANCE * unit or (unit < before and weight < LEAST_WEIGHT):
            break
    return unit


def without_noise(sums: Floats, nearby: Floats, unit: float) -> Floats:
    """From the sums of w s, w and w N along the first axis, and those over a neighbourhood, to two sums.

    Each square keeps the share r / (r + N), so it stays positive and varies as an exact one would.
    """
    weight = nearby[1] + 1e-100
    mean, noise = nearby[0] / weight, nearby[2] / weight
    share = noise / (unit + noise)
    # Below its standard error r cannot be told from 0. Where noise is all there is, it is as usual.
    local = np.maximum(mean - noise, unit * np.minimum(share / np.sqrt(weight), 1))
    prior = LEAST_WEIGHT * share**2
    local = (weight * local + prior * unit) / (weight + prior)
    expected = local * sums[1] + sums[2]
    kept = np.divide(local * sums[1], expected, out=np.ones_like(local), where=sums[2] > 0)
    return np.stack([sums[0] * kept, sums[1]])


def slopes(scales: Iterable[tuple[Floats, Floats, float]], n_covariates: int) -> Floats:
    """The covariates' coefficients, by weighted least squares on differences, where trends cannot mislead.

    Each scale has a table of the differences of the value and of each covariate, the noise variance of each
    row, and the number of rows that each stands for.
    """
    gram = np.zeros((n_covariates + 1,) * 2)
    for table, noise, multiplicity in scales:
        if len(table) <= ROWS_PER_COEFFICIENT * n_covariates:
            continue
        weights = pooling_weights(noise)
        rests = (table[:, 0] - table[:, 1:] @ _solved((table.T * weights) @ table)) ** 2
        weights = 1 / (max(mean_less_noise(rests, noise), 1e-20) + noise)
        gram += multiplicity * (table.T * weights) @ table
    return _solved(gram)


def row_sums(squares: Floats, noise: Floats, unit: float) -> Floats:
    """w s, w and w N of each difference."""
    return noise_weights(noise, unit) * np.stack([squares, np.ones(squares.size), noise])


def mean_less_noise(squares: Floats, noise: Floats) -> float:
    return mean_roughness(lambda unit: row_sums(squares, noise, unit).sum(axis=1))


def _solved(gram: Floats) -> Floats:
    ridge = np.diag(1e-9 * gram.diagonal()[1:] + 1e-100)
    return np.linalg.solve(gram[1:, 1:] + ridge, gram[1:, 0]).astype(np.float64)
