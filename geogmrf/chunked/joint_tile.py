"""Fill one tile in all slices of a window together. This needs no Dask."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geogmrf.chunked.blocks import Cells
from geogmrf.chunked.boxes import HALO, Integers, Period
from geogmrf.chunked.lattices import Patch
from geogmrf.chunked.period import LevelCoupling, in_slice, mixed_noise
from geogmrf.chunked.rings import Ring, whitening
from geogmrf.chunked.surroundings import Surroundings
from geogmrf.chunked.tile import Job, as_task
from geogmrf.chunked.tile_prior import far_data, placed_prior, rings_of
from geogmrf.chunked.windows import Window, Windows, part_of, within
from geogmrf.geometry.grid import Grid
from geogmrf.inference.field_posterior import Coefficients, LinearObservations, field_posterior
from geogmrf.inference.slice_posterior import slice_seed
from geogmrf.interface.gaussian import own_models
from geogmrf.interface.options import is_empty
from geogmrf.kernels.device import device_named
from geogmrf.model.observations import Observations
from geogmrf.model.parameters import Model
from geogmrf.model.raster_roughness import Differences, LocalStd
from geogmrf.stacks.coefficients import Deviations, WithDeviations, deviations
from geogmrf.stacks.defaults import MARGIN
from geogmrf.stacks.posterior import concatenated, coupled_posterior
from geogmrf.stacks.prior import with_free_trend

Floats = NDArray[np.float64]
Reader = Callable[[], tuple[NDArray[Any], list[Floats]]]
"""Gives a slice's cells and blocks around a tile. Those of all slices would take too much memory at once."""


