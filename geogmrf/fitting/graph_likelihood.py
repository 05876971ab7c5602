"""The marginal likelihood of a stack of layers on a graph, with its gradient and curvature.

With S the covariance of the measurements and m the posterior mean given v, the whitened residual
R(v) = (G m, (v - m) / noise) is linear in v and R(v)'R(w) = v' inv(S) w. Everything is built from it.
The gradient is the score of the data less its expectation, which comes from data simulated from the model.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geogmrf.fitting.graph_sample import Sample
from geogmrf.fitting.graph_solvers import solver_for
from geogmrf.fitting.newton import Derivatives
from geogmrf.kernels.device import Batch, Device
from geogmrf.kernels.sparse import Sparse
from geogmrf.model.graph_prior import graph_level
from geogmrf.model.observations import Pooling
from geogmrf.model.parameters import GraphLayer

Floats = NDArray[np.float64]

# Up to this many nodes and measurements, one probe for each makes the expectation exact.
MAX_EXACT_PROBES = 400
# Otherwise the parameters' simulation error is 1 / sqrt(probes) of their standard error.
MIN_PROBES, MAX_PROBES, PROBE_ENTRIES = 8, 96, 60_000
MIN_INFLATION = 1e-4


class Parameters(NamedTuple):
    noise_variance: float
    log_gain: float
    """Of the product of the layers' alphas."""
    couplings: Floats
    """Each layer's artanh(beta / alpha)."""
    gammas: Floats

    def vector(self) -> Floats:
        return np.concatenate([self[:2], self.couplings, self.gammas])

    @classmethod
    def from_vector(cls, vector: Floats) -> "Parameters":
        return cls(float(vector[0]), float(vector[1]), *np.split(vector[2:], 2))

    def layers(self) -> tuple[GraphLayer, ...]:
        alpha = float(np.exp(self.log_gain / self.couplings.size))
        pairs = zip(np.tanh(self.couplings).tolist(), self.gammas.tolist(), strict=True)
        return tuple(GraphLayer(alpha, alpha * ratio, gamma) for ratio, gamma in pairs)


