"""The spatial prior that all slices of a stack share."""

from collections.abc import Iterable
from itertools import compress, repeat
from typing import Any

import numpy as np

from geogmrf.geometry.grid import Grid
from geogmrf.geometry.network import as_network
from geogmrf.kernels.device import Device
from geogmrf.model.graph_prior import graph_level, graph_pyramid
from geogmrf.model.observations import Observations
from geogmrf.model.parameters import Model
from geogmrf.model.prior import Prior
from geogmrf.model.raster_prior import raster_prior
from geogmrf.model.raster_roughness import Differences, LocalStd, second_differences
from geogmrf.stacks import defaults
from geogmrf.stacks.coupling import Stack


def shared_prior(model: Model, stack: Stack, device: Device) -> Prior:
    """Of one slice, with the roughness that all show together."""
    space = stack.space
    if not model.is_directional:
        network, layers = as_network(space), model.levels[0].layers
        return Prior(
            [graph_level(layers, network.adjacency, None, device)],
            graph_pyramid(network.adjacency, len(layers), device),
            np.arange(network.n_nodes),
            None if network.domain is None else network.domain - 1,
        )
    if not isinstance(space, Grid):
        raise ValueError("This model was fitted on a raster, and these data are not one. Fit a new model.")
    roughness = None
    if any(level.roughness_exponent for level in model.levels):
        roughness = LocalStd(_shared_differences(model, space, stack), model.levels)
    return raster_prior(model, space, roughness, device=device, margin=defaults.MARGIN)


def _shared_differences(model: Model, grid: Grid, stack: Stack) -> Differences:
    """Where slices fill each other's gaps, the error goes as the roughness of what they do not share."""
    spacings = [level.spacing for level in model.levels]

    def summed(slices: Iterable[Observations], scales: Iterable[float]) -> list[Any]:
        sums: list[Any] = [0.0] * len(spacings)
        for one, scale in zip(slices, scales, strict=False):
            own = second_differences(grid, one, model.scale * scale, spacings)
            sums = [total + each for total, each in zip(sums, own.sums, strict=True)]
        return sums

    sums = summed(compress(stack.slices, stack.is_clear), stack.scales[stack.is_clear])
    for own, new in zip(
        sums, summed(stack.innovations(), repeat(1.0)) if stack.fills_own_gaps else (), strict=False
    ):
        if np.ndim(new) and new[0].any() and own[0].any():
            # Only the pattern changes. The size is in the covariance between slices.
            new[0] *= own[0].sum() / own[1].sum() * new[1].sum() / new[0].sum()
            own += (1 - defaults.OWN_ROUGHNESS) * (new - own)
    # Slices repeat much of each other's evidence.
    return Differences([own / len(stack.slices) ** 0.5 for own in sums], grid.wraps, [(0, 0)] * len(sums))