@dataclass(frozen=True, eq=False)
class JointJob:
    """What all boxes of a stack share."""

    job: Job
    means: Floats
    scales: Floats
    is_empty: NDArray[np.bool_]
    n_own: int
    """Further slices are helpers, whose answers nobody wants."""

    @cached_property
    def own_models(self) -> list[Model]:
        return own_models(self.job.model, self.means, self.scales)

    @cached_property
    def windows(self) -> Windows:
        return Windows(self.job.model, self.job.grid, looks_far=False, halo=HALO, margin=MARGIN)

    @as_task()
    def box(
        self, core: Window, period: Period, couplings: Sequence[LevelCoupling], readers: Sequence[Reader]
    ) -> NDArray[Any]:
        """Of shape (kept slices, layers, rows, columns)."""
        job, read, window = self.job, self.windows.read_cells(core), self.windows.solved(core)[0]
        slices = [
            job.channels.cells(job.channels.screened(reader()[0])[:, *within(window, read)])
            for reader in readers
        ]
        # A window that goes all the way round starts at the seam, which a core may cross.
        columns = (np.array(core[1]) - window[1].start) % job.grid.shape[1]
        inner: Any = np.ix_(np.array(core[0]) - window[0].start, columns)
        kept = slices[: period.kept.numbers.size]
        layers = np.stack([job.unsolved(cells) for cells in kept])
        if any(job.unknown(cells)[inner].any() for cells in compress(kept, period.slices < self.n_own)):
            basins = np.setdiff1d(slices[0].basins[inner], 0)
            is_solved = np.isin(slices[0].basins, basins)
            answers = self._answers(core, basins, period, couplings, readers, slices)
            for own, cells, answer in zip(layers, kept, answers, strict=False):
                unknown = job.unknown(cells) & is_solved
                own[:, unknown] = answer[:, unknown[is_solved]]
            for own, reader in zip(layers, readers, strict=False):
                job.with_measured(own, reader()[0][:, *within(window, read)])
        return layers[:, :, *inner]

    def _answers(
        self,
        core: Window,
        basins: Floats,
        period: Period,
        couplings: Sequence[LevelCoupling],
        readers: Sequence[Reader],
        slices: Sequence[Cells],
    ) -> Floats:
        """Of shape (slices, layers, cells of the basins in the finest window)."""
        job, numbers = self.job, period.slices
        differences, rings = [], []
        for number, reader in zip(numbers, readers, strict=True):
            around = self._around(core, basins, number, reader)
            differences.append(around.differences)
            rings.append(rings_of(around))
        local_std = LocalStd(self._shared(differences), job.model.levels)
        placed, fields, sites = placed_prior(
            replace(around, windows=self.windows),
            lambda level, rows, columns: local_std(level, rows, around.unrolled(columns)),
            device_named(job.device),
        )
        one = with_free_trend(placed)
        levels = [
            replace(level, sites=partial(mixed_noise, own.sites, coupling))
            for level, own, coupling in zip(one.levels, placed.levels, couplings, strict=True)
        ]
        nodes = np.flatnonzero(np.isin(slices[0].basins, basins))
        observations = [cells.observations(nodes) for cells in slices]
        scaled = [job.channels.scaled(own) for own in observations]
        if (found := self._deviations(core, basins, numbers, slices[0], scaled)) is not None:
            centre = np.mean(
                [own.row_covariates for own in compress(scaled, numbers < self.n_own)], axis=(0, 1)
            )
            scaled = found.removed_from(scaled)
            rings = [
                [_less_effects(ring, centre, slopes) for ring in own]
                for own, slopes in zip(rings, found.coefficients.mean, strict=True)
            ]
        linear = [
            self._far_data(scale, numbers, couplings, partial(far_data, around, one, fields))
            for scale in zip(*rings, strict=True)
            if any(ring.means.size for ring in scale)
        ]
        field: Any = coupled_posterior(
            job.model,
            replace(one, levels=levels),
            [coupling.root for coupling in couplings],
            self.scales[numbers],
            scaled,
            np.argsort(period.places),
            self.is_empty[numbers],
            _areas(fields[-1], job.grid) if len(fields) > 1 else None,
            linear=linear,
            sites=np.vstack([in_slice(sites, number) for number in numbers]),
            seed=job.seed,
            is_even=True,
        )
        field = field if found is None else WithDeviations(field, found)
        answers = job.answers(field, concatenated(observations, one.cells.size), slice_seed(job.seed, 0))
        return answers.reshape(len(answers), numbers.size, -1).swapaxes(0, 1)

    def _deviations(
        self, core: Window, basins: Floats, numbers: Integers, cells: Cells, slices: Sequence[Observations]
    ) -> Deviations | None:
        """Of each slice's coefficients from those of the box."""
        job, inside = self.job, np.isin(cells.basins, basins)
        order, n_own = np.argsort(numbers >= self.n_own, kind="stable"), int(np.sum(numbers < self.n_own))
        numbers, slices = numbers[order], [slices[i] for i in order]
        if not job.channels.covariate_names or all(map(is_empty, slices[:n_own])):
            return None
        grid = replace(part_of(job.grid, self.windows.solved(core)[0][0], inside.shape), domain=inside)
        (means, roots), offsets, effects = deviations(
            slices,
            n_own,
            lambda i: field_posterior(self.own_models[numbers[i]], grid, slices[i], device=job.device),
        )
        back = order.argsort()
        return Deviations(Coefficients(means[back], roots[back]), offsets[back], effects[back])

    def _around(self, core: Window, basins: Floats, number: int, reader: Reader) -> Surroundings:
        (chunk, far), model, read = reader(), self.own_models[number], self.windows.read_cells(core)
        near = self.job.channels.blocks(
            self.job.channels.screened(chunk), (read[0].start, read[1].start), model.noise_std
        )
        return Surroundings.of(replace(self.windows, model=model), core, core, basins, near, far)

    def _shared(self, slices: Sequence[Differences]) -> Differences:
        """A window's slices stand for the whole stack's, which repeat much of each other's evidence."""
        weight = len(self.own_models) ** 0.5 / len(slices)
        levels = zip(*(own.sums for own in slices), strict=True)
        return slices[0]._replace(sums=[weight * np.sum(level, axis=0) for level in levels])

    def _far_data(
        self,
        rings: Sequence[Ring],
        numbers: Integers,
        couplings: Sequence[LevelCoupling],
        lay_out: Callable[..., LinearObservations],
    ) -> LinearObservations:
        """Of one scale, in units of the stack's scale."""
        finer, sizes = couplings[min(rings[0].scale, len(couplings)) - 1], [len(ring.means) for ring in rings]
        white = whitening(self.job.model, rings, finer.correlations, finer.ranks)
        far = lay_out(rings, white @ sparse.diags_array(1 / self.scales[numbers].repeat(sizes)))
        return far._replace(sites=in_slice(far.sites, numbers.repeat(sizes)[:, None]))


def _areas(coarsest: Patch, grid: Grid) -> Floats:
    """The share of each node's cell that lies on the raster. It is never quite 0, for a basin at the rim."""
    spacing, shares = coarsest.lattice.spacing, []
    for centres, size in zip(coarsest.places(), grid.shape, strict=True):
        shares.append(np.clip(0.5 + np.minimum(centres + 0.5, size - 0.5 - centres) / spacing, 1e-3, 1))
    return shares[0] if grid.wraps else shares[0] * shares[1]


def _less_effects(ring: Ring, centre: Floats, slopes: Floats) -> Ring:
    values, covariates = ring.means[:, 0], ring.means[:, 1:]
    return ring._replace(means=np.column_stack([values - (covariates - centre) @ slopes, covariates]))
