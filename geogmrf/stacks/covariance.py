"""The covariance between slices from contrasts with gaps, and a sparse root of its inverse."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh, lapack

from geogmrf.stacks import defaults

Floats = NDArray[np.float64]

EM_ROUNDS = 6
# Places are left out where a round would take more operations than this.
MAX_EM_OPERATIONS = 1e9
# This share of each variance keeps conditional variances above rounding.
JITTER = 1e-14


def pair_statistics(contrasts: Floats) -> tuple[Floats, Floats]:
    """The correlation of each pair of slices where both have data, and how many contrasts that is."""
    seen, values = (~np.isnan(contrasts)).astype(np.float64), np.nan_to_num(contrasts)
    squares = values**2 @ seen.T
    sizes = np.sqrt(squares) * np.sqrt(squares.T)
    return values @ values.T / np.where(sizes > 0, sizes, np.inf), seen @ seen.T * (sizes > 0)


def shrunk_covariance(contrasts: Floats, target: Floats, strength: float) -> Floats:
    """By EM for missing entries (Dempster, Laird & Rubin 1977), as if ``strength`` more showed ``target``.

    ``contrasts`` has shape (slices, places), and a mean of 0.
    """
    n_slices = len(contrasts)
    contrasts = contrasts[:, ~np.isnan(contrasts).all(axis=0)]
    groups = [*_by_pattern(contrasts)]
    costs = [(missing.size + 30) ** 3 for missing, _ in groups]
    groups = groups[: max(1, int(np.searchsorted(np.cumsum(costs), MAX_EM_OPERATIONS)))]
    if not groups:
        return target
    known = np.vstack([rows for _, rows in groups])
    covariance, ends = target, np.cumsum([len(rows) for _, rows in groups])
    for _ in range(EM_ROUNDS):
        precision = np.linalg.inv(covariance)
        pulls, completed, spread = known @ precision, known.copy(), np.zeros(n_slices**2)
        for (missing, rows), end in zip(groups, ends, strict=True):
            if missing.size:
                block, own = (n_slices * missing[:, None] + missing).ravel(), slice(end - len(rows), end)
                factor = lapack.dpotrf(precision.take(block).reshape(missing.size, -1))[0]
                completed[own, missing] = -lapack.dpotrs(factor, pulls[own, missing].T)[0].T
                spread[block] += len(rows) * lapack.dpotri(factor)[0].ravel()
        upper = spread.reshape(n_slices, -1)
        sums = completed.T @ completed + upper + np.triu(upper, 1).T
        covariance = (sums + strength * target) / (len(known) + strength)
    return covariance


def at_least(covariance: Floats, least: Floats) -> Floats:
    """With the variance of every combination raised to what ``least`` gives it."""
    values, vectors = eigh(covariance, least)
    return (least @ vectors * np.maximum(values, 1)) @ (least @ vectors).T


def _by_pattern(contrasts: Floats) -> Iterator[tuple[NDArray[np.integer], Floats]]:
    """Each set of missing slices with its contrasts, 0 where missing, in a random order."""
    is_missing = np.isnan(contrasts).T
    if not is_missing.size:
        return
    _, firsts, numbers = np.unique(np.packbits(is_missing, axis=1), True, True, axis=0)
    order, rows = np.argsort(numbers.ravel(), kind="stable"), np.nan_to_num(contrasts).T
    places = np.split(order, np.bincount(numbers.ravel()).cumsum()[:-1])
    for number in np.random.default_rng(0).permutation(firsts.size):
        yield np.flatnonzero(is_missing[firsts[number]]), rows[places[number]]


def innovation_row(covariance: Floats, own: int, earlier: NDArray[np.integer]) -> tuple[list[int], Floats]:
    """Slices, and weights on them that give white noise: one slice less its regression on a few earlier ones.

    Those are chosen greedily by how much of its variance they remove (Vecchia 1988).
    """
    members = np.append(earlier, own)
    block = covariance[np.ix_(members, members)]
    block[np.diag_indices(members.size)] *= 1 + JITTER
    variances, shared = block.diagonal().copy(), block[-1].copy()
    factors, parents = np.zeros((0, members.size)), list[int]()
    while len(parents) < min(defaults.MAX_PARENTS, earlier.size):
        gains = shared[:-1] ** 2 / np.maximum(variances[:-1], JITTER * block.diagonal()[:-1])
        gains[parents] = 0
        if gains[best := int(gains.argmax())] < defaults.MIN_PARENT_GAIN * variances[-1]:
            break
        factor = (block[best] - factors[:, best] @ factors) / np.sqrt(variances[best])
        factors, variances, shared = (
            np.vstack([factors, factor]),
            variances - factor**2,
            shared - factor[-1] * factor,
        )
        parents.append(best)
    weights = np.linalg.solve(block[np.ix_(parents, parents)], block[parents, -1])
    return members[[*parents, -1]].tolist(), np.append(-weights, 1) / np.sqrt(variances[-1])
