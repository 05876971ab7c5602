"""A stack that is small enough is filled by one task, exactly as in memory."""

from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from geogmrf.chunked.source import ChunkedRaster
from geogmrf.chunked.tile import Job, as_task
from geogmrf.interface.conditioning import conditioned, models_for
from geogmrf.interface.options import Options
from geogmrf.io.rasters.source import RasterSource


class OneTask:
    """A Plan. The companions in ``options`` are arrays, not names."""

    def __init__(self, source: ChunkedRaster, raster: xr.DataArray, options: Options) -> None:
        self._source, self._raster, self._companions = source, raster, options.companions
        model = options.model or models_for(*options.opened(raster, None))[0]
        self.models = [model] * source.n_slices
        self._options = Options(
            graph=options.graph,
            model=model,
            exposure=None if options.exposure is None else 1,
            screen=options.screen,
            seed=options.seed,
            device=options.device,
        )

    def layers(self, job: Job) -> dict[str, da.Array]:
        task = dask.delayed(partial(_fill, job, self._options), name="geogmrf-fill")
        shape = len(job.names), *self._source.values.shape
        layers = da.from_delayed(task(self._raster, self._companions), shape, job.dtype)
        return dict(zip(job.names, layers, strict=True))


@as_task()
def _fill(job: Job, options: Options, raster: xr.DataArray, companions: dict[str, Any]) -> NDArray[Any]:
    posterior = conditioned(raster, None, options.with_companions(companions), job.std_error)
    if job.n_draws:
        layers = [draw.drop_vars("draw") for draw in posterior.sample(job.n_draws)]
    else:
        result = posterior.result(job.std)
        layers = [result[name] for name in job.names]
    assert isinstance(source := posterior.source, RasterSource)
    return np.stack([source.rows(layer).reshape(-1, *job.grid.shape) for layer in layers], dtype=job.dtype)
