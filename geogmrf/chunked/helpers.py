"""Covariates with gaps become further slices of a chunked stack, as they do in memory."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize
from numpy.typing import NDArray

from geogmrf.chunked.blocks import Channels
from geogmrf.chunked.checks import thinned
from geogmrf.chunked.fitting import sampled_chunks
from geogmrf.chunked.source import ChunkedRaster
from geogmrf.io.cleaning import refuse_sentinels
from geogmrf.stacks.coefficients import Regression, roughly_regressed
from geogmrf.stacks.helpers import agreement, helped_axes
from geogmrf.transforms import get_transform

Floats = NDArray[np.float64]


class _Summary(NamedTuple):
    """Of one variable in a tile."""

    n_seen: int
    mean: float
    variance: float
    agreement: float
    digest: str
    sample: Floats


def with_helpers(source: ChunkedRaster) -> ChunkedRaster | None:
    """As ``stacks.helpers.with_helpers``, by one read. None if there is nothing to help, or to help with."""
    channels, rough = source.channels, Regression(np.zeros(0), np.zeros(0))
    if channels.covariate_names and (~da.isnan(source.values)).any().compute():
        sample = [channels.scaled(channels.cells(chunk).observations()) for chunk in sampled_chunks(source)]
        rough = roughly_regressed(sample, np.ones(len(channels.covariate_names), bool))[0]
    layers = [source.chunks(), *source.helpers.values()]
    tiles = [layer.to_delayed(optimize_graph=False).reshape(source.n_slices, -1) for layer in layers]
    summarised = dask.delayed(partial(_summaries, channels, rough))
    found = dask.compute(*([*map(summarised, *own)] for own in zip(*tiles, strict=True)))
    data, *others = ([[tile[k] for tile in own] for own in found] for k in range(len(layers)))
    if not any(tile.n_seen for own in data for tile in own):
        return None

    (mean, std), inverse = _moments(data), get_transform(channels.transform).inverse
    # The plan transforms every slice, so helpers enter on the data's scale.
    dtype = np.float64 if channels.transform else source.values.dtype
    helpers, numbers = [], []
    for (name, layer), slices in zip(source.helpers.items(), others, strict=True):
        sample_values = np.concatenate([tile.sample for own in slices for tile in own])
        refuse_sentinels(sample_values, f"The covariate {name!r}")
        distinct: dict[Any, int] = {}
        for number, own in enumerate(slices):
            if any(tile.n_seen for tile in own):
                distinct.setdefault(tuple(tile.digest for tile in own), number)
        if distinct and np.ptp(sample_values):
            numbers.append(kept := list(distinct.values()))
            centre, spread = _moments([slices[number] for number in kept])
            factor = np.copysign(std / spread, sum(tile.agreement for own in slices for tile in own))
            scaled = (layer.blocks[kept].astype(np.float64) - centre) * float(factor) + mean
            helpers.append(scaled.map_blocks(inverse, meta=scaled).astype(dtype))
    if not helpers:
        return None
    axes = helped_axes(source.axes, source.n_slices, numbers)
    return source.extended(da.concatenate(helpers), rough.centre, axes)


def _summaries(
    channels: Channels, rough: Regression, chunk: NDArray[Any], *helpers: NDArray[Any]
) -> list[_Summary]:
    """Of what the complete covariates leave of the data, and of each helper."""
    one = channels.scaled(channels.cells(channels.screened(chunk[0])).observations())
    rest, found = one.values - rough.of(one.row_covariates), []
    for values in (rest, *(helper.ravel().astype(np.float64) for helper in helpers)):
        seen = values[~np.isnan(values)]
        with np.errstate(invalid="ignore"):  # Infinities are refused later.
            mean, variance = (seen.mean(), seen.var()) if seen.size else (0.0, 0.0)
            product = agreement(rest, values)
        found.append(_Summary(seen.size, mean, variance, product, tokenize(values), thinned(seen)))
    return found


def _moments(slices: Sequence[Sequence[_Summary]]) -> tuple[float, float]:
    """The mean and the std."""
    counts, means, variances = np.transpose([tile[:3] for own in slices for tile in own])
    mean = float(np.average(means, weights=counts))
    return mean, float(np.average(variances + (means - mean) ** 2, weights=counts)) ** 0.5
