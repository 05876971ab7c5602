"""Fit the covariance of a field that is measured at points."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from geogmrf.fitting.contours import apart_along_contours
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
from geogmrf.model.observations import Measurements, Observations, measurements
from geogmrf.model.parameters import Level, Model
from geogmrf.model.point_data import Frame, PointData
from geogmrf.model.point_roughness import Innovations
from geogmrf.stacks.posterior import concatenated

Floats = NDArray[np.float64]

LEAST_GAIN, MAX_STEPS, MAX_RADIUS = 0.4, 40, 2.0


def fit_points(points: Points, slices: Sequence[Observations]) -> Model:
    """For standardised values. Places without a measurement play no part.

    Each slice has its own level and coefficients.
    """
    observations = concatenated(slices if len(slices) == 1 else [*map(_centred, slices)], points.n_nodes)
    rows = measurements(observations, np.tile(np.arange(points.n_nodes), len(slices)))
    frame = Frame.of(points.places[nodes := np.unique(rows.nodes)])
    coordinates = frame.coordinates(points.places)
    extent = float(np.sqrt(12 * coordinates[nodes].var(axis=0).sum())) or 1.0
    least, most = sorted(
        _unexplained_variance(rows, own) for own in (1, _declustering(coordinates[rows.nodes]))
    )
    data = PointData.of(observations, 1.0, (least * most) ** 0.5)
    numbers, places = np.divmod(data.nodes, points.n_nodes)
    if len(slices) == 1:
        kept = apart_along_contours(coordinates[places], data.columns[:, 0])
        terms, cells = _sample(data[kept], coordinates[places[kept]], 1)
    else:
        each = [np.flatnonzero(numbers == number) for number in range(len(slices))]
        terms = [term for own in each for term in _sample(data[own], coordinates[places[own]], len(each))[0]]
        terms, cells = [term._replace(level=defaults.DATE_LEVEL * most) for term in terms], np.zeros((0, 2))
    prior, low, high = _prior(data, nodes.size, (least, most), extent, frame.is_global)

    def step_bounds(here: Evaluation, radius: float) -> tuple[Floats, Floats]:
        reach = np.full(low.size, 1.5 * radius)
        reach[RANGES], reach[STRETCH:] = radius / 2, radius / 4 * (1 + np.hypot(*here.vector[STRETCH:]))
        return np.maximum(low - here.vector, -reach), np.minimum(high - here.vector, reach)

    evaluate = partial(Evaluation, terms, prior)
    best, gains = climb(evaluate, evaluate(prior.centres), step_bounds, LEAST_GAIN, MAX_STEPS, MAX_RADIUS)
    shares = [1 - each.whitening[each.term.n_earlier :] ** 2 @ each.term.data.known for each in best.terms]
    innovations = Innovations(cells, best.innovations[: len(cells)], np.concatenate(shares)[: len(cells)])
    weight = innovations.fitted_weight() if len(slices) == 1 and kept.size == data.nodes.size else 0.0
    layer = replace(layer_of(best.vector), roughness_weight=weight)
    if low[MICRO] == high[MICRO]:
        layer = replace(layer, micro_std=0.0)
    noise = np.exp(best.vector[NOISE] / 2) if data.shares.any() else np.median(rows.noise_std)
    history = (best.value - sum(gains) + np.cumsum([0, *gains])) / best.innovations.size
    return Model((Level((layer,)),), float(noise), units=points.units, history=tuple(history.tolist()))


def _centred(one: Observations) -> Observations:
    is_seen, columns = ~np.isnan(one.values), np.column_stack([one.values, one.row_covariates])
    columns -= columns[is_seen][0]
    columns -= np.average(columns[is_seen], 0, 1 / (1 + np.nan_to_num(one.row_noise[is_seen]) ** 2))
    return replace(one, values=columns[:, 0], covariates=columns[:, 1:])


def _declustering(coordinates: Floats) -> Floats:
    """Weights that add up to 1 in each square."""
    coordinates = (coordinates - coordinates.min(axis=0)) / (np.ptp(coordinates, axis=0).max() or 1)
    # The irrational number keeps the lines of a lattice off the squares' sides.
    squares = (coordinates * defaults.DECLUSTERING_SQUARES + 2**-0.5).astype(np.int64)
    keys = np.ravel_multi_index(tuple(squares.T), squares.max(axis=0) + 1)
    return 1 / np.bincount(keys)[keys]


def _unexplained_variance(rows: Measurements, shares: Floats | float) -> float:
    """By the covariates and the known noise, but no less than its own standard error."""
    _, values, design, noise_std = rows
    known, variance = np.nan_to_num(noise_std) ** 2, 1.0
    if not values.any() or values.size <= design.shape[1]:
        return variance
    for _ in range(12 if known.any() else 1):
        trust = 1 / (variance + known)
        weighted, weights = design.T * (shares * trust), shares * trust**2
        residuals = values - design @ np.linalg.lstsq(weighted @ design, weighted @ values)[0]
        excess = residuals**2 * values.size / (values.size - design.shape[1]) - known
        error = np.sqrt(2 / (trust @ trust)) * known.any()
        variance = float(np.max([weights @ excess / weights.sum(), error, 1e-12]))
    return variance


def _sample(data: PointData, coordinates: Floats, n_slices: int) -> tuple[list[Term], Floats]:
    """Blocks of all the places, whose own cells are returned too, and then of ever fewer, further apart."""
    terms, cells, count = list[Term](), list[Floats](), defaults.FIT_BLOCKS
    while True:
        blocks = Blocks(coordinates, defaults.DENSE_FIT, defaults.NEAR_FIT)
        data, coordinates = data[blocks.order], coordinates[blocks.order]
        spread = np.linspace(0, len(blocks) - 1, -(-count // n_slices))
        chosen = list(blocks.blocks(np.unique(spread.round().astype(int))))
        terms += [Term.of(block, data, coordinates) for block in chosen]
        cells = cells or [blocks.cells[block.places] for block in chosen]
        if len(chosen) == len(blocks):
            return terms, np.vstack(cells)
        kept = np.argsort(blocks.ranks)[: len(coordinates) // defaults.THINNING]
        data, coordinates, count = data[kept], coordinates[kept], defaults.THINNED_BLOCKS


def _prior(
    data: PointData, n_places: int, totals: tuple[float, float], extent: float, is_global: bool
) -> tuple[Prior, Floats, Floats]:
    """With the least and the most of each parameter."""
    priors = *defaults.VARIANCE_PRIORS, *defaults.RANGE_PRIORS, defaults.NOISE_PRIOR, defaults.MICRO_PRIOR
    table = np.array([(centre, *defaults.VARIANCE_LIMITS) for centre, _ in priors]) * data.variance
    table[RANGES] = extent * np.array(
        [(centre, *defaults.RANGE_LIMITS) for centre, _ in defaults.RANGE_PRIORS]
    )
    table[RANGES, 0] *= max(n_places / defaults.USUAL_COUNT, 1) ** -np.array(defaults.RANGE_POWERS)
    # Only repeats or known noise tell the micro-scale from the noise.
    is_idle = {NOISE: not data.shares.any(), MICRO: not (data.n_within or data.known.any())}
    for number in filter(is_idle.get, is_idle):
        table[number] = table[number, 1]
    most = defaults.MAX_ANISOTROPY
    table = np.vstack([np.log(table), [0, -most, most], [0, 0, 0] if is_global else [0, -most, most]])
    spreads = np.array([*(spread for _, spread in priors), *[defaults.ANISOTROPY_SPREAD] * 2])
    return Prior(table[:, 0], spreads, totals), table[:, 1], table[:, 2]
