"""Under a transform, a polygon's value is still the mean of its cells on the data's own scale.

The model takes means on its scale, and by Jensen's inequality the two differ: under "log" the surface would
be too high. So each value is lowered by the gap that the last solve showed, until the gaps settle.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from geogmrf.inference.slice_posterior import Rows
from geogmrf.interface.gaussian import Conditioned, conditioned_on
from geogmrf.interface.options import Options
from geogmrf.io.base import Source
from geogmrf.model.observations import Observations
from geogmrf.solvers.cg import ConvergenceError
from geogmrf.transforms import Transform

MAX_ROUNDS = 40
# A gap has settled if it changes by this share of the values' std, on the model's scale or the data's.
TOLERANCE = 3e-3
# Near a bound, an area's mean hardly follows the field. Steps are lengthened for that, up to so many times.
MAX_STRETCH = 5.0
SHIFT = 1e-4


def keeping_area_means(
    source: Source, slices: Sequence[Observations], options: Options, found: Conditioned, std_error: float
) -> Conditioned:
    """``found`` is the posterior from ``slices``, which are Gaussian and on the model's scale."""
    transform = options.scale
    if transform.name is None or not slices[0].has_areas:
        return found
    options, shape = options.with_models(found.models), (len(slices), -1)
    stds, gaps = found.field.std(std_error).reshape(shape), np.zeros((len(slices), slices[0].values.size))
    values = np.array([one.values for one in slices])
    for _ in range(MAX_ROUNDS):
        each = zip(source.slices, found.field.mean.reshape(shape), stds, strict=True)
        shown, slopes = np.stack([_gaps(*own, transform) for own in each], axis=1)
        wanted, reached = transform.inverse(values), transform.inverse(values + shown - gaps)
        is_off = np.abs(reached - wanted) > TOLERANCE * np.nanstd(wanted)
        if not (is_off & (np.abs(shown - gaps) > TOLERANCE * found.models[0].scale)).any():
            return found
        gaps = gaps + (shown - gaps) / np.clip(slopes, 1 / MAX_STRETCH, 1)
        lowered = [replace(one, values=one.values - own) for one, own in zip(slices, gaps, strict=True)]
        found = conditioned_on(source, lowered, options)
    raise ConvergenceError(
        f"No smooth surface under transform={transform.name!r} was found that has every polygon's mean. "
        "Leave the transform out."
    )


def _gaps(given: Observations, mean: Rows, std: Rows, transform: Transform) -> Rows:
    """For each row: the transform of an area's mean, less the mean of the transform.

    After those comes how fast the former rises with the field. The shape is (2, rows).
    """
    gaps, footprints = np.outer([0.0, 1.0], np.ones(mean.size)), given.footprints
    assert footprints is not None
    bounds = np.array(transform.bounds)
    values = given.values[footprints.rows]
    is_free = ~np.isnan(values) & ~np.isin(values, transform.inverse(bounds[np.isfinite(bounds)]))
    # The first row at a node is its cell, unless that lies beyond the raster.
    nodes, cells = np.unique(given.row_nodes, return_index=True)
    weights = footprints.weights[:, nodes]
    own = np.flatnonzero(is_free & footprints.is_area & (weights.sum(axis=1) > 0))
    weights, cell_means = weights[own], np.nan_to_num(mean[cells])
    weights = weights / weights.sum(axis=1)[:, None]
    reached, shifted = (
        transform.forward(
            (weights @ transform.moments(cell_means + shift, np.nan_to_num(std[cells]))[0]).clip(
                *transform.inverse(bounds)
            )
        )
        for shift in (0, SHIFT)
    )
    gaps[:, footprints.rows[own]] = reached - weights @ cell_means, (shifted - reached) / SHIFT
    return gaps
