"""Covariates whose effect in the gaps the observations do not tell."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import geogmrf
from geogmrf.inference.extrapolation import limited_effects

SIDE = 14
Y, X = np.mgrid[:SIDE, :SIDE].astype(float)
IS_GAP = (X + 3 * Y) % 11 == 0


def filled(kind, values, covariates):
    """The mean and std in the first date's gaps, from arrays of shape (dates, SIDE, SIDE)."""
    values, is_dated = np.where(IS_GAP, np.nan, values), kind in ("stack", "series")
    coords = {"time": pd.date_range("2020", periods=len(values)), "y": Y[:, 0], "x": X[0]}
    arrays = {name: (("time", "y", "x"), own) for name, own in {"v": values, **covariates}.items()}
    data = xr.Dataset(arrays, coords).isel(time=slice(None) if is_dated else 0, drop=True)
    if kind in ("raster", "stack"):
        result = geogmrf.interpolate(data.v, covariates={name: data[name] for name in covariates})
    else:
        keywords = {"series": {"time": "time"}, "graph": {"layers": 1}}.get(kind, {})
        result = geogmrf.interpolate(
            data.to_dataframe().reset_index(), "v", covariates=[*covariates], **keywords
        )
    layers = result["posterior_mean"], result["posterior_std"]
    return (np.asarray(own).reshape(-1, SIDE, SIDE)[0][IS_GAP] for own in layers)


def scene():
    """A field with the effect of a known covariate, that covariate, and one without an effect."""
    known, idle, noise = np.random.default_rng(0).standard_normal((3, 4, SIDE, SIDE))
    return np.sin(X / 3) + np.cos(Y / 4) + 0.1 * noise + known, known, idle


@pytest.mark.parametrize("kind", ["raster", "stack", "points", "graph", "series"])
@pytest.mark.parametrize("variation", [0, 1e-4])
def test_a_covariate_that_hardly_varies_among_the_observations_adds_the_spread_of_the_data(kind, variation):
    truth, known, idle = scene()
    mean, std = filled(kind, truth, {"known": known, "other": np.where(IS_GAP, 1, variation * idle)})
    assert np.all((std > 0.5 * truth.std()) & (std < 2 * truth.std()))
    assert np.sqrt(np.mean((mean - truth[0][IS_GAP]) ** 2)) < (0.2 + bool(variation)) * truth.std()


@pytest.mark.parametrize("kind", ["raster", "stack", "points"])
def test_a_clear_effect_is_carried_far_beyond_the_observations(kind):
    truth, known, _ = scene()
    mean, std = filled(kind, truth + 1000 * IS_GAP, {"known": known + 1000 * IS_GAP})
    assert np.all((abs(mean - 1000) < 4 * std) & (std > 2) & (std < 30))


def test_a_row_with_unknown_effects_keeps_its_well_known_ones():
    design, mean = np.array([[2.0, 1, 1], [2, 0, 0]]), np.array([0.2, 50, -20])
    errors, ignored = limited_effects(design, mean, np.diag([0.01, 300, 300]))
    np.testing.assert_allclose(np.linalg.norm(errors, axis=1), [1, 0.02], rtol=1e-3)
    np.testing.assert_allclose((design - ignored) @ mean, 0.4, rtol=1e-2)
