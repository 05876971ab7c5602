"""Fit layers on any graph by Newton steps on the marginal likelihood, adding layers while they help."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from geogmrf.fitting.graph_depth import DepthLimits
from geogmrf.fitting.graph_likelihood import Evaluation, Floats, Likelihood, Parameters
from geogmrf.fitting.graph_sample import fitting_sample
from geogmrf.fitting.newton import Climb, attempt, climb
from geogmrf.geometry.network import Network
from geogmrf.kernels.device import device_named
from geogmrf.model import defaults
from geogmrf.model.graph_roughness import fit_graph_roughness, local_std
from geogmrf.model.observations import Observations
from geogmrf.model.parameters import Level, Model

MAX_STEPS_PER_DEPTH = 25
# What a step must promise in log likelihood, as a constant plus so much for each measurement.
STEP_GAIN = 0.2, 2e-4
# Layers can stand in for each other, so the quadratic model holds less far once there are several.
DEEPENING_RADIUS = 0.5


def fit_graph(
    network: Network, slices: Sequence[Observations], *, layers: int | None, seed: int, device: str
) -> Model:
    """Fit standardised data. With ``layers=None`` the data choose the depth."""
    (observations,) = slices
    outline: Level = Level((), 1, *fit_graph_roughness(network, observations))
    sample = fitting_sample(network, observations, local_std(outline, network, observations))
    adjacency, data = sample.adjacency, sample.data
    log_degree = float(np.log(adjacency.sum(axis=1)).mean()) if adjacency.nnz else 0.0
    noise_variance, log_gain, coupling, gamma = defaults.GRAPH_START
    start = Parameters(noise_variance, log_gain - gamma * log_degree, np.array([coupling]), np.array([gamma]))
    if data.values.size - data.design.shape[1] < defaults.MIN_DEGREES_OF_FREEDOM:
        while start.couplings.size < (layers or 1):
            start = _deepened(start)
        return Model((Level(start.layers()),), start.noise_variance**0.5)

    limits, likelihood = DepthLimits(network, observations), Likelihood(sample, seed, device_named(device))
    first = Evaluation(likelihood, start)
    best, gains = _climb(likelihood, first, 1.0)
    while best.parameters.couplings.size < (layers or limits.most_layers(adjacency)):
        goal = -np.inf if layers else _gain(defaults.GRAPH_LAYER_GAIN, likelihood)
        deeper = Evaluation(likelihood, _deepened(best.parameters))
        deeper, more = _climb(likelihood, deeper, DEEPENING_RADIUS, goal, limits.is_small_world)
        if layers is None and not (sum(more) >= goal and limits.can_solve(deeper.parameters)):
            break
        best, gains = deeper, gains + more
    noise = (
        best.parameters.noise_variance**0.5 if likelihood.has_model_noise.any() else np.median(data.noise_std)
    )
    history = np.cumsum([first.value or 0.0, *gains]) / data.values.size
    return Model(
        (replace(outline, layers=best.parameters.layers()),), float(noise), history=tuple(history.tolist())
    )


def _deepened(parameters: Parameters) -> Parameters:
    """The same field, with one more layer that does next to nothing."""
    return parameters._replace(
        couplings=np.append(parameters.couplings, 0), gammas=np.append(parameters.gammas, defaults.MIN_GAMMA)
    )


def _evened(parameters: Parameters) -> Parameters:
    """Equal layers, with the same ratio between the responses to the smoothest and the roughest pattern."""
    each = np.ones(parameters.couplings.size)
    return parameters._replace(
        couplings=parameters.couplings.mean() * each, gammas=parameters.gammas.mean() * each
    )


def _gain(rule: tuple[float, float], likelihood: Likelihood) -> float:
    return rule[0] + rule[1] * likelihood.degrees_of_freedom


def _climb(
    likelihood: Likelihood,
    start: Evaluation,
    max_radius: float,
    goal: float = -np.inf,
    is_network: bool = False,
) -> Climb[Evaluation]:
    """Gives up early if a gain of ``goal`` is out of reach."""

    def evaluate(vector: Floats) -> Evaluation:
        return Evaluation(likelihood, Parameters.from_vector(vector))

    # A network's best layers are about equal, and Newton steps only zigzag towards them.
    first, missed, evening = list[float](), None, _evened(start.parameters).vector() - start.vector
    if is_network and start.derivatives.gradient @ evening > 0:
        even, gained = attempt(evaluate, start, evening)
        if gained > 0:
            depth, information = start.parameters.couplings.size, start.derivatives.information
            start, first, missed, own = even, [gained], 0 * information, slice(2, 2 + depth)
            missed[own, own] = information[own, own].trace() * (np.eye(depth) - 1 / depth)
    bounds, least_gain = partial(_step_bounds, likelihood), _gain(STEP_GAIN, likelihood)
    best, gains = climb(
        evaluate, start, bounds, least_gain, MAX_STEPS_PER_DEPTH, max_radius, goal - sum(first), missed
    )
    return Climb(best, first + gains)


def _step_bounds(likelihood: Likelihood, here: Evaluation, radius: float) -> tuple[Floats, Floats]:
    each, noise = np.ones(here.parameters.couplings.size), here.parameters.noise_variance
    # The data cannot show a range beyond the graph's own size, and it would slow every solve.
    coupling = np.arctanh(1 - 0.25 / likelihood.degree.size) * each
    least = Parameters(
        likelihood.solver.min_noise_std**2, -defaults.MAX_LOG_GAIN, -coupling, defaults.MIN_GAMMA * each
    )
    most = Parameters(np.inf, defaults.MAX_LOG_GAIN, coupling, (1 - defaults.MIN_GAMMA) * each)
    down = Parameters(noise * (1 - 0.01**radius), 3 * radius, radius * each, radius * each / 2)
    up = down._replace(noise_variance=radius * (10 * noise + 0.1))
    low = np.clip(least.vector() - here.vector, -down.vector(), 0)
    return low, np.clip(most.vector() - here.vector, 1e-12, up.vector())
