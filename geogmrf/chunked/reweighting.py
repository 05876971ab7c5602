"""Counts and values at a bound, in chunks.

Each tile and its halo give that tile's pseudo-observations. These form a Gaussian raster with known noise,
which is fitted and filled as any other, and so without seams.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from numpy.typing import NDArray

from geogmrf.chunked.checks import check_samples, sample_of
from geogmrf.chunked.fitting import sampled_chunks
from geogmrf.chunked.plans import gaussian_plan
from geogmrf.chunked.pseudo import Pseudo, Purpose
from geogmrf.chunked.rereading import reread
from geogmrf.chunked.source import ChunkedRaster, retiled
from geogmrf.chunked.tile import Job
from geogmrf.interface.dgmrf import DGMRF
from geogmrf.interface.options import Options
from geogmrf.interface.readings import readings_of
from geogmrf.io.counts import Rates, naming_exposure
from geogmrf.likelihoods.poisson import FEW_EVENTS
from geogmrf.transforms import get_transform, result_moments

HALO = 32


class Reweighted:
    """A Plan."""

    def __init__(self, source: ChunkedRaster, options: Options) -> None:
        self._source, self._options = source, options
        self._pseudo = Pseudo(
            source.grid, source.channels, options.exposure is not None, options.seed, options.device
        )
        self.models = [options.model] * source.n_slices if options.model else self._fitted()

    def _fitted(self) -> Sequence[DGMRF]:
        source, options, pseudo = self._source, self._options, self._pseudo
        if pseudo.are_counts:
            n_events = sum(np.nansum(source.channels.cells(one).values) for one in sampled_chunks(source))
            self._pseudo = replace(pseudo, has_many_events=bool(n_events >= FEW_EVENTS))
            models = gaussian_plan(self._gaussian("first fit", [None] * source.n_slices), options).models
        else:
            # Bounded values are first fitted as they are, which also reports those that look wrong.
            models = gaussian_plan(source, options).models
            sample = [pseudo.observations(chunk) for chunk in sampled_chunks(source)]
            if (readings := readings_of(source.grid, sample, options.scale)) is None:
                return models
            models = [readings.first_model(model) for model in models]
        return gaussian_plan(self._gaussian("fit", models), options).models

    def _gaussian(self, purpose: Purpose, models: Sequence[DGMRF | None]) -> ChunkedRaster:
        source, height = self._source, self._source.grid.shape[0]
        chunks, whole = source.chunks(), source.grid.shape
        rows = da.broadcast_to(
            da.arange(height, chunks=source.side)[:, None],
            (source.n_slices, 1, *whole),
            (1, 1, *source.values.chunks[1:]),
        )
        depth = {
            axis: HALO * (size > source.side and purpose != "first fit") for axis, size in enumerate(whole, 2)
        }
        chunks, rows = (da.overlap.overlap(one, depth, "none") for one in (chunks, rows))
        task = partial(_values_and_noise, self._pseudo, purpose, models)
        both = da.map_blocks(
            task, chunks, rows, chunks=(chunks.chunks[0], (2,), *chunks.chunks[2:]), meta=np.empty((0,) * 4)
        )
        both = retiled(da.overlap.trim_overlap(both, depth, "none"), (1, 2, *source.values.chunks[1:]))
        return source.on_model_scale(both[:, 0], both[:, 1])

    def layers(self, job: Job) -> dict[str, da.Array]:
        gaussian = self._gaussian("fill", self.models)
        models = [replace(model, transform=None) for model in self.models]
        inner = replace(
            job, model=models[0], channels=gaussian.channels, std=True, dtype=np.dtype(np.float64)
        )
        layers = list(gaussian_plan(gaussian, self._options.with_models(models)).layers(inner).values())
        slices, rows, columns = layers[0].chunks
        chunks = retiled(
            reread(self._source.chunks(), "answer" + layers[0].name, [], []), (slices, -1, rows, columns)
        )
        answers = da.map_blocks(
            partial(_answers, self._pseudo, job),
            chunks,
            self._checks().rechunk((slices, 1, 1, 1)),
            *(layer[:, None] for layer in layers),
            chunks=(slices, (len(job.names),), rows, columns),
            meta=np.empty((0,) * 4, job.dtype),
        )
        return {name: answers[:, number] for number, name in enumerate(job.names)}

    def _checks(self) -> da.Array:
        """One entry a slice, which raises for undeclared nodata. Pseudo-observations would hide that."""
        source = self._source
        sample: Callable[..., Any] = dask.delayed(partial(_sample_of, self._pseudo), pure=True)
        check = dask.delayed(partial(_checked, source.channels, source.label, source.storage), pure=True)
        tiles = reread(source.chunks(), "check" + source.values.name, [], []).to_delayed(optimize_graph=False)
        each = (check([*map(sample, own.ravel())]) for own in tiles)
        return da.concatenate([da.from_delayed(one, (1,) * 4, bool) for one in each])


def _sample_of(pseudo: Pseudo, chunk: NDArray[Any]) -> Any:
    with naming_exposure(pseudo.are_counts):
        return sample_of(pseudo.channels, chunk)


def _checked(*arguments: Any) -> NDArray[np.bool_]:
    check_samples(*arguments)
    return np.ones((1,) * 4, bool)


def _values_and_noise(
    pseudo: Pseudo,
    purpose: Purpose,
    models: Sequence[Any],
    chunk: NDArray[Any],
    rows: NDArray[Any],
    block_id: Any = None,
) -> NDArray[Any]:
    own = range(rows.flat[0], rows.flat[-1] + 1)
    return pseudo.values_and_noise(purpose, models[block_id[0]], chunk[0], own)[None]


def _answers(
    pseudo: Pseudo, job: Job, chunks: NDArray[Any], _checked: Any, *layers: NDArray[Any]
) -> NDArray[Any]:
    """The job's layers, from the data and the layers on the model's scale."""
    transform, answers = get_transform(job.model.transform), []
    for chunk, own in zip(
        chunks, np.concatenate(layers, axis=1).reshape(len(chunks), len(layers), -1), strict=True
    ):
        one = pseudo.observations(chunk) if pseudo.are_counts else pseudo.channels.cells(chunk).observations()
        pins = np.nan if pseudo.are_counts else transform.pins(transform.forward(one.values), one.row_noise)
        is_free = np.isnan(pins) | np.isnan(pseudo.observations(chunk).values)
        if job.n_draws:
            answers.append(transform.inverse(np.where(is_free, own, pins)))
            continue
        _, mean, std, total = own
        if isinstance(one, Rates):
            moments = one.moments(mean, std, True)
        else:
            noise = np.sqrt(np.maximum(total**2 - std**2, 0))
            moments = result_moments(
                transform, np.where(is_free, mean, pins), std * is_free, noise * is_free, one.noise_std
            )
        moments["filled"] = np.where(np.isnan(one.values), moments["posterior_mean"], one.values)
        answers.append(np.array([moments[name] for name in job.names]))
    return np.array(answers, job.dtype).reshape(len(chunks), -1, *chunks.shape[2:])
