"""Covariates whose effect differs between the slices of a joint stack, as a lapse rate does between days.

A slice's coefficients are the shared ones plus a deviation. Each deviation is estimated from its slice alone
and shrunk as a random effect. The joint solve takes the rest.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geogmrf.inference.field_posterior import Coefficients, FieldPosterior
from geogmrf.model.observations import Observations
from geogmrf.progress import track
from geogmrf.stacks import defaults

Floats = NDArray[np.float64]

# Of reweighting, to find how much the coefficients vary between slices.
SPREAD_ROUNDS = 10


class Regression(NamedTuple):
    coefficients: Floats
    centre: Floats

    def of(self, covariates: Floats) -> Floats:
        return (covariates - self.centre) @ self.coefficients


def roughly_regressed(
    slices: Sequence[Observations], is_regressor: NDArray[np.bool_]
) -> tuple[Regression, Sequence[Observations]]:
    """Least squares on the steps between successive observations, and what that leaves of the slices."""
    if not is_regressor.any():
        return Regression(np.zeros(0), np.zeros(0)), slices
    tables = [
        np.column_stack([one.values, one.row_covariates[:, is_regressor]])[~np.isnan(one.values)]
        for one in slices
    ]
    steps = np.vstack([np.diff(table, axis=0) for table in tables])
    sizes = np.maximum(np.linalg.norm(steps[:, 1:], axis=0), 1e-300)
    coefficients = np.linalg.lstsq(steps[:, 1:] / sizes, steps[:, 0], 1e-6)[0] / sizes
    rough = Regression(coefficients, np.vstack(tables)[:, 1:].mean(axis=0))
    return rough, [
        replace(one, values=one.values - rough.of(one.row_covariates[:, is_regressor])) for one in slices
    ]


def less_own_effects(one: Observations) -> Observations:
    """Less its own rough regression, if it has several values for each covariate."""
    n_covariates = one.row_covariates.shape[1]
    if np.count_nonzero(~np.isnan(one.values)) < defaults.VALUES_PER_COVARIATE * n_covariates:
        return one
    return roughly_regressed([one], np.ones(n_covariates, bool))[1][0]


class Deviations(NamedTuple):
    coefficients: Coefficients
    """Of shapes (slices, covariates) and (slices, covariates, covariates)."""
    offsets: Floats
    """What they add to each slice and row."""
    effects: Floats
    """Of shape (slices, rows, covariates): how each row errs with them."""

    def with_shared(self, shared: Regression, slices: Sequence[Observations]) -> "Deviations":
        """Added to the first so many ``slices``."""
        (means, roots), offsets = self.coefficients, self.offsets.copy()
        offsets[: len(slices)] += [shared.of(one.row_covariates) for one in slices]
        return Deviations(Coefficients(means + shared.coefficients, roots), offsets, self.effects)

    def removed_from(self, slices: Sequence[Observations]) -> list[Observations]:
        return [replace(one, values=one.values - own) for one, own in zip(slices, self.offsets, strict=True)]


def deviations(
    slices: Sequence[Observations], n_own: int, alone: Callable[[int], FieldPosterior]
) -> Deviations:
    """Slices after the first ``n_own`` are helpers, which have none. ``alone`` solves one slice by itself."""
    centred = np.array([one.row_covariates for one in slices])
    centred[:n_own] -= centred[:n_own].mean(axis=(0, 1))
    centred[n_own:] = 0
    unexplained, found = centred.copy(), {}
    for number in track(range(n_own), "Regressing slices"):
        if not np.isnan(slices[number].values).all():
            field = alone(number)
            found[number], unexplained[number] = field.coefficients, field.unexplained_covariates
    estimates = np.array([one.mean for one in found.values()])
    errors = np.array([one.covariance for one in found.values()])

    variances, between = errors.diagonal(axis1=1, axis2=2), np.zeros(estimates.shape[1])
    for _ in range(SPREAD_ROUNDS):
        weights = 1 / (variances + between)
        differences = estimates - np.average(estimates, 0, weights)
        excess = differences**2 * len(found) / max(len(found) - 1, 1) - variances
        between = np.maximum(np.average(excess, 0, weights**2), 0)
    spread = np.sqrt(between)

    means, roots = np.zeros((len(slices), spread.size)), np.zeros((len(slices), spread.size, spread.size))
    roots[:n_own] = np.diag(spread)
    information = np.linalg.inv(errors)
    factors = np.linalg.cholesky(np.eye(spread.size) + information * np.outer(spread, spread))
    roots[list(found)] = own = spread[:, None] * np.linalg.inv(factors).transpose(0, 2, 1)
    means[list(found)] = (own @ own.transpose(0, 2, 1) @ information @ differences[..., None])[..., 0]
    return Deviations(Coefficients(means, roots), (centred @ means[..., None])[..., 0], unexplained @ roots)


class WithDeviations:
    """The ``joint`` posterior of what the deviations leave, with them put back."""

    def __init__(self, joint: Any, found: Deviations) -> None:
        self._joint, self._effects = joint, found.effects
        self.mean, self.noise_std, self.seed = joint.mean + found.offsets.ravel(), joint.noise_std, joint.seed
        (mean, root), (means, roots) = joint.coefficients, found.coefficients
        self.mean -= (joint.ignored_covariates.reshape(self._effects.shape) @ means[..., None]).ravel()
        shared = np.broadcast_to(root, (len(roots), *root.shape))
        self.coefficients = Coefficients(mean + means, np.concatenate([shared, roots], axis=2))

    def std(self, error: float) -> Floats:
        return np.hypot(self._joint.std(error), np.linalg.norm(self._effects, axis=2).ravel())

    def anomalies(self, n: int, seed: int) -> Floats:
        white = np.random.default_rng(seed).standard_normal((n, *self._effects.shape[::2]))
        return self._joint.anomalies(n, seed) + np.einsum("trc,ntc->ntr", self._effects, white).reshape(n, -1)

    def draws(self, n: int, seed: int) -> Floats:
        return self.anomalies(n, seed) + self.mean

    def covariance(self, weights: Floats) -> Floats:
        columns = weights.reshape(*self._effects.shape[:2], -1)
        own = self._effects @ (self._effects.transpose(0, 2, 1) @ columns)
        return self._joint.covariance(weights) + own.reshape(weights.shape)
