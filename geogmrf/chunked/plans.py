"""The ways to split the work on a chunked raster into tasks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import dask.array as da

from geogmrf.chunked.fitting import fitted_models
from geogmrf.chunked.helpers import with_helpers
from geogmrf.chunked.joint_tasks import Together, large_stack_plan
from geogmrf.chunked.source import ChunkedRaster
from geogmrf.chunked.survey import surveyed
from geogmrf.chunked.tasks import Apart
from geogmrf.chunked.tile import Job
from geogmrf.chunked.windows import can_be_tiled
from geogmrf.inference.slice_posterior import slice_seed
from geogmrf.interface.dgmrf import DGMRF
from geogmrf.interface.options import Options


class Plan(Protocol):
    @property
    def models(self) -> Sequence[DGMRF]:
        """For each slice."""

    def layers(self, job: Job) -> dict[str, da.Array]:
        """Those that the job names, of shape (slices, rows, columns)."""


def gaussian_plan(source: ChunkedRaster, options: Options) -> Plan:
    return (Helped if source.helpers else _plain_plan)(source, options)


def _plain_plan(source: ChunkedRaster, options: Options) -> Plan:
    if options.per_slice or source.n_slices == 1:
        return Apart(source, fitted_models(source, options))
    return large_stack_plan(source, options)


@dataclass(frozen=True)
class Helped:
    """A Plan for covariates with gaps. The model is that of the data without them."""

    source: ChunkedRaster
    options: Options

    @cached_property
    def _plain(self) -> Plan:
        return _plain_plan(self.source, self.options)

    @property
    def models(self) -> Sequence[DGMRF]:
        return self.options.given_models(self.source.n_slices) or self._plain.models

    def layers(self, job: Job) -> dict[str, da.Array]:
        source, options = self.source, self.options
        if options.per_slice and source.n_slices > 1:
            each = [
                Helped(source.one_slice(number), options.with_models([model])).layers(
                    replace(job, model=model, seed=slice_seed(job.seed, number))
                )
                for number, model in enumerate(self.models)
            ]
            return {name: da.concatenate([own[name] for own in each]) for name in job.names}
        if not can_be_tiled(job.model, job.grid):
            raise ValueError(
                f"The covariates {list(source.helpers)} have gaps, which in chunks takes a model that can be "
                "solved in tiles. Leave levels= and method= at their defaults, or load the raster."
            )
        extended = with_helpers(source)
        if extended is None or not (survey := surveyed(extended, options.with_models(self.models))).roots:
            return self._plain.layers(job)
        return Together(extended, survey).layers(replace(job, model=survey.model, channels=extended.channels))
