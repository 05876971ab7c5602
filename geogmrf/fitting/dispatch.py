"""Standardise the observations, and fit the model that suits their raster or graph."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral

import numpy as np

from geogmrf.geometry.grid import Grid
from geogmrf.geometry.network import Points, Space, as_network
from geogmrf.kernels.memory import memory_advice
from geogmrf.kernels.threads import serial_blas
from geogmrf.model import defaults
from geogmrf.model.observations import Observations
from geogmrf.model.parameters import Model

MAX_LAYERS, MAX_LEVELS = 8, 10
MIN_OBSERVATIONS = 3
# A long stack is fitted on an even spread of slices that hold about this many rows in all.
MAX_ROWS, MIN_SLICES = 4_000_000, 4


@memory_advice()
def fit_model(
    space: Space,
    slices: Sequence[Observations],
    *,
    layers: int | None = None,
    levels: int | None = None,
    trend: str | None = None,
    method: str = "likelihood",
    seed: int = 0,
    device: str = "cpu",
) -> Model:
    """One model for all ``slices``, each of which holds an observation."""
    is_directional = isinstance(space, Grid) and method == "likelihood"
    _check_settings(layers, levels, trend, method, is_directional)
    slices = [slices[i] for i in spread_of_slices(len(slices), slices[0].values.size)]
    seen = [each.values[~np.isnan(each.values)] for each in slices]
    count = sum(values.size for values in seen)
    if count < MIN_OBSERVATIONS:
        raise ValueError(
            f"A model cannot be fitted to {count} observation{'s' * (count != 1)}: it takes at least "
            f"{MIN_OBSERVATIONS}. Pass model= from similar data."
        )
    offset = float(sum(values.sum() for values in seen) / count)
    spread = float(np.sqrt(sum(((values - offset) ** 2).sum() for values in seen) / count))
    if all(np.ptp(values) == 0 and values[0] == seen[0][0] for values in seen):
        offset = float(seen[0][0])
        spread = defaults.CONSTANT_SPREAD * (abs(offset) or 1)
    slices = [
        replace(
            each,
            values=(each.values - offset) / spread,
            noise_std=None if each.noise_std is None else each.noise_std / spread,
        )
        for each in slices
    ]
    with serial_blas():
        if isinstance(space, Grid) and is_directional:
            from geogmrf.fitting.raster_fit import fit_raster

            model = fit_raster(space, slices, layers=layers, levels=levels, trend=trend, device=device)
        elif isinstance(space, Points) and method == "likelihood" and layers is None:
            from geogmrf.fitting.point_fit import fit_points

            model = fit_points(space, slices)
        elif method == "elbo":
            from geogmrf.fitting.elbo import fit_elbo

            model = fit_elbo(as_network(space), slices, layers=layers, seed=seed, device=device)
        else:
            from geogmrf.fitting.graph_fit import fit_graph

            model = fit_graph(as_network(space), slices, layers=layers, seed=seed, device=device)
    # Fitted parameters suit the observations better than new values: Akaike's final prediction error.
    n_parameters = 1 + 3 * sum(len(level.layers) for level in model.levels)
    spread *= (1 + 2 * n_parameters / max(_effective_count(slices), min(count, 2 * n_parameters))) ** 0.5
    return replace(model, scale=spread, offset=offset, noise_std=model.noise_std * spread)


def _effective_count(slices: Sequence[Observations]) -> float:
    """A value counts by the field's share of its variance beside known noise."""
    is_seen = [~np.isnan(one.values) for one in slices]
    if all(one.noise_std is None for one in slices):
        return sum(map(np.count_nonzero, is_seen))
    values, noise = np.hstack(
        [[one.values[own], one.row_noise[own]] for one, own in zip(slices, is_seen, strict=True)]
    )
    noise = np.nan_to_num(noise) ** 2
    weights = 1 / (noise + np.median(noise) + 1e-12)
    excess = (values - np.average(values, weights=weights)) ** 2 - noise
    variance = max(np.average(excess, weights=weights), 1e-12)
    return float((variance / (variance + noise)).sum())


def spread_of_slices(n_slices: int, n_rows: int) -> list[int]:
    """Those that a model is fitted on."""
    count = min(n_slices, max(MIN_SLICES, MAX_ROWS // n_rows))
    return np.linspace(0, n_slices - 1, count).round().astype(int).tolist()


def _check_settings(
    layers: int | None, levels: int | None, trend: str | None, method: str, is_directional: bool
) -> None:
    if method not in ("likelihood", "elbo"):
        raise ValueError(f"method must be 'likelihood' or 'elbo', not {method!r}.")
    for name, value, most in (("layers", layers, MAX_LAYERS), ("levels", levels, MAX_LEVELS)):
        if value is not None and not (isinstance(value, Integral) and 1 <= value <= most):
            raise ValueError(f"{name} must be a whole number from 1 to {most}, not {value!r}.")
    if trend not in (None, "constant", "linear"):
        raise ValueError(f"trend must be 'constant' or 'linear', not {trend!r}.")
    if not is_directional and (levels not in (None, 1) or trend == "linear"):
        raise ValueError(
            "Several levels and a linear trend need a raster and method='likelihood'. "
            "Leave them out, and pass coordinates as covariates for a trend."
        )
