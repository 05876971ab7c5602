"""Check a slice's values as they are read, from a little of each tile."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geogmrf.chunked.blocks import Cells, Channels
from geogmrf.io.cleaning import Storage, checked_noise, refuse_sentinels

Floats = NDArray[np.float64]

SAMPLE_SIZE = 256


class Sample(NamedTuple):
    n_observed: int
    columns: list[Floats]
    """Of the values and of each covariate: the extremes, where nodata would be, and an even spread."""


def sample_of(channels: Channels, chunk: NDArray[Any]) -> Sample:
    return checked_sample(channels, channels.cells(chunk[0]))


def checked_sample(channels: Channels, cells: Cells) -> Sample:
    if cells.noise_std is not None:
        checked_noise(cells.noise_std)
    covariates = cells.covariates[:, cells.basins > 0]
    seen = cells.values[~np.isnan(cells.values)]
    return Sample(seen.size, [thinned(values) for values in (seen, *covariates)])


def thinned(values: Floats) -> Floats:
    if values.size <= SAMPLE_SIZE:
        return values
    inner = values[(values > values.min()) & (values < values.max())]
    extremes = [values.min(), values.max(), *([inner.min(), inner.max()] if inner.size else [])]
    return np.append(values[np.linspace(0, values.size - 1, SAMPLE_SIZE).astype(int)], extremes)


def check_samples(channels: Channels, label: str, storage: Storage, samples: Sequence[Sample]) -> list[int]:
    """Refuse undeclared nodata. One tile alone cannot tell what stands apart. Returns each tile's count."""
    values, *covariates = (
        np.concatenate(column) for column in zip(*(one.columns for one in samples), strict=True)
    )
    refuse_sentinels(values, label, storage)
    for name, column in zip(channels.covariate_names, covariates, strict=True):
        refuse_sentinels(column, f"The covariate {name!r}")
    return [sample.n_observed for sample in samples]
