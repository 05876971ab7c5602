"""The exact posterior of one field: mean, std, draws and covariances, for each row of the observations."""

from collections.abc import Callable, Sequence
from functools import partial
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geogmrf.geometry.grid import Grid
from geogmrf.geometry.network import Space, as_network
from geogmrf.inference.area_solver import AreaSolver
from geogmrf.inference.extrapolation import limited_effects
from geogmrf.inference.readout import Readout
from geogmrf.inference.sampling import Sampling
from geogmrf.inference.solver import BATCH, DRAW_TOLERANCE, Solver
from geogmrf.inference.variance import Variance
from geogmrf.kernels.device import CPU, Device, device_named, device_of
from geogmrf.kernels.memory import memory_advice
from geogmrf.kernels.sparse import Sparse
from geogmrf.kernels.threads import serial_blas
from geogmrf.model import defaults, graph_roughness
from geogmrf.model.graph_prior import graph_prior
from geogmrf.model.observations import Observations, Pooling, Standardisation
from geogmrf.model.parameters import Model
from geogmrf.model.precision import Precision
from geogmrf.model.prior import Prior
from geogmrf.model.raster_prior import raster_prior
from geogmrf.model.raster_roughness import LocalStd, second_differences
from geogmrf.model.terms import (
    COEFFICIENT_STREAM,
    LINEAR_STREAM,
    STATION_STREAM,
    LinearTerm,
    NodeTerm,
    Sites,
    first_site,
)
from geogmrf.progress import track
from geogmrf.solvers.cg import MAX_ITERATIONS

Floats = NDArray[np.float64]

# A bound on the relative error of a column of the covariance, in the energy norm.
COVARIANCE_TOLERANCE = 1e-4


class Coefficients(NamedTuple):
    """The Gaussian distribution of the covariates' coefficients. A leading axis may count slices."""

    mean: Floats
    root: Floats
    """Of their covariance."""

    @property
    def covariance(self) -> Floats:
        return self.root @ np.swapaxes(self.root, -1, -2)


class LinearObservations(NamedTuple):
    """``values = matrix @ field + covariates @ c + noise``, for the field that begins at ``start``."""

    matrix: sparse.csr_array
    values: Floats
    covariates: Floats
    whitening: sparse.csr_array
    """Turns the noise, in units of the model's scale, into white noise."""
    start: int = 0
    sites: Sites = first_site(LINEAR_STREAM)


def prior_for(model: Model, space: Space, observations: Observations, device: Device = CPU) -> Prior:
    """The model laid out, with the roughness that the observations show."""
    if not model.is_directional:
        network = as_network(space)
        roughness = graph_roughness.local_std(model.levels[0], network, observations, model.scale)
        return graph_prior(model.levels[0].layers, network, roughness, device)
    if not isinstance(space, Grid):
        raise ValueError("This model was fitted on a raster, and these data are not one. Fit a new model.")
    mean_std = defaults.AREA_BASIN_STD if observations.has_areas and space.domain is not None else None
    if not any(level.roughness_exponent for level in model.levels):
        return raster_prior(model, space, device=device, mean_std=mean_std)
    differences = second_differences(
        space, observations, model.scale, [level.spacing for level in model.levels]
    )
    return raster_prior(model, space, LocalStd(differences, model.levels), device=device, mean_std=mean_std)


@memory_advice()
def field_posterior(
    model: Model, space: Space, observations: Observations, *, device: str = "cpu", **keywords: Any
) -> "FieldPosterior":
    prior = prior_for(model, space, observations, device_named(device))
    return FieldPosterior(model, prior, observations, **keywords)


