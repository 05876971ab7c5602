"""How strongly each process of a series at points acts on each date."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geogmrf.geometry.network import Network, Points
from geogmrf.model import point_defaults as defaults
from geogmrf.model.observations import Observations
from geogmrf.model.series import Series
from geogmrf.stacks.coupling import Stack
from geogmrf.stacks.lags import Axis

Floats = NDArray[np.float64]

# Of the alternating fits of a term for each date and one for each row.
ROUNDS = 20
# A change below this share of the std is none.
ROUNDING = 1e-9


def changes(table: Floats, trust: Floats) -> Floats:
    """What a level for each date and an offset for each row leave of a table of shape (dates, rows)."""
    by_date, by_row = (trust / np.maximum(trust.sum(axis, keepdims=True), 1e-300) for axis in (1, 0))
    rest = np.nan_to_num(table)
    for _ in range(ROUNDS):
        rest -= np.einsum("tr,tr->t", by_date, rest)[:, None]
        rest -= np.einsum("tr,tr->r", by_row, rest)
    return rest * (abs(rest) > ROUNDING)


def process_loads(points: Points, series: Series) -> Floats:
    """Each date's std for the changing processes, 1 for the lasting one, and then any patterns' courses."""
    rows = np.flatnonzero(series.is_seen.any(axis=0))
    trust, known, covariates = series.trust[:, rows], series.known[:, rows], series.design[:, rows, 1:]
    trust = trust * (np.count_nonzero(trust, axis=0) > 1)
    rest = np.where(trust > 0, changes(series.values[:, rows], trust), np.nan)
    stations, nodes = np.unique(series.nodes[rows], return_inverse=True)
    network, has_known = Network(Points(points.places[stations]).adjacency), not np.isnan(known).all()
    if covariates.size and trust.any():
        # What covariates explain is no variance of the field.
        own = np.stack([changes(column, trust) for column in np.moveaxis(covariates, 2, 0)], axis=2)
        weights = np.sqrt(trust[trust > 0])
        rest -= own @ np.linalg.lstsq(own[trust > 0] * weights[:, None], rest[trust > 0] * weights, 1e-6)[0]
    slices = [
        Observations(values, nodes, own if own.size else None, np.sqrt(noise) if has_known else None)
        for values, own, noise in zip(rest, covariates, known, strict=True)
    ]
    scales = Stack(network, slices, [Axis(series.times, True)], [1]).scales
    dates, firsts = trust.any(axis=1), np.unique(nodes, return_index=True)[1]
    table, trust = np.nan_to_num(rest[dates]), trust[dates]
    count = _n_patterns(table[:, firsts], trust[:, firsts], network, series.coordinates[stations])
    courses = _courses(table, trust, count).T * np.sqrt(len(table)) if count else ()
    patterns = [np.interp(series.times, series.times[dates], course) for course in courses]
    return np.array([*[scales] * len(defaults.MEMORY_PRIORS), np.ones(scales.size), *patterns])


def _courses(table: Floats, trust: Floats, count: int) -> Floats:
    """The leading left singular vectors. What is not trusted is filled from them."""
    vectors, filled = np.random.default_rng(0).standard_normal((len(table), count)), trust * table
    for _ in range(ROUNDS):
        vectors = np.linalg.qr(filled @ (filled.T @ vectors))[0]
        filled = trust * table + (1 - trust) * (vectors @ (vectors.T @ filled))
    return vectors


def _n_patterns(table: Floats, trust: Floats, network: Network, coordinates: Floats) -> int:
    """How many courses from one half of the map explain the other half better than slow waves do.

    Those waves are the best courses for a process that only forgets. Both are judged on steps between
    neighbours, which the two halves do not share.
    """
    one, other = sparse.triu(network.adjacency).nonzero()
    weights = np.minimum(trust[:, one], trust[:, other])
    steps = table[:, one] - table[:, other]
    if min(len(steps), len(coordinates) // 2) <= defaults.MAX_PATTERNS:
        return 0
    # No wild station or date may pass for a pattern.
    for axis in (0, 1):
        squares = (weights * steps**2).sum(axis, keepdims=True)
        steps *= np.sqrt(weights.sum(axis, keepdims=True) / np.where(squares > 0, squares, np.inf))
    along = coordinates[:, np.ptp(coordinates, axis=0).argmax()]
    is_first = along < np.median(along)
    halves, shares = [own[one] & own[other] for own in (is_first, ~is_first)], np.zeros(defaults.MAX_PATTERNS)
    waves = np.cos(np.outer(np.arange(len(steps)) + 0.5, np.arange(1, shares.size + 1)) * np.pi / len(steps))
    for first, second in halves, halves[::-1]:
        held = (weights * steps)[:, second]
        found = _courses(steps[:, first], weights[:, first], shares.size)
        gains = (found.T @ held) ** 2 - (waves.T @ held) ** 2 * 2 / len(steps)
        shares += gains.sum(axis=1) / max((held**2).sum(), 1e-300) / 2
    # A pattern costs a value for each date and for each station.
    price = 1 / len(steps) + 1 / len(coordinates)
    return int(np.argmax(np.cumsum([0, *(shares - price)])))
