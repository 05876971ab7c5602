"""One set of covariate coefficients for a slice, pooled from an even spread of its tiles."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geogmrf.chunked.tile import Job, as_task, plain_posterior
from geogmrf.chunked.windows import part_of
from geogmrf.inference.field_posterior import Coefficients

Floats = NDArray[np.float64]

MAX_TILES = 32


def chosen_tiles(counts: Sequence[int]) -> set[int]:
    observed = np.flatnonzero(counts)
    return set(
        observed[np.linspace(0, observed.size - 1, min(MAX_TILES, observed.size)).astype(int)].tolist()
    )


@as_task()
def tile_estimate(
    number: int, rows: range, job: Job, chunk: NDArray[Any], chosen: set[int]
) -> Coefficients | None:
    """From one tile alone."""
    if number not in chosen:
        return None
    cells = job.channels.cells(job.channels.screened(chunk[0]))
    grid = part_of(job.grid, rows, cells.values.shape)
    return plain_posterior(job.model, grid, cells, job.channels, device=job.device).coefficients


def pooled(n_covariates: int, estimates: Sequence[Coefficients | None]) -> Coefficients:
    found = [estimate for estimate in estimates if estimate is not None]
    if not found:
        return Coefficients(np.zeros(n_covariates), np.eye(n_covariates))
    precisions = [np.linalg.inv(estimate.covariance) for estimate in found]
    root = np.linalg.inv(np.linalg.cholesky(np.sum(precisions, axis=0))).T
    information = np.sum(
        [precision @ mean for precision, (mean, _) in zip(precisions, found, strict=True)], axis=0
    )
    return Coefficients(root @ (root.T @ information), root)


def no_coefficients() -> Coefficients:
    return Coefficients(np.zeros(0), np.zeros((0, 0)))
