"""The ways to split the work on a chunked raster into tasks."""

from collections.abc import Sequence
from typing import Protocol

import dask.array as da

from geogmrf.chunked.fitting import fitted_models
from geogmrf.chunked.joint_tasks import large_stack_plan
from geogmrf.chunked.source import ChunkedRaster
from geogmrf.chunked.tasks import Apart
from geogmrf.chunked.tile import Job
from geogmrf.interface.dgmrf import DGMRF
from geogmrf.interface.options import Options


class Plan(Protocol):
    @property
    def models(self) -> Sequence[DGMRF]:
        """For each slice."""

    def layers(self, job: Job) -> dict[str, da.Array]:
        """Those that the job names, of shape (slices, rows, columns)."""


def gaussian_plan(source: ChunkedRaster, options: Options) -> Plan:
    if options.per_slice or source.n_slices == 1:
        return Apart(source, fitted_models(source, options))
    return large_stack_plan(source, options)
