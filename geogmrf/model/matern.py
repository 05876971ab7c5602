"""The covariance of a field at points: a sum of Matérn parts in a stretched distance."""

import numpy as np
from numpy.typing import NDArray

from geogmrf.model.parameters import PointLayer

Floats = NDArray[np.float64]

# This share of the sill is added at distance 0, which keeps exact values at close places computable.
JITTER = 1e-10


def correlation(distances: Floats, range_: float, smoothness: float) -> Floats:
    """p(t) exp(-t), with t = √(8 smoothness) distance / range, and p = 1, 1 + t or 1 + t + t²/3."""
    return _correlation(*_decay(distances, range_, smoothness), smoothness)


def correlation_and_slope(distances: Floats, range_: float, smoothness: float) -> tuple[Floats, Floats]:
    """The slope is the derivative in the log of the range."""
    t, decay = _decay(distances, range_, smoothness)
    slope = t if smoothness == 0.5 else t * t if smoothness == 1.5 else t * t * (1 + t) / 3
    return _correlation(t, decay, smoothness), slope * decay


def _decay(distances: Floats, range_: float, smoothness: float) -> tuple[Floats, Floats]:
    # The limit keeps products of small correlations from becoming subnormal, which is slow.
    t = np.minimum(distances * ((8 * smoothness) ** 0.5 / range_), 60)
    return t, np.exp(-t)


def _correlation(t: Floats, decay: Floats, smoothness: float) -> Floats:
    return decay if smoothness == 0.5 else decay * (1 + t if smoothness == 1.5 else 1 + t * (1 + t / 3))


def covariance(layer: PointLayer, distances: Floats) -> Floats:
    """At distances between ``stretched`` coordinates, in units of the model's scale."""
    total = sum(part.std**2 * correlation(distances, part.range, part.smoothness) for part in layer.parts)
    return total + (distances == 0) * (layer.micro_std**2 + JITTER * layer.sill)


def stretched(layer: PointLayer, coordinates: Floats) -> Floats:
    """From (east, north) or (east, north, up) to where the field is isotropic, with its longest range."""
    angle = np.radians(layer.azimuth)
    along, across = np.array([[np.sin(angle), np.cos(angle)], [np.cos(angle), -np.sin(angle)]])
    east, north = coordinates[:, :1], coordinates[:, 1:2]
    across = across * layer.anisotropy
    # Up is stretched as east is, so a field that is long from west to east is so all round the globe.
    up = coordinates[:, 2:] * np.hypot(along[0], across[0])
    return np.hstack([east * along[0] + north * along[1], east * across[0] + north * across[1], up])