class FieldPosterior(Sampling):
    """It solves for the mean when it is made, owns its solver, and may be shared between threads.

    Answers are NaN outside the domain, and in a basin with no observation. A tile passes its far data as
    ``linear``, the ``coefficients`` of its whole slice, the ``sites`` of its measurements' noise, and
    ``is_even`` as ``Variance.estimate`` takes it. ``removed`` are coefficients whose effects have been
    taken out of the values.
    """

    @memory_advice()
    @serial_blas()
    def __init__(
        self,
        model: Model,
        prior: Prior,
        observations: Observations,
        *,
        linear: Sequence[LinearObservations] = (),
        coefficients: Coefficients | None = None,
        removed: Floats | float = 0.0,
        sites: Sites = NodeTerm.sites,
        seed: int = 0,
        is_even: bool = False,
        solver_for: Callable[[Precision], Solver] = Solver,
        variance_for: Callable[[Any, int], Any] | None = None,
    ) -> None:
        self.model, self.prior, self.observations = model, prior, observations
        self.seed = int(seed) % 2**63  # The kernels take a signed 64-bit number.
        self.device = device = device_of(prior.levels[0].layers[0][1])
        self._readout = readout = Readout(model, prior, observations)
        self._cells, self.noise_std = readout.cells, readout.noise_std
        is_seen = ~np.isnan(observations.values)
        self._is_answered = _is_answered(prior, observations)
        is_used = is_seen & self._is_answered

        # The field is fitted to the values and to each covariate, as in universal kriging.
        covariates = observations.row_covariates
        self._standardisation = Standardisation.of(covariates if coefficients else covariates[is_used])
        terms, areas = [self._linear_term(each) for each in linear], None
        if (footprints := observations.footprints) is not None:
            columns = self._columns(observations.values[readout.rows], covariates[readout.rows])
            if (own := np.flatnonzero(is_used[readout.rows] & ~footprints.is_area)).size:
                roots = model.scale / self.noise_std[readout.rows[own], None]
                matrix = Sparse.of(readout.weights[own] * roots, device)
                terms.append(
                    LinearTerm(matrix, device.put(columns[own] * roots), 0, first_site(STATION_STREAM))
                )
            if (own := np.flatnonzero(is_used[readout.rows] & footprints.is_area)).size:
                areas = readout.areas(own, columns[own])
            is_used[readout.rows] = False
        rows = np.flatnonzero(is_used)
        columns = self._columns(observations.values[rows], covariates[rows])
        with np.errstate(divide="ignore"):
            weights = (model.scale / self.noise_std[rows]) ** 2
        totals, means = Pooling.of(self._cells[rows], prior.n_fine, weights)
        pooled = means @ columns
        at_nodes = NodeTerm(device.put(totals), device.put(pooled), self._sites(sites))
        # Rows that share a node also tell of the coefficients by how they differ.
        shared = np.arange(rows.size if columns.shape[1] > 1 and observations.nodes is not None else 0)
        rows, weights = rows[shared], weights[shared]
        within = columns[shared] - pooled[self._cells[rows]]
        del columns, totals, means, pooled, is_used

        def solver_with(nodes: NodeTerm) -> Solver:
            return solver_for(Precision(prior, nodes, terms))

        self.solver = solver_with(at_nodes) if areas is None else AreaSolver(solver_with, at_nodes, areas)
        precision, values = self.solver.precision, at_nodes.values
        del at_nodes
        within *= np.sqrt(np.where(device.get(precision.is_free)[self._cells[rows]], weights, 0))[:, None]
        fields = self.solver.mean(values, steps=track(iter(range(MAX_ITERATIONS)), "Solving for the mean"))
        fitted = readout.of(fields)
        if coefficients is None:
            residuals = precision.residuals(fields) if fields.shape[1] > 1 else []
            self._coefficients = _regression(
                sum((device.get(own.T @ own) for own in residuals), within.T @ within)
            )
        else:
            factors = self._standardisation.std / model.scale
            self._coefficients = Coefficients(
                coefficients.mean * factors, coefficients.root * factors[:, None]
            )
        unexplained = self._design(covariates) - fitted[:, 1:]
        (mean, root), sizes = self._coefficients, self._standardisation.std
        whole = mean + np.pad(removed * sizes / model.scale, (mean.size - sizes.size, 0))
        self._effects, self._ignored = limited_effects(unexplained, whole, root, 1 if sizes.size else np.inf)
        unexplained -= self._ignored
        standardised = fitted[:, 0] + unexplained @ mean if unexplained.size else fitted[:, 0]
        self.mean = self._in_data_units(standardised)
        self.mean += model.offset
        self._variance: Variance | None = None
        if variance_for is None or areas is not None:
            variance_for = partial(Variance, means=readout.means)
        self._lock, self._is_even, self._variance_for = Lock(), is_even, variance_for

    def _design(self, covariates: Floats) -> Floats:
        """Standardised covariates, after a constant if the prior has no trend."""
        constant = np.ones((len(covariates), 0 if self.prior.has_trend else 1))
        return np.hstack([constant, self._standardisation.apply(covariates)])

    def _columns(self, values: Floats, covariates: Floats) -> Floats:
        return np.column_stack([(values - self.model.offset) / self.model.scale, self._design(covariates)])

    def _linear_term(self, given: LinearObservations) -> LinearTerm:
        device, values = self.device, given.whitening @ self._columns(given.values, given.covariates)
        return LinearTerm(
            Sparse.of(given.whitening @ given.matrix, device),
            device.put(values),
            given.start,
            self._sites(given.sites),
        )

    def _sites(self, sites: Sites) -> Sites:
        return sites if isinstance(sites, int) else self.device.put(sites)

    def _in_data_units(self, standardised: NDArray[Any]) -> Floats:
        """For arrays with the rows on their last axis."""
        values = np.multiply(standardised, self.model.scale, dtype=np.float64)
        values[..., ~self._is_answered] = np.nan
        return values

    @property
    def coefficients(self) -> Coefficients:
        """For one unit of each covariate, in the data's units."""
        (mean, root), factors = self._coefficients, self.model.scale / self._standardisation.std
        given = slice(mean.size - factors.size, None)
        return Coefficients(mean[given] * factors, root[given] * factors[:, None])

    @property
    def unexplained_covariates(self) -> Floats:
        """Of shape (rows, covariates): each less what the field takes up of it, in its own units."""
        return self._as_covariates(self._effects @ np.linalg.inv(self._coefficients.root))

    @property
    def ignored_covariates(self) -> Floats:
        """Likewise, the part of each whose effect is too uncertain to be in the mean."""
        return self._as_covariates(self._ignored)

    def _as_covariates(self, design: Floats) -> Floats:
        sizes = self._standardisation.std
        return np.where(self._is_answered[:, None], design[:, design.shape[1] - sizes.size :] * sizes, 0)

    @memory_advice()
    @serial_blas()
    def std(self, error: float = 0.04) -> Floats:
        """Of the latent field, with a median Monte Carlo ``error`` in gaps of at most that share."""
        known, device = (self._effects**2).sum(axis=1), self.device
        if not device.get(self.solver.precision.is_free)[self._cells].any():
            return self._in_data_units(np.sqrt(known))
        is_gap = np.isnan(self.observations.values) & self._is_answered
        judged = np.flatnonzero(is_gap if is_gap.any() else self._is_answered)
        with self._lock:
            variance = self._variance = self._variance or self._variance_for(self.solver, self.seed)
        estimate = variance.estimate(error, self._cells[judged], known[judged], self._is_even)
        std = self._in_data_units(np.sqrt(self._readout.variances(device.get(estimate)) + known))
        measured = self._readout.rows[~is_gap[self._readout.rows]]
        std[measured] = np.minimum(std[measured], self.noise_std[measured])
        return std

    @memory_advice()
    @serial_blas()
    def anomalies(self, n: int, seed: int) -> Floats:
        """Draws less the mean, of shape (n, rows). The first ones do not depend on ``n``."""
        solver = self.solver
        draws = np.empty((n, self._cells.size))

        def solve(columns: range) -> None:
            for part in solver.narrowed(columns, solver.precision.draw_type):
                if part.start < n:
                    solve_part(part)

        def solve_part(part: range) -> None:
            unknowns = solver.solve(solver.precision.perturbation(seed, part), DRAW_TOLERANCE).x
            rows, coefficients = self._readout.of(unknowns), np.empty((self._effects.shape[1], len(part)))
            if coefficients.size:
                CPU.noise(first_site(COEFFICIENT_STREAM), seed, part.start, coefficients)
                rows += self._effects @ coefficients
            draws[part.start : part.stop] = self._in_data_units(rows.T[: n - part.start])

        batches = [range(start, start + BATCH) for start in range(0, n, BATCH)]
        solved = solver.map(lambda batch: solver.in_parts(solve, batch), batches)
        for _ in track(solved, "Drawing from the posterior", len(batches)):
            pass
        return draws

    @memory_advice()
    @serial_blas()
    def covariance(self, weights: Floats) -> Floats:
        """The posterior covariance matrix times ``weights``, of shape (rows,) or (rows, k)."""
        columns = np.where(self._is_answered[:, None], weights.reshape(len(weights), -1), 0)
        sizes = np.maximum(np.abs(columns).sum(axis=0), 1e-300)

        def solve(part: range) -> Floats:
            rhs = self._readout.transposed(columns[:, part] / sizes[part], self.solver.precision.size)
            return self._readout.of(self.solver.solve(rhs, COVARIANCE_TOLERANCE).x) * sizes[part]

        parts = self.solver.narrowed(range(sizes.size), np.float64)
        answer = np.hstack([own for part in parts for own in self.solver.in_parts(solve, part)])
        answer += self._effects @ (self._effects.T @ columns)
        return self.model.scale * self._in_data_units(answer.T).T.reshape(weights.shape)


def _is_answered(prior: Prior, observations: Observations) -> NDArray[np.bool_]:
    """For each row, whether some measurement reaches into its basin."""
    if prior.basins is None:
        return np.ones(observations.values.size, bool)
    is_seen, basins = ~np.isnan(observations.values), prior.basins[observations.row_nodes]
    seen = basins[is_seen]
    if (own := observations.footprints) is not None:
        seen = np.append(seen, prior.basins[own.weights[np.flatnonzero(is_seen[own.rows])].indices])
    return (basins >= 0) & np.isin(basins, np.unique(seen))


def _regression(gram: Floats) -> Coefficients:
    """From the products of the whitened residuals of the values and of each column of the design."""
    information, directions = np.linalg.eigh(gram[1:, 1:])
    root = directions / np.sqrt(np.maximum(information, 0) + defaults.COEFFICIENT_STD**-2)
    return Coefficients(root @ (root.T @ gram[1:, 0]), root)