class Likelihood:
    """What does not change with the parameters. The covariates' coefficients are integrated out."""

    def __init__(self, sample: Sample, seed: int, device: Device) -> None:
        adjacency, data, self.roughness, are_areas = sample
        self.adjacency, self.data, self.solver = adjacency, data, solver_for(adjacency, device)
        self.device = device = self.solver.device
        self.degree = adjacency.sum(axis=1)
        self.log_degree = self.column(np.log(self.degree))
        self.neighbour_sum = Sparse.of(adjacency, device)
        self.nodes = device.put(data.nodes)
        self.has_model_noise = np.isnan(data.noise_std) | are_areas
        self.noise_factors = self.column(self.has_model_noise * self.roughness[data.nodes])
        self.degrees_of_freedom = data.values.size - data.design.shape[1]
        size = self.degree.size + data.values.size
        if size <= MAX_EXACT_PROBES:
            probes = np.eye(size)
        else:
            count = int(np.clip(PROBE_ENTRIES // self.degree.size, MIN_PROBES, MAX_PROBES))
            probes = np.random.default_rng(seed).choice([-1.0, 1.0], (size, count)) / np.sqrt(count)
        self.probes = device.put(probes)

    def column(self, values: NDArray[np.floating]) -> Batch:
        return self.device.put(values[:, None])


class Evaluation:
    """The likelihood at some parameters, after scaling their covariance to fit if no noise is known."""

    def __init__(self, likelihood: Likelihood, parameters: Parameters) -> None:
        self._of, self._given = likelihood, parameters
        data, solver, degree = likelihood.data, likelihood.solver, likelihood.degree
        self._layers = parameters.layers()
        level = graph_level(self._layers, likelihood.adjacency, likelihood.roughness, likelihood.device)
        self._matrices: list[Any] = [matrix for matrix, _ in level.layers]
        self._row_scales = [scale[:, None] for _, scale in level.layers]
        self._symmetric = [solver.symmetric(matrix) for matrix in self._matrices]
        known = np.maximum(data.noise_std, solver.min_noise_std)
        fitted = np.sqrt(parameters.noise_variance) * likelihood.roughness[data.nodes]
        noise = np.where(likelihood.has_model_noise, np.hypot(fitted, np.nan_to_num(data.noise_std)), known)
        self._noise = likelihood.column(noise)
        precision, means = Pooling.of(data.nodes, degree.size, noise**-2)
        self._pooling = Sparse.of(means, likelihood.device)
        self._posterior = solver.posterior(self._layers, level, precision)

        values = likelihood.device.put(np.column_stack([data.values, data.design]))
        mean, residual = self._whitened(values)
        self._design = mean[:, 1:], residual[:, 1:]
        self._gram = residual[:, 1:].T @ residual[:, 1:]
        self._mean, self._residual = self._without_design(mean[:, :1], residual[:, :1])
        self._misfit = float((self._residual**2).sum())
        self._is_scaled = bool(np.isnan(data.noise_std).all())
        self._inflation = (
            max(self._misfit / likelihood.degrees_of_freedom, MIN_INFLATION) if self._is_scaled else 1.0
        )
        self.parameters = parameters._replace(
            noise_variance=parameters.noise_variance * self._inflation,
            log_gain=parameters.log_gain - np.log(self._inflation) / 2,
        )

    @property
    def vector(self) -> Floats:
        return self.parameters.vector()

    def gain_over(self, other: "Evaluation") -> float:
        if self.value is not None and other.value is not None:
            return self.value - other.value
        # Without determinants, integrate the gradient. The noise changes by large factors, so take its log.
        ends = [end.vector for end in (other, self)]
        slopes = [end.derivatives.gradient.copy() for end in (other, self)]
        for end, slope in zip(ends, slopes, strict=True):
            slope[0], end[0] = slope[0] * end[0], np.log(end[0])
        return float((slopes[0] + slopes[1]) @ (ends[1] - ends[0]) / 2)

    def _layer(self, i: int, x: Batch) -> Batch:
        return self._row_scales[i] * (self._matrices[i] @ x)

    def _transposed_layer(self, i: int, x: Batch) -> Batch:
        return self._matrices[i] @ (self._row_scales[i] * x)

    def _innovations(self, field: Batch) -> list[Batch]:
        """The input of each layer, and the output of the last."""
        states = [field]
        for i in range(len(self._layers)):
            states.append(self._layer(i, states[-1]))
        return states

    def _whitened(self, values: Batch) -> tuple[Batch, Batch]:
        mean = self._posterior.solve(self._pooling @ values)
        parts = [self._innovations(mean)[-1], (values - mean[self._of.nodes]) / self._noise]
        return mean, self._of.device.xp.concatenate(parts)

    def _without_design(self, mean: Batch, residual: Batch) -> tuple[Batch, Batch]:
        coefficients = self._of.device.xp.linalg.solve(self._gram, self._design[1].T @ residual)
        return mean - self._design[0] @ coefficients, residual - self._design[1] @ coefficients

    def _field_of(self, innovations: Batch) -> Batch:
        """inv(G) times them."""
        for symmetric, scale in zip(self._symmetric[::-1], self._row_scales[::-1], strict=True):
            innovations = symmetric.solve(innovations / scale)
        return innovations

    @cached_property
    def value(self) -> float | None:
        """The restricted log likelihood, if the solver gives determinants."""
        if self._posterior.logdet is None:
            return None
        xp = self._of.device.xp
        layers = sum(
            (symmetric.logdet or 0) + float(xp.log(scale).sum())
            for symmetric, scale in zip(self._symmetric, self._row_scales, strict=True)
        )
        logdet = self._posterior.logdet - 2 * layers + 2 * float(xp.log(self._noise).sum())
        logdet += float(xp.linalg.slogdet(self._gram)[1]) + self._of.degrees_of_freedom * np.log(
            2 * np.pi * self._inflation
        )
        return float(-(logdet + self._misfit / self._inflation) / 2)

    def _tangents(self, field: Batch) -> tuple[Batch, Batch]:
        """G times one field, and a column with its derivative by the gain, each coupling and each gamma."""
        xp, states, depth = self._of.device.xp, self._innovations(field), len(self._layers)
        tangents = xp.zeros((len(field), 1 + 2 * depth))
        for i in range(depth):
            tangents = self._layer(i, tangents)
            tangents[:, [1 + i, 1 + depth + i]] = xp.hstack(self._layer_tangents(i, *states[i : i + 2]))
        tangents[:, :1] = states[-1]
        return states[-1], tangents

    def _layer_tangents(self, i: int, before: Batch, after: Batch) -> tuple[Batch, Batch]:
        by_coupling = self._coupling_slope(i) * self._row_scales[i] * (self._of.neighbour_sum @ before)
        return by_coupling, self._of.log_degree * after

    def _coupling_slope(self, i: int) -> float:
        """The derivative of beta by the coupling."""
        return self._layers[i].alpha / float(np.cosh(self._given.couplings[i])) ** 2

    def _score(self, mean: Batch, residual: Batch) -> Floats:
        """The gradient of -R'R / 2, summed over the columns."""
        states, depth = self._innovations(mean), len(self._layers)
        adjoint, by_layer = states[-1], np.zeros((2, depth))
        for i in reversed(range(depth)):
            tangents = self._layer_tangents(i, *states[i : i + 2])
            by_layer[:, i] = [-float((adjoint * tangent).sum()) for tangent in tangents]
            adjoint = self._transposed_layer(i, adjoint)
        by_noise = float((self._noise_tangent(residual) ** 2).sum()) / 2
        return np.concatenate([[by_noise, -float((states[-1] ** 2).sum())], by_layer.ravel()])

    def _noise_tangent(self, residual: Batch) -> Batch:
        return self._of.noise_factors * residual[self._of.degree.size :] / self._noise

    def _adjoint_tangents(self, innovations: Batch) -> Batch:
        """inv(G') dG' times one column of innovations, with a column for each parameter of G."""
        xp, depth = self._of.device.xp, len(self._layers)
        adjoints = [innovations]
        for i in range(depth - 1, 0, -1):
            adjoints.insert(0, self._transposed_layer(i, adjoints[0]))
        tangents = xp.zeros((len(innovations), 1 + 2 * depth))
        for i, (adjoint, scale) in enumerate(zip(adjoints, self._row_scales, strict=True)):
            tangents[:, [1 + i]] = self._coupling_slope(i) * (self._of.neighbour_sum @ (scale * adjoint))
            tangents = self._symmetric[i].solve(tangents) / scale
            tangents[:, [1 + depth + i]] = self._of.log_degree * adjoint
        tangents[:, :1] = innovations
        return tangents

    @cached_property
    def derivatives(self) -> Derivatives:
        """The gradient by ``parameters.vector()``, and the average information as its curvature."""
        likelihood, xp = self._of, self._of.device.xp
        n_nodes, n_probes = likelihood.degree.size, likelihood.probes.shape[1]
        innovations, tangents = self._tangents(self._mean)
        tangents += self._adjoint_tangents(innovations)
        fields = self._field_of(xp.hstack([likelihood.probes[:n_nodes], -tangents]))[likelihood.nodes]
        simulated = fields[:, :n_probes] + self._noise * likelihood.probes[n_nodes:]
        # After the simulated data comes dS inv(S) y for each parameter.
        by_noise = likelihood.noise_factors * self._noise_tangent(self._residual)
        columns = xp.hstack([simulated, by_noise, fields[:, n_probes:]])
        mean, residual = self._without_design(*self._whitened(columns))
        expected = self._score(mean[:, :n_probes], residual[:, :n_probes])
        gradient = self._score(self._mean, self._residual) / self._inflation - expected
        information = likelihood.device.get(residual[:, n_probes:].T @ residual[:, n_probes:]) / (
            2 * self._inflation
        )
        if self._is_scaled:
            # The slope along the scale is known to be 0, so what shows there is simulation error.
            along = np.append([2 * self._given.noise_variance, -1], np.zeros(gradient.size - 2))
            gradient -= information @ along * (along @ gradient) / max(along @ information @ along, 1e-300)
        units = np.append(1 / self._inflation, np.ones(gradient.size - 1))
        return Derivatives(gradient * units, information * np.outer(units, units))
