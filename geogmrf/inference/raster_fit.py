"""Fit a multi-level model to raster observations."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import lsq_linear

from geogmrf.graphs.grid import Grid
from geogmrf.graphs.lattice import Lattice
from geogmrf.inference.neighbourhoods import N_GIVEN, neighbourhoods
from geogmrf.inference.observations import Observations
from geogmrf.inference.raster_likelihood import CompositeLikelihood, Evaluation, Sets
from geogmrf.inference.raster_parameters import STD_LIMITS, Parameters
from geogmrf.kernels.device import device_named
from geogmrf.model.dgmrf import DGMRF
from geogmrf.model.raster_prior import SLOPE_STD, relative_cell_size
from geogmrf.progress import track

Floats = NDArray[np.float64]

LEVEL_RATIO = 4
FIRST = 4
# The coarsest level has at least this many cells along the raster.
COARSEST_CELLS = 6
MAX_STEPS = 60
# In units of log-likelihood, where one standard error of a parameter costs a half.
NEGLIGIBLE_GAIN = 0.5


def fit_raster(
    grid: Grid,
    slices: Sequence[Observations],
    *,
    layers: int | None,
    levels: int | None,
    trend: str,
    device: str,
) -> DGMRF:
    """``slices`` are standardised."""
    widths = relative_cell_size(grid, (1.0, 1.0))[1]
    cell_size = grid.cell_size[0], float(np.median(widths))
    sets, octaves = _observation_sets(grid, slices, widths / cell_size[1])
    extent = max(grid.shape)
    n_levels = levels or max(2, 2 + int(np.log(extent / COARSEST_CELLS / FIRST) // np.log(LEVEL_RATIO)))
    spacings = (1, *(FIRST * LEVEL_RATIO**number for number in range(n_levels - 1)))
    parameters = Parameters(spacings, layers or 1, cell_size[1] / cell_size[0], extent)
    places = np.stack([sets.rows, sets.columns], axis=2)[
        ..., list(grid.slope_axes if trend == "linear" else ())
    ]
    slopes = (places - places[:, N_GIVEN, None]) * (SLOPE_STD / (extent / 2))
    likelihood = CompositeLikelihood(
        sets, slopes, parameters.longest_range * spacings[-1], device_named(device)
    )
    values, history = _maximise(
        likelihood, parameters, _first_guess(parameters, sets, octaves), octaves.min() < 0
    )
    return DGMRF(
        parameters.levels(values),
        noise_std=float(np.sqrt(values[-1])),
        trend=trend,
        cell_size=cell_size,
        units=grid.units,
        history=tuple(objective / likelihood.n_targets for objective in history),
    )


def _observation_sets(
    grid: Grid, slices: Sequence[Observations], widths: Floats
) -> tuple[Sets, NDArray[np.int64]]:
    basins = None
    if grid.domain is not None:
        inside = np.flatnonzero(grid.domain)
        basins = np.full(grid.n_cells, -1)
        basins[inside] = Lattice.of_cells(inside, grid.shape[1], grid.wraps).basins
    gathered = []
    for number, each in enumerate(slices):
        seen = np.flatnonzero(~np.isnan(each.values))
        nodes = seen if each.nodes is None else each.nodes[seen]
        if basins is not None:
            seen, nodes = seen[basins[nodes] >= 0], nodes[basins[nodes] >= 0]
        group = number + len(slices) * (np.zeros_like(nodes) if basins is None else basins[nodes])
        noise = np.broadcast_to(np.nan if each.noise_std is None else each.noise_std, each.values.shape)
        covariates = np.zeros((seen.size, 0)) if each.covariates is None else each.covariates[seen]
        gathered.append((nodes, group, each.values[seen], covariates, noise[seen]))
    nodes, groups, values, covariates, noise = (np.concatenate(each) for each in zip(*gathered, strict=True))
    rows, columns = np.divmod(nodes, grid.shape[1])
    members, octaves = neighbourhoods(rows, columns, groups)
    is_present = members >= 0
    members = np.where(is_present, members, members[:, N_GIVEN, None])
    spread = np.where(covariates.std(axis=0) > 0, covariates.std(axis=0), 1)
    table = np.concatenate([values[members, None], covariates[members] / spread], axis=2)
    table -= table.mean(axis=1, keepdims=True)
    set_widths = widths[rows[members[:, N_GIVEN:]]].mean(axis=1)
    return Sets(is_present, rows[members], columns[members], table, noise[members] ** 2, set_widths), octaves


def _first_guess(parameters: Parameters, sets: Sets, octaves: NDArray[np.int64]) -> Floats:
    """Each level starts with the spread that the data show within sets of about its range."""
    spread = sets.values[:, N_GIVEN:, 0].var(axis=1)
    known = np.unique(octaves)
    variances = [spread[octaves == octave].mean() + STD_LIMITS[0] ** 2 for octave in known]
    stds = np.exp(np.interp(np.log2(parameters.spacings), known, np.log(variances)) / 2)
    has_free_noise = np.isnan(sets.noise_variance).any()
    return parameters.start(0.7 * stds, variances[0] * (0.02 if octaves.min() >= 0 else 0.2) * has_free_noise)


def _maximise(
    likelihood: CompositeLikelihood, parameters: Parameters, values: Floats, needs_noise: bool
) -> tuple[Floats, list[float]]:
    """Fisher scoring within limits, damped where a step fails."""
    matrix, target = parameters.penalty()
    lower, upper = parameters.limits()
    lower[-1] = min(values[-1], STD_LIMITS[0] ** 2) if needs_noise else 0

    def evaluate(at: Floats) -> Evaluation:
        value, gradient, information = likelihood.evaluate(parameters, at)
        excess = matrix @ at - target
        return Evaluation(
            value - excess @ excess / 2, gradient - excess @ matrix, information + matrix.T @ matrix
        )

    best, damping = evaluate(values), 1.0
    history = [best.log_likelihood]
    for _ in track(iter(range(MAX_STEPS)), "Fitting"):
        sizes = np.ones(values.size)
        sizes[-1] = 1 / np.sqrt(best.information[-1, -1] or 1)
        root = np.linalg.cholesky(
            best.information * np.outer(sizes, sizes)
            + np.diag(np.append(np.full(values.size - 1, damping), 1e-3 * damping))
        )
        bounds = np.maximum(lower - values, -1.5) / sizes, np.minimum(upper - values, 1.5) / sizes
        step = sizes * lsq_linear(root.T, np.linalg.solve(root, sizes * best.gradient), bounds, "bvls").x
        expected = best.gradient @ step - step @ best.information @ step / 2
        if expected < NEGLIGIBLE_GAIN:
            break
        candidate = np.clip(values + step, lower, upper)
        trial = evaluate(candidate)
        gain = trial.log_likelihood - best.log_likelihood
        damping = (
            max(damping / 4, 0.1)
            if gain > expected / 3
            else 8 * max(damping, expected / max(step @ step, 1e-9) / 4)
        )
        if gain > 0:
            values, best = candidate, trial
        history.append(best.log_likelihood)
    return values, history
