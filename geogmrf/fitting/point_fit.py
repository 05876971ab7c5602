"""Fit the covariance of a field that is measured at points."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from geogmrf.fitting.newton import climb
from geogmrf.fitting.point_likelihood import (
    MICRO,
    NOISE,
    RANGES,
    STRETCH,
    Evaluation,
    Prior,
    Term,
    layer_of,
)
from geogmrf.geometry.blocks import Blocks
from geogmrf.geometry.network import Points
from geogmrf.model import point_defaults as defaults
from geogmrf.model.observations import Observations, measurements
from geogmrf.model.parameters import Level, Model
from geogmrf.model.point_data import Frame, PointData
from geogmrf.model.point_roughness import Innovations

Floats = NDArray[np.float64]

LEAST_GAIN, MAX_STEPS, MAX_RADIUS = 0.1, 40, 2.0


def fit_points(points: Points, observations: Observations) -> Model:
    """For standardised values. Places without a measurement play no part."""
    variance = _unexplained_variance(observations, points.n_nodes)
    data = PointData.of(observations, 1.0, variance)
    frame = Frame.of(places := points.places[data.nodes])
    coordinates = frame.coordinates(places)
    terms, cells = _sample(data, coordinates)
    extent = float(np.sqrt(12 * coordinates.var(axis=0).sum())) or 1.0
    prior, low, high = _prior(data, extent, frame.is_global)

    def step_bounds(here: Evaluation, radius: float) -> tuple[Floats, Floats]:
        reach = np.full(low.size, 1.5 * radius)
        reach[RANGES], reach[STRETCH:] = radius / 2, radius / 4 * (1 + np.hypot(*here.vector[STRETCH:]))
        return np.maximum(low - here.vector, -reach), np.minimum(high - here.vector, reach)

    evaluate = partial(Evaluation, terms, prior)
    best, gains = climb(evaluate, evaluate(prior.centres), step_bounds, LEAST_GAIN, MAX_STEPS, MAX_RADIUS)
    shares = [1 - each.whitening[each.term.n_earlier :] ** 2 @ each.term.data.known for each in best.terms]
    innovations = Innovations(cells, best.innovations[: len(cells)], np.concatenate(shares)[: len(cells)])
    layer = replace(layer_of(best.vector), roughness_weight=innovations.fitted_weight())
    if low[MICRO] == high[MICRO]:
        layer = replace(layer, micro_std=0.0)
    noise = (
        np.exp(best.vector[NOISE] / 2)
        if data.shares.any()
        else np.nanmedian(observations.row_noise[~np.isnan(observations.values)])
    )
    history = (best.value - sum(gains) + np.cumsum([0, *gains])) / best.innovations.size
    return Model((Level((layer,)),), float(noise), units=points.units, history=tuple(history.tolist()))


def _unexplained_variance(observations: Observations, n_nodes: int) -> float:
    """By the covariates and the known noise, but no less than its own standard error."""
    _, values, design, noise_std = measurements(observations, np.arange(n_nodes))
    known, variance = np.nan_to_num(noise_std) ** 2, 1.0
    if not values.any() or values.size <= design.shape[1]:
        return variance
    for _ in range(12 if known.any() else 1):
        weights = 1 / (variance + known)
        weighted = design.T * weights
        residuals = values - design @ np.linalg.lstsq(weighted @ design, weighted @ values)[0]
        excess = residuals**2 * values.size / (values.size - design.shape[1]) - known
        error = np.sqrt(2 / (weights @ weights)) * known.any()
        variance = float(np.max([weights**2 @ excess / (weights @ weights), error, 1e-12]))
    return variance


def _sample(data: PointData, coordinates: Floats) -> tuple[list[Term], Floats]:
    """Blocks of all the places, whose own cells are returned too, and then of ever fewer, further apart."""
    terms, cells, count = list[Term](), list[Floats](), defaults.FIT_BLOCKS
    while True:
        blocks = Blocks(coordinates, defaults.DENSE_FIT, defaults.NEAR_FIT)
        data, coordinates = data[blocks.order], coordinates[blocks.order]
        chosen = list(blocks.blocks(np.unique(np.linspace(0, len(blocks) - 1, count).round().astype(int))))
        terms += [Term.of(block, data, coordinates) for block in chosen]
        cells = cells or [blocks.cells[block.places] for block in chosen]
        if len(chosen) == len(blocks):
            return terms, np.vstack(cells)
        kept = np.argsort(blocks.ranks)[: len(coordinates) // defaults.THINNING]
        data, coordinates, count = data[kept], coordinates[kept], defaults.THINNED_BLOCKS


def _prior(data: PointData, extent: float, is_global: bool) -> tuple[Prior, Floats, Floats]:
    """With the least and the most of each parameter."""
    priors = *defaults.VARIANCE_PRIORS, *defaults.RANGE_PRIORS, defaults.NOISE_PRIOR, defaults.MICRO_PRIOR
    table = np.array([(centre, *defaults.VARIANCE_LIMITS) for centre, _ in priors]) * data.variance
    table[RANGES] = extent * np.array(
        [(centre, *defaults.RANGE_LIMITS) for centre, _ in defaults.RANGE_PRIORS]
    )
    # Only repeats or known noise tell the micro-scale from the noise.
    is_idle = {NOISE: not data.shares.any(), MICRO: not (data.n_within or data.known.any())}
    for number in filter(is_idle.get, is_idle):
        table[number] = table[number, 1]
    most = defaults.MAX_ANISOTROPY
    table = np.vstack([np.log(table), [0, -most, most], [0, 0, 0] if is_global else [0, -most, most]])
    spreads = np.array([*(spread for _, spread in priors), *[defaults.ANISOTROPY_SPREAD] * 2])
    return Prior(table[:, 0], spreads, data.variance), table[:, 1], table[:, 2]
