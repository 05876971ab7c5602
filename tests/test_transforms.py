import numpy as np
import pytest
from fields import cloudy, plain_model
from scipy import special

import geogmrf
from geogmrf.transforms import get_transform

NORMAL = special.ndtri((np.arange(400_000) + 0.5) / 400_000)


@pytest.mark.parametrize("name", ["log", "sqrt", "logit"])
@pytest.mark.parametrize(("mean", "std"), [(0.4, 0.7), (-0.5, 0.6), (3.0, 1e-6), (2.0, 0.0)])
def test_moments_and_exceedance_match_a_large_sample(name, mean, std):
    transform = get_transform(name)
    sample = transform.inverse(mean + std * NORMAL)
    arrays = np.array([mean]), np.array([std])
    np.testing.assert_allclose(
        np.ravel(transform.moments(*arrays)), [sample.mean(), sample.std()], 2e-3, 1e-13
    )
    for threshold in (-1, 0, 0.3, 2):
        assert transform.exceedance(*arrays, threshold) == pytest.approx(
            (sample > threshold).mean(), abs=1e-4
        )


@pytest.mark.parametrize("std", [True, False])
def test_log_results_are_lognormal_moments_on_the_original_scale(std):
    logs = cloudy() - 10
    inner = geogmrf.interpolate(logs, model=plain_model(offset=0.0))
    result = geogmrf.interpolate(np.exp(logs), model=plain_model(offset=0.0, transform="log"), std=std)
    mean = np.exp(inner.posterior_mean + inner.posterior_std**2 / 2)
    np.testing.assert_allclose(result.posterior_mean, mean, 1e-4)
    np.testing.assert_array_equal(result.filled.where(result.is_observed), np.exp(logs))
    if std:
        np.testing.assert_allclose(
            result.posterior_std, mean * np.sqrt(np.expm1(inner.posterior_std**2)), 1e-4
        )


def test_rain_with_zeros_stays_non_negative():
    rain = (cloudy() - 10).clip(0) ** 2
    posterior = geogmrf.condition(rain, transform="sqrt", noise_std=0.01)
    assert posterior.model.transform == "sqrt"
    assert posterior.result().filled.min() == 0
    assert posterior.sample(4).min() >= 0
    assert posterior.quantile(0.025).min() == 0


def test_known_noise_is_in_the_units_of_the_data():
    model = plain_model(offset=np.log(10), transform="log", scale=0.2)
    result = geogmrf.interpolate(cloudy(), model=model, noise_std=0.02)
    np.testing.assert_allclose(result.posterior_std.where(result.is_observed).median(), 0.02, 0.05)
    np.testing.assert_allclose(result.predictive_std, np.hypot(result.posterior_std, 0.02))


@pytest.mark.parametrize(
    ("name", "message"),
    [("log", "positive"), ("sqrt", "non-negative"), ("logit", "between"), ("exp", "known")],
)
def test_values_outside_a_transform_are_refused(name, message):
    with pytest.raises(ValueError, match=message):
        geogmrf.interpolate(cloudy() - 10, transform=name)
