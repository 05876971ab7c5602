"""The observations that a raster model is fitted on, gathered into small sets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geogmrf.fitting.neighbourhoods import N_GIVEN, neighbourhoods
from geogmrf.geometry.grid import Grid
from geogmrf.geometry.lattice import Lattice
from geogmrf.model.observations import Observations, Standardisation
from geogmrf.model.raster_roughness import LocalStd

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


# Stations and areas share few lags, so each of their sets costs more, and an octave has at most so many.
FOOTPRINT_SETS = 32
# What is left of a footprint's shape is too little for areas that overlap. Their values get this share of
# the variance within their set as noise.
OVERLAP_NOISE = 0.02


class Windows(NamedTuple):
    """A footprint as a Gaussian window about a place. The last axis of the first two is (row, column)."""

    offsets: Floats
    """From the centre of its node."""
    spreads: Floats
    """Variances, in cells."""
    subcell: Floats
    overlap: Floats
    contradictions: Floats

    @classmethod
    def of(cls, observations: Observations, rows: Integers) -> "Windows":
        table = np.zeros((observations.values.size, 7))
        if (own := observations.footprints) is not None:
            moments = own.moments(observations.row_nodes[own.rows])
            table[own.rows] = np.column_stack(
                [*moments, own.subcell, own.overlap, own.contradictions(observations.values)]
            )
        return cls(table[rows, :2], table[rows, 2:4], *table[rows, 4:].T)


class Sets(NamedTuple):
    """Arrays have shape (sets, members), with the given members first, or one entry a set."""

    is_present: NDArray[np.bool_]
    rows: Integers
    columns: Integers
    values: Floats
    """With a last axis: the value, then the covariates, all standardised."""
    noise_variance: Floats
    """0 where it is to be fitted."""
    octaves: Integers
    slices: Integers
    free_noise: Floats
    """Each member's share of the noise variance that is fitted."""
    windows: Windows | None = None
    """None if all members are single cells."""

    def some(self, chosen: NDArray) -> "Sets":
        windows = self.windows and Windows._make(each[chosen] for each in self.windows)
        return Sets._make([*(each[chosen] for each in self[:-1]), windows])  # type: ignore[index]

    @property
    def places(self) -> NDArray:
        """Each member's (row, column), on a last axis."""
        cells = np.stack([self.rows, self.columns], axis=2)
        return cells if self.windows is None else cells + self.windows.offsets

    def local_stds(self, maps: Sequence[LocalStd], spacings: Sequence[int]) -> Floats:
        """Each set's roughness, from the levels whose cells are nearest to its points' spacing."""
        position = np.interp(self.octaves, np.log2(spacings), np.arange(len(spacings)))
        stds = np.ones(self.rows[:, N_GIVEN:].shape)
        for number, local_std in enumerate(maps):
            own = self.slices == number
            for level in range(len(spacings)):
                share = np.maximum(1 - np.abs(position[own, None] - level), 0)
                stds[own] *= local_std(level, self.rows[own, N_GIVEN:], self.columns[own, N_GIVEN:]) ** share
        return np.sqrt((stds**2).mean(axis=1))


def observation_sets(grid: Grid, slices: Sequence[Observations]) -> Sets:
    basins = None
    if grid.domain is not None:
        basins = np.full(grid.n_cells, -1)
        basins[grid.domain.ravel()] = Lattice.of_mask(grid.domain, grid.wraps).basins
    gathered, windows, shares = [], [], []
    has_windows = any(each.footprints is not None for each in slices)
    for number, each in enumerate(slices):
        seen = np.flatnonzero(~np.isnan(each.values))
        nodes = seen if each.nodes is None else each.nodes[seen]
        if basins is not None:
            seen, nodes = seen[basins[nodes] >= 0], nodes[basins[nodes] >= 0]
        group = number + len(slices) * (np.zeros_like(nodes) if basins is None else basins[nodes])
        gathered.append((nodes, group, each.values[seen], each.row_covariates[seen], each.row_noise[seen]))
        if has_windows:
            windows.append(Windows.of(each, seen))
            shares.append(each.noise_shares[seen])
    nodes, groups, values, covariates, noise = (np.concatenate(each) for each in zip(*gathered, strict=True))
    rows, columns = np.divmod(nodes, grid.shape[1])
    members, octaves = neighbourhoods(rows, columns, groups)
    if not octaves.size:
        raise ValueError(
            "A model cannot be fitted, because no two observations share a slice and a basin. "
            "Pass model= from similar data."
        )
    is_present = members >= 0
    members = np.where(is_present, members, members[:, N_GIVEN, None])
    table = np.concatenate(
        [values[members, None], Standardisation.of(covariates).apply(covariates[members])], axis=2
    )
    table -= table.mean(axis=1, keepdims=True)
    own_slices = groups[members[:, N_GIVEN]] % len(slices)
    noise = noise[members] ** 2
    is_free, noise = np.isnan(noise), np.nan_to_num(noise)
    sets = Sets(is_present, rows[members], columns[members], table, noise, octaves, own_slices, 1.0 * is_free)
    if not has_windows:
        return sets
    own = Windows._make(np.concatenate(each)[members] for each in zip(*windows, strict=True))
    sets = sets._replace(
        noise_variance=noise
        + own.contradictions**2
        + OVERLAP_NOISE * own.overlap * table[..., 0].var(axis=1, keepdims=True),
        free_noise=is_free * np.concatenate(shares)[members],
        windows=own,
    )
    by_octave = (np.flatnonzero(octaves == octave) for octave in np.unique(octaves))
    return sets.some(
        np.concatenate(
            [
                own[np.linspace(0, own.size - 1, min(own.size, FOOTPRINT_SETS)).astype(int)]
                for own in by_octave
            ]
        )
    )
