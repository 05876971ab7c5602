"""Fit a multi-level model to raster observations."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geogmrf.fitting.contours import thinned_on_grid
from geogmrf.fitting.neighbourhoods import N_GIVEN
from geogmrf.fitting.newton import Derivatives, climb
from geogmrf.fitting.raster_likelihood import CompositeLikelihood
from geogmrf.fitting.raster_parameters import LOG_RANGE, SHEAR, Parameters
from geogmrf.fitting.raster_sample import Sets, observation_sets
from geogmrf.geometry.grid import Grid, grown
from geogmrf.kernels.device import Device, device_named
from geogmrf.model import defaults
from geogmrf.model.observations import Observations
from geogmrf.model.parameters import Model
from geogmrf.model.raster_prior import row_widths
from geogmrf.model.raster_roughness import LocalStd, fit_roughness, second_differences

Floats = NDArray[np.float64]

MAX_STEPS, MAX_RADIUS = 60, 1.5
# In units of log likelihood, where one standard error of a parameter costs a half.
NEGLIGIBLE_GAIN = 0.5


def fit_raster(
    grid: Grid,
    slices: Sequence[Observations],
    *,
    layers: int | None,
    levels: int | None,
    trend: str | None,
    device: str,
) -> Model:
    """``slices`` are standardised. With ``layers=None`` the data choose between one and two."""
    slices = [thinned_on_grid(grid, one) for one in slices]
    sets = observation_sets(grid, slices)
    problem = _Problem(
        grid,
        slices,
        sets,
        level_spacings(grid, levels),
        trend or _choose_trend(grid, sets),
        device_named(device),
        row_widths(grid, layers or 2),
    )
    if layers is not None:
        return problem.fit(layers)[0]
    model, values = problem.fit(1)
    needed = (
        np.interp(_deep_share(grid, slices[0]), (0, 1), defaults.DEPTH_GAINS)
        + defaults.DEPTH_PRICE / problem.n_targets
    )
    deeper, _ = problem.fit(2, values, goal := model.history[-1] + needed)
    return deeper if deeper.history[-1] > goal else model


def _deep_share(grid: Grid, observations: Observations) -> float:
    """The share of gap cells with no observation beside them."""
    is_seen = np.zeros(grid.shape, bool)
    is_seen.flat[observations.row_nodes[~np.isnan(observations.values)]] = True
    inside = True if grid.domain is None else grid.domain
    n_deep, n_gaps = (int(np.count_nonzero(~mask & inside)) for mask in (grown(is_seen, grid.wraps), is_seen))
    return n_deep / max(n_gaps, 1)


def level_spacings(grid: Grid, levels: int | None) -> tuple[int, ...]:
    n_levels = levels or max(
        2,
        2
        + int(
            np.log(max(grid.shape) / defaults.COARSEST_CELLS / defaults.LEVEL_RATIO)
            // np.log(defaults.LEVEL_RATIO)
        ),
    )
    return tuple(defaults.LEVEL_RATIO**number for number in range(n_levels))


def _choose_trend(grid: Grid, sets: Sets) -> str:
    """Linear, unless it would be carried far beyond the observations on weak evidence."""
    axes = list(grid.slope_axes)
    places = sets.places[sets.is_present][:, axes]
    inside = (
        np.argwhere(np.ones((2, 2))) * np.subtract(grid.shape, 1)
        if grid.domain is None
        else np.argwhere(grid.domain)
    )
    centred, offsets = places - places.mean(axis=0), inside[:, axes] - places.mean(axis=0)
    spread = centred.T @ centred / len(places) + np.eye(len(axes)) / 12
    if (offsets @ np.linalg.inv(spread) * offsets).sum(axis=1).max() <= defaults.MAX_EXTRAPOLATION**2:
        return "linear"
    steps = sets.places[..., axes]
    steps, values = (
        (steps - steps.mean(axis=1, keepdims=True)).reshape(-1, len(axes)),
        sets.values[..., 0].ravel(),
    )
    residuals = values - steps @ np.linalg.lstsq(steps, values)[0]
    return (
        "linear"
        if len(places) > N_GIVEN and residuals @ residuals < defaults.PLANAR_SHARE * values @ values
        else "constant"
    )


class _Problem:
    """All that fits of any depth share."""

    def __init__(
        self,
        grid: Grid,
        slices: Sequence[Observations],
        sets: Sets,
        spacings: tuple[int, ...],
        trend: str,
        device: Device,
        widths: Floats,
    ) -> None:
        cell_size, extent = (grid.cell_size[0], float(np.median(widths))), max(grid.shape)
        differences = [second_differences(grid, each, 1.0, spacings) for each in slices]
        outlines = fit_roughness(differences, spacings)
        self._outline = Model(tuple(outlines), 0.0, trend=trend, cell_size=cell_size, units=grid.units)
        support = 1.0 if sets.windows is None else float(np.median(1 + 6 * sets.windows.spreads.sum(axis=2)))
        area = 12 * float(np.linalg.det(np.cov(sets.places[sets.is_present].T) + np.eye(2) / 12)) ** 0.5
        self._sets = sets
        self._parameters = Parameters(spacings, 1, cell_size[1] / cell_size[0], extent, support, area)
        places = sets.places[..., list(grid.slope_axes if trend == "linear" else ())]
        self._likelihood = CompositeLikelihood(
            sets,
            (places - places[:, N_GIVEN, None]) * (defaults.SLOPE_STD / (extent / 2)),
            widths[sets.rows[:, N_GIVEN:]].mean(axis=1) / cell_size[1],
            sets.local_stds([LocalStd(each, outlines) for each in differences], spacings),
            self._parameters.longest_range * spacings[-1],
            device,
        )
        self.n_targets = self._likelihood.n_targets

    def fit(self, depth: int, shallow: Floats | None = None, goal: float = -np.inf) -> tuple[Model, Floats]:
        """The model and its parameters. ``shallow`` are those of a fit with one layer, to start from.

        It gives up if the log likelihood a target cannot reach ``goal``.
        """
        parameters = replace(self._parameters, depth=depth)
        starts = [
            parameters.deepened(own) for own in (self._first_guesses() if shallow is None else [shallow])
        ]
        octaves = self._sets.octaves
        if depth > 1 and (octaves == 0).sum() < (octaves == 2).sum():
            starts = [parameters.for_sparse_data(start) for start in starts]
        lower, upper = parameters.limits.copy()
        if shallow is not None and abs(shallow[SHEAR]) > defaults.STRONG_SHEAR:
            upper[LOG_RANGE + 1] = np.log(defaults.OBLIQUE_LAYER_RANGE)
        # Two values in one cell can differ only by noise.
        lower[-1] = min(starts[0][-1], defaults.LEVEL_STD_LIMITS[0] ** 2) if octaves.min() < 0 else 0

        def evaluate(at: Floats) -> Evaluation:
            at = np.clip(at, lower, upper)
            (value, gradient, information), (matrix, target) = (
                self._likelihood.evaluate(parameters, at),
                parameters.penalty(at),
            )
            excess = matrix @ at - target
            derivatives = Derivatives(gradient - excess @ matrix, information + matrix.T @ matrix)
            return Evaluation(at, value - float(excess @ excess) / 2, derivatives)

        def step_bounds(here: Evaluation, radius: float) -> tuple[Floats, Floats]:
            reach = np.full(here.vector.size, radius)
            reach[-1] = radius * (here.vector[-1] + 30 / np.sqrt(here.derivatives.information[-1, -1] or 1))
            return np.maximum(lower - here.vector, -reach), np.minimum(upper - here.vector, reach)

        first = max(map(evaluate, starts), key=lambda start: start.value)
        lacking = goal * self.n_targets - first.value
        best, gains = climb(evaluate, first, step_bounds, NEGLIGIBLE_GAIN, MAX_STEPS, MAX_RADIUS, lacking)
        levels = zip(self._outline.levels, parameters.levels(best.vector), strict=True)
        return replace(
            self._outline,
            levels=tuple(replace(outline, layers=level.layers) for outline, level in levels),
            noise_std=float(np.sqrt(best.vector[-1])),
            history=tuple((np.cumsum([first.value, *gains]) / self.n_targets).tolist()),
        ), best.vector

    def _first_guesses(self) -> list[Floats]:
        """Each level starts with the spread that the data show within sets of about its range."""
        sets, octaves, parameters = self._sets, np.unique(self._sets.octaves), self._parameters
        spread = sets.values[:, N_GIVEN:, 0].var(axis=1)
        variances = [
            spread[sets.octaves == octave].mean() + defaults.LEVEL_STD_LIMITS[0] ** 2 for octave in octaves
        ]
        stds = np.exp(np.interp(np.log2(parameters.spacings), octaves, np.log(variances)) / 2)
        share = defaults.START_NOISE_SHARES[int(octaves[0] < 0)]
        noise = share * sets.free_noise.any() * variances[0]
        low, high = parameters.usual_balances
        balances = np.linspace(low, high, 1 + int((high - low) / MAX_RADIUS / 2) + (high - low > MAX_RADIUS))
        return [parameters.start(defaults.START_STD_SHARE * stds, balance, noise) for balance in balances]


class Evaluation(NamedTuple):
    """The likelihood with its prior."""

    vector: Floats
    value: float
    derivatives: Derivatives

    def gain_over(self, other: "Evaluation") -> float:
        return self.value - other.value
