"""The published training scheme: Adam on the evidence lower bound."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from geogmrf.fitting.elbo_objective import Elbo, Weights, as_layer
from geogmrf.geometry.network import Network
from geogmrf.kernels.device import Device, device_named
from geogmrf.model import defaults
from geogmrf.model.observations import Measurements, Observations, measurements
from geogmrf.model.parameters import Level, Model
from geogmrf.progress import track
from geogmrf.solvers.logdet import spectrum_of

LEARNING_RATE = 0.01
# The paper takes 10. With the mean's column, 15 fill the vector lanes and cost no more.
N_DRAWS = 15
MAX_STEPS = 50_000
STEPS_PER_RECORD = 100
# Training stops once so many records gain less than this, per measurement, on as many before them.
PATIENCE, MIN_GAIN = 10, 1e-3
# Keeps |beta| below alpha, and gamma inside (0, 1), after rounding.
MAX_RAW = 7.0


def fit_elbo(
    network: Network,
    slices: Sequence[Observations],
    *,
    layers: int | None,
    seed: int,
    device: str,
    steps: int | None = None,
) -> Model:
    """Train on the fullest slice of standardised data, until the bound levels off or for ``steps``."""
    observations = max(slices, key=lambda one: np.count_nonzero(~np.isnan(one.values)))
    adjacency = network.adjacency
    is_linked = np.diff(adjacency.indptr) > 0
    data = measurements(observations, np.where(is_linked, np.cumsum(is_linked) - 1, -1))
    if not data.values.size:
        raise ValueError("No observed node has a neighbour, so there is nothing to train on. Add edges.")
    adjacency, on = adjacency[is_linked][:, is_linked], device_named(device)
    elbo = Elbo(adjacency, spectrum_of(adjacency, device=on), data, on)
    weights = _start(adjacency, data, layers or defaults.ELBO_LAYERS, on)
    optimisers = [_Adam(array) for array in weights]

    # Each step takes another window of one long run of signs, since drawing them would take longer than it.
    random, size = np.random.default_rng(seed), adjacency.shape[0] * (1 + N_DRAWS)
    signs = on.put(random.choice(np.array([-1, 1], np.float32), size + 2**18))
    history: list[float] = []
    values = []
    for step in track(range(1, (steps or MAX_STEPS) + 1), "Training"):
        start = int(random.integers(signs.size - size))
        value, gradient = elbo(weights, signs[start : start + size].reshape(-1, 1 + N_DRAWS))
        for optimiser, slope in zip(optimisers, gradient, strict=True):
            optimiser.ascend(slope, step)
        weights.layers[:, 1:3] = weights.layers[:, 1:3].clip(-MAX_RAW, MAX_RAW)
        values.append(value / data.values.size)
        if len(values) == STEPS_PER_RECORD or step == steps:
            history.append(float(np.mean(values)))
            values.clear()
            if steps is None and _has_levelled_off(history):
                break
    is_fitted = np.isnan(data.noise_std).any()
    # On areas the model's noise adds to what is known.
    known = 0 if slices[0].are_areas else np.median(data.noise_std)
    noise = np.exp(weights.log_noise[0]) if is_fitted else known
    stack = Level(tuple(as_layer(row) for row in weights.layers[1:]))
    return Model((stack,), float(noise), method="elbo", history=tuple(history))


def _start(adjacency: sparse.csr_array, data: Measurements, depth: int, device: Device) -> Weights:
    """Layers that smooth a little and keep the scale, and the data as the mean."""
    log_alpha = -np.log(adjacency.sum(axis=1)).mean() / 2
    layers = np.array([[log_alpha, coupling, 0, 0] for coupling in [0.5, *np.linspace(-1, -0.3, depth)]])
    nodes = np.zeros((3, adjacency.shape[0]), np.float32)
    nodes[0, data.nodes], nodes[1:] = data.values, -0.7
    coefficients = np.zeros(data.design.shape[1], np.float32)
    return Weights(layers, np.log([0.3]), device.put(coefficients), device.put(nodes))


def _has_levelled_off(history: list[float]) -> bool:
    latest, before = history[-PATIENCE:], history[-2 * PATIENCE : -PATIENCE]
    return len(before) == PATIENCE and bool(np.mean(latest) - np.mean(before) < MIN_GAIN)


class _Adam:
    """Kingma & Ba's optimiser with its usual decay rates. It changes ``array`` in place."""

    def __init__(self, array: Any) -> None:
        self._array, self._mean, self._square = array, 0 * array, 0 * array

    def ascend(self, gradient: Any, step: int) -> None:
        self._mean += 0.1 * (gradient - self._mean)
        self._square += 0.001 * (gradient * gradient - self._square)
        rate = LEARNING_RATE * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
        self._array += rate * self._mean / (self._square**0.5 + 1e-8)
