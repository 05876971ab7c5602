"""Keep contour lines from making a field look smooth to a fit."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from geogmrf.geometry.blocks import Blocks
from geogmrf.geometry.grid import Grid, grown
from geogmrf.model import defaults
from geogmrf.model.observations import Floats, Observations
from geogmrf.model.point_defaults import CONTOUR_LEAST, CONTOUR_SHARE


def apart_along_contours(
    coordinates: Floats, values: Floats, share: float = CONTOUR_SHARE, least: int = CONTOUR_LEAST
) -> NDArray[np.int64]:
    """All places, or of contour lines so few that the next line is about as near as the next place.

    A contour runs where the field does not change, so the steps along one say nothing of how much it does.
    Thinning ends when less than ``share`` have the value of their nearest, or about ``least`` are left.
    """
    levels, counts = np.unique(values, return_counts=True)
    if not 2 < levels.size < values.size / 2:
        return np.arange(values.size)
    # The commonest value may be a floor, such as no rain.
    is_floor, ordered = values == levels[counts.argmax()], Blocks(coordinates, values.size, 0)
    values, is_floor, count = values[ordered.order], is_floor[ordered.order], values.size
    while count > least and (sample := np.flatnonzero(~is_floor[:count])).size:
        sample = sample[:: sample.size // 2000 + 1]
        nearest = KDTree(ordered.cells[:count]).query(ordered.cells[sample], [2])[1][:, 0]
        if np.mean(values[nearest] == values[sample]) < (share if count < values.size else CONTOUR_SHARE):
            break
        count = 3 * count // 4
    return ordered.order[:count]


def thinned_on_grid(grid: Grid, observations: Observations) -> Observations:
    """With gaps between the places that are kept. Equal values that lie in patches are only rounded."""
    rows, is_seen = np.flatnonzero(~np.isnan(observations.values)), np.zeros(grid.shape, bool)
    is_seen.flat[nodes := observations.row_nodes[rows]] = True
    if observations.has_areas or (~grown(~is_seen, grid.wraps)).sum() > defaults.PATCH_SHARE * is_seen.sum():
        return observations
    places = np.column_stack(np.divmod(nodes, grid.shape[1])) * np.array(grid.cell_size)
    kept, values = (
        rows[apart_along_contours(places, observations.values[rows], *defaults.CONTOUR_THINNING)],
        np.full_like(observations.values, np.nan),
    )
    values[kept] = observations.values[kept]
    return replace(observations, values=values)
