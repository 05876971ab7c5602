"""Fit the spatial model of a stack."""

from dataclasses import replace

import numpy as np

from geogmrf.geometry.grid import Grid
from geogmrf.interface.dgmrf import DGMRF
from geogmrf.interface.options import Options, is_empty
from geogmrf.stacks import defaults
from geogmrf.stacks.coupling import Stack


def stack_model(stack: Stack, options: Options) -> DGMRF:
    """One model for all slices, each brought to the common mean and variance."""
    observed = [one for one in stack.standardised() if not is_empty(one)]
    if stack.is_joint:
        options = replace(options, trend=options.trend or "constant")
    if (spread := float(np.nanstd(stack.means))) and all(
        np.nanmin(one.values) == np.nanmax(one.values) for one in observed
    ):
        # Only the slices' means vary. Beside a field as flat as rounding, they could not be solved for.
        return replace(options.fit(stack.space, observed), scale=defaults.FLAT_SHARE * spread)
    is_raster = isinstance(stack.space, Grid) and options.method == "likelihood"
    if not (stack.fills_own_gaps if is_raster else stack.is_related):
        return options.fit(stack.space, observed)
    # Other slices tell more than a second layer would, and it doubles the solver's steps.
    model = replace(options, layers=options.layers or 1).fit(stack.space, observed)
    if not is_raster or any(one.noise_std is not None for one in observed):
        return model
    noise_std, share = stack.nugget()
    if share < defaults.MIN_NUGGET or noise_std <= model.noise_std:
        return model
    options = replace(options, layers=options.layers or (2 if share > defaults.SMOOTH_NUGGET else 1))
    again = options.fit(stack.space, [replace(one, noise_std=noise_std) for one in observed])
    # The slices that it fills have no known noise, so their roughness includes the nugget.
    levels = [replace(own, layers=new.layers) for own, new in zip(model.levels, again.levels, strict=True)]
    return replace(again, levels=tuple(levels), noise_std=noise_std)
