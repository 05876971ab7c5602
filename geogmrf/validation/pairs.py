"""Pairs of places by their distance: all of them, or a fair sample of those in each bin."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from geogmrf.geometry.places import Places
from geogmrf.geometry.sphere import EARTH_RADIUS_KM

Floats = NDArray[np.float64]

# Places are thinned until about so many pairs lie within a bin's upper edge. A pilot tells how far.
MAX_PAIRS, PILOT_PLACES = 300_000, 2000
# In degrees, to each side of a direction.
ANGLE_TOLERANCE = 22.5
# Distances on a lattice often equal an edge, and rounding must not decide their bin.
_SLACK = 1 + 1e-9


class Pairs(NamedTuple):
    first: NDArray[np.int64]
    second: NDArray[np.int64]
    distances: Floats


def diagonal(places: Places) -> float:
    """Of the box around them. On a globe it is at most half the way round."""
    length = float(np.linalg.norm(np.ptp(places.cartesian, axis=0)))
    return 2 * EARTH_RADIUS_KM * np.arcsin(min(length / 2, 1)) if places.lonlat else length


def binned_pairs(
    places: Places, edges: Floats, direction: float | None, rng: np.random.Generator
) -> list[Pairs]:
    """Each bin holds its upper edge, and a first bin from 0 the pairs at one place."""
    points, edges = places.cartesian[order := rng.permutation(len(places))], edges * _SLACK
    radii = 2 * np.sin(np.minimum(edges[1:] / EARTH_RADIUS_KM, np.pi) / 2) if places.lonlat else edges[1:]
    pilot = KDTree(points[:PILOT_PLACES])
    shares = (pilot.count_neighbors(pilot, radii) - pilot.n + 2) / pilot.n**2
    found = []
    for lower, radius, share in zip(edges, radii, shares, strict=False):
        tree = KDTree(points[: int(np.sqrt(2 * MAX_PAIRS / share))])
        first, second = order[tree.query_pairs(radius, output_type="ndarray").T]
        distances = places.distances(first, second)
        is_kept = (distances > lower) | (lower == 0)
        if direction is not None:
            off = (_azimuths(places, first, second) - direction + 90) % 180 - 90
            is_kept &= (np.abs(off) <= ANGLE_TOLERANCE) | (distances == 0)
        found.append(Pairs(first[is_kept], second[is_kept], distances[is_kept]))
    return found


def _azimuths(places: Places, first: NDArray[np.int64], second: NDArray[np.int64]) -> Floats:
    """In degrees from north, or from +y, towards the east."""
    east, north = (places.xy[second] - places.xy[first]).T
    if places.lonlat:
        east = ((east + 180) % 360 - 180) * np.cos(np.radians(places.xy[first, 1] + north / 2))
    return np.degrees(np.arctan2(east, north))
