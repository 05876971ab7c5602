"""The lazy answers for a chunked raster."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from geogmrf.chunked import boxes
from geogmrf.chunked.fitting import sampled_chunks
from geogmrf.chunked.one_task import OneTask
from geogmrf.chunked.plans import Plan, gaussian_plan
from geogmrf.chunked.reweighting import Reweighted
from geogmrf.chunked.source import ChunkedRaster
from geogmrf.chunked.tile import Job
from geogmrf.interface.dgmrf import DGMRF
from geogmrf.interface.notes import UNCOUNTED, request_notes
from geogmrf.interface.options import Options
from geogmrf.interface.posterior import STD_ERROR, only_model
from geogmrf.io.counts import naming_exposure, raster_of_rates
from geogmrf.io.devices import on_gpu
from geogmrf.io.provenance import provenance
from geogmrf.io.rasters.result import stacked_layers
from geogmrf.io.units import value_units


class ChunkedPosterior:
    """It reads data only to fit a model. Its methods mean what those of Posterior do."""

    def __init__(
        self,
        raster: xr.DataArray,
        companions: dict[str, Any],
        options: Options,
        column: Hashable | None,
        gives_cupy: bool,
    ) -> None:
        with naming_exposure(are_counts := options.exposure is not None):
            self._source = source = ChunkedRaster(
                raster, None, graph=options.graph, screen=options.screen, **companions
            )
        options = options.applied_to(source.grid, value_units(raster, None))
        self._options, self._column, self._gives_cupy = options, column, gives_cupy
        self._plan: Plan
        is_joint = not options.per_slice and source.n_slices > 1
        if not is_joint or raster.size > boxes.MAX_CELLS:
            source.find_gaps()
        is_joint |= bool(source.helpers) and source.n_slices == 1
        if is_joint and raster.size * (1 + len(source.helpers)) <= boxes.MAX_CELLS:
            self._plan = OneTask(source, raster, options.with_companions(companions))
        else:
            if options.transform and not are_counts and not options.model:
                options = options.suited_to(
                    [source.channels.cells(one).values for one in sampled_chunks(source)]
                )
            source.channels = replace(source.channels, transform=options.scale.name)
            is_gaussian = not are_counts and np.isinf(options.scale.bounds).all()
            self._plan = (gaussian_plan if is_gaussian else Reweighted)(source, options)
        self.models = self._plan.models

    @property
    def model(self) -> DGMRF:
        return only_model(self.models)

    def result(self, std: bool, std_error: float) -> xr.Dataset:
        source, channels = self._source, self._source.channels
        is_observed = ~da.isnan(source.values) & (True if source.domain is None else source.domain)
        if are_counts := self._options.exposure is not None:
            is_observed &= source.noise > 0
        result = self._wrap(self._layers(std, std_error, 0) | {"is_observed": is_observed})
        needs = {
            "covariates": channels.covariate_names or source.helpers,
            "exposure" if are_counts else "noise_std": are_counts or channels.has_noise_raster,
        }
        result.attrs = provenance(
            self.models,
            seed=int(self._options.seed),
            std_error=std_error if std else None,
            noise_std=None if are_counts else channels.noise_std,
            needs=[name for name, needed in needs.items() if needed],
            column=self._column,
            grid_shape=source.grid.shape,
        )
        result.attrs |= request_notes(self._options) | {"geogmrf_chunked": 1}
        if self._options.screen and not are_counts:
            result.attrs["geogmrf_screened"] = UNCOUNTED
        if source.n_slices > 1 and not self._options.per_slice:
            result.attrs["geogmrf_slices_together"] = source.n_slices
        if channels.covariate_names:
            result.attrs["covariates"] = ", ".join(channels.covariate_names)
        if source.helpers:
            result.attrs["geogmrf_covariates_with_gaps"] = ", ".join(source.helpers)
        return result

    def sample(self, n: int) -> xr.DataArray:
        return stacked_layers(self._wrap(self._layers(False, STD_ERROR, n)), "draw", range(n))

    def _layers(self, std: bool, std_error: float, n_draws: int) -> dict[str, da.Array]:
        source, options = self._source, self._options
        settings = source.grid, source.channels, source.raster.dtype, std, std_error, n_draws
        return self._plan.layers(Job(self.models[0], *settings, options.seed, options.device))

    def _wrap(self, layers: dict[str, da.Array]) -> xr.Dataset:
        wrap = self._source.wrap
        result = wrap(layers) if self._options.exposure is None else raster_of_rates(wrap, layers)
        return on_gpu(result) if self._gives_cupy else result
