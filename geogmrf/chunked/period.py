"""The coupling among the slices of one window, and random numbers that all windows agree on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geogmrf.chunked.context import SliceCovariance
from geogmrf.chunked.tile import as_task
from geogmrf.kernels.device import device_of, empty_rows
from geogmrf.stacks.covariance import innovation_row

Floats = NDArray[np.float64]
Integers = NDArray[np.integer]

# A slice's noise is left out of a window where its weights are all below this.
LEAST_WEIGHT = 1e-3
# An odd number that sets the sites of one slice far from those of the next.
SLICE_STEP = 0x1E3779B97F4A7C15


class LevelCoupling(NamedTuple):
    """Of one level in a window."""

    root: sparse.csr_array
    correlations: Floats
    ranks: Integers
    """Each slice's is above those of the slices that it is regressed on."""
    sources: Integers
    mixing: Floats
    """Of shape (slices, sources), with orthonormal rows. It turns the white noise of the whole stack into
    the window's, so that a slice has the same draw from the prior in every window."""


@as_task()
def window_coupling(
    slices: Integers, is_empty: NDArray[np.bool_], roots: Sequence[sparse.csr_array]
) -> list[LevelCoupling]:
    """The marginal of each of the whole stack's ``roots``. Its empty slices come last."""
    return [_marginal(root, slices, is_empty) for root in roots]


def _marginal(root: sparse.csr_array, slices: Integers, is_empty: NDArray[np.bool_]) -> LevelCoupling:
    n_slices, size = root.shape[0], slices.size
    factor = SliceCovariance(root).factor(slices)
    covariance, own = factor @ factor.T, np.zeros((size, size))
    correlations = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    ranks = np.lexsort([_depths(root)[slices], is_empty[slices]]).argsort()
    if size == n_slices and not root[~is_empty][:, is_empty].nnz:
        return LevelCoupling(root[slices][:, slices], correlations, ranks, slices, np.eye(size))
    order = ranks.argsort()
    for position, number in enumerate(order):
        members, row = innovation_row(covariance, number, order[:position])
        own[number, members] = row
    mixing = own @ factor
    sources = np.flatnonzero(np.abs(mixing).max(axis=0) > LEAST_WEIGHT)
    left, _, right = np.linalg.svd(mixing[:, sources], full_matrices=False)
    return LevelCoupling(sparse.csr_array(own), correlations, ranks, sources, left @ right)


def _depths(root: sparse.csr_array) -> Integers:
    """The longest chain of regressions behind each slice."""
    rows, columns = root.nonzero()
    rows, columns, depths = rows[rows != columns], columns[rows != columns], np.zeros(root.shape[0], int)
    while (is_short := depths[rows] <= depths[columns]).any():
        np.maximum.at(depths, rows[is_short], depths[columns[is_short]] + 1)
    return depths


def in_slice(sites: Integers, number: int | Integers) -> Integers:
    """The same places in another slice. The numbers wrap round."""
    return sites + np.array(number, np.int64, ndmin=1) * SLICE_STEP


def mixed_noise(sites: Integers, coupling: LevelCoupling, seed: int, first_draw: int, out: Any) -> None:
    """As ``Device.noise``, for a level's nodes in all slices of a window."""
    device, size = device_of(out), len(coupling.mixing)
    mixing, white = device.put(coupling.mixing.astype(out.dtype)), empty_rows(out)
    out.fill(0)
    for start in range(0, coupling.sources.size, size):
        sources = coupling.sources[start : start + size]
        own = white[: sources.size * len(sites)]
        device.noise(device.put(np.vstack([in_slice(sites, one) for one in sources])), seed, first_draw, own)
        out += (mixing[:, start : start + size] @ own.reshape(sources.size, -1)).reshape(out.shape)
