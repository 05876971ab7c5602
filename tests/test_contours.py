"""Values along contour lines, on a grid and in a raster."""

import numpy as np
import pandas as pd
import pytest
from bounded_cases import matern
from contourpy import contour_generator

import geogmrf
from geogmrf.fitting.contours import thinned_on_grid
from geogmrf.geometry.grid import Grid
from geogmrf.model.observations import Observations
from geogmrf.samples import dem, with_clouds


@pytest.mark.parametrize("is_raster", [False, True])
def test_intervals_hold_between_contours(is_raster):
    truth = matern(96, 10).copy(data=dem()[:96, :96].values.astype(float))
    tracer, levels = contour_generator(z=truth.values), np.linspace(*truth.quantile([0.05, 0.95]).values, 4)
    x, y, v = np.vstack([np.c_[line, [v] * len(line)] for v in levels for line in tracer.lines(v)]).T
    if is_raster:
        lines = truth.where(False)
        lines.values[y.round().astype(int), x.round().astype(int)] = v
        result = geogmrf.interpolate(lines)
    else:
        result = geogmrf.interpolate(pd.DataFrame({"x": 30 * x, "y": 30 * y, "v": v}), "v", grid=truth)
    scores = geogmrf.score(truth.where(~result.is_observed), result.posterior_mean, result.predictive_std)
    assert 0.88 < scores.coverage < 0.995


def test_rounded_values_in_patches_are_all_kept():
    rounded = Observations(with_clouds(matern(64, 60).round()).values.ravel())
    assert thinned_on_grid(Grid((64, 64)), rounded) is rounded
