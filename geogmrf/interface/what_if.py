"""A posterior after one more reading of any kind."""

from functools import partial

import numpy as np

from geogmrf.inference.rowwise import Rowwise, pinning
from geogmrf.inference.slice_posterior import Slice, UpdatedSlice, uncertain_column
from geogmrf.likelihoods.censored import Censored
from geogmrf.likelihoods.poisson import Poisson
from geogmrf.likelihoods.reweighting import Gaussians
from geogmrf.transforms import Transform


def with_count(before: Slice, row: int, rate: float, exposure: float, depth: int) -> Slice:
    if rate < 0:
        raise ValueError(f"A rate cannot be negative, as {rate:g} is.")
    pseudo = Poisson(np.array([rate * exposure]), np.array([exposure])).given(_marginal(before, row))
    return UpdatedSlice(before, row, pseudo.mean[0], pseudo.std[0], depth)


def with_measurement(
    before: Slice, row: int, value: float, known_noise: float | None, transform: Transform, depth: int
) -> Slice:
    """``value`` and ``known_noise`` are on the data's scale."""
    measured = np.array([value])
    scaled, noise = transform.forward(measured), before.noise_std[[row]]
    if known_noise is not None:
        noise = np.ravel(transform.forward_noise(measured, known_noise))
    sides = transform.censored_sides(scaled)
    if not sides.any():
        return UpdatedSlice(before, row, scaled[0], noise[0], depth)
    marginal = _marginal(before, row)
    pseudo = Censored(scaled, sides.astype(float), noise, marginal.std).given(marginal)
    after = UpdatedSlice(before, row, pseudo.mean[0], pseudo.std[0], depth)
    if known_noise:
        return after
    pins = np.where(np.arange(before.mean.size) == row, scaled, np.nan)
    return Rowwise(after, partial(pinning, pins))


def _marginal(posterior: Slice, row: int) -> Gaussians:
    return Gaussians(posterior.mean[[row]], np.sqrt(uncertain_column(posterior, row)[[row]]))
