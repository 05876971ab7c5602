import numpy as np
import pytest
from scipy import integrate, stats

from geogmrf import score
from geogmrf.transforms import get_transform
from geogmrf.validation.scores import calibrated_share, quantile_residuals


def test_scores_by_hand():
    scores = score([0.0, 3.0, np.nan], [1.0, 0.0, 5.0], [1.0, 1.0, 1.0])
    z = stats.norm.ppf(0.975)
    assert scores.mae == 2
    assert scores.rmse == pytest.approx(np.sqrt(5))
    assert scores.interval_score == pytest.approx(2 * z + 40 * (3 - z) / 2)
    assert scores.coverage == 0.5


@pytest.mark.parametrize(
    ("transform", "law"), [(None, stats.norm(0.3, 0.6)), ("log", stats.lognorm(0.6, scale=np.exp(0.3)))]
)
def test_crps_is_the_integral_that_defines_it(transform, law):
    below = integrate.quad(lambda x: law.cdf(x) ** 2, -20, 1.7)[0]
    above = integrate.quad(lambda x: law.sf(x) ** 2, 1.7, 200)[0]
    assert score([1.7], [0.3], [0.6], transform).crps == pytest.approx(below + above, rel=1e-3)


def test_a_certain_prediction_scores_its_absolute_error():
    assert score([1.0, 2.0], [1.0, 5.0], 0.0).crps == 1.5


def test_a_missing_prediction_is_not_skipped():
    with pytest.raises(ValueError, match="no prediction"):
        score([1.0, 2.0], [1.0, np.nan], 1.0)


@pytest.mark.parametrize("transform", ["sqrt", "logit(0.3)"])
@pytest.mark.parametrize("factor", [1, 0.5])
def test_values_at_a_bound_show_a_right_std_as_right_and_a_narrow_one_as_narrow(transform, factor):
    (mean, errors), scale = np.random.default_rng(0).standard_normal((2, 20_000)), get_transform(transform)
    truth, std = scale.inverse(2 * mean + errors), np.full(mean.size, float(factor))
    assert 0.4 < np.isin(truth, [0, 1]).mean() < 0.6
    zscores = quantile_residuals(truth, 2 * mean, std, scale, 1)
    for level in (0.2, 0.5, 0.95):
        share = calibrated_share(truth, 2 * mean, std, level, transform)
        assert share == pytest.approx(np.mean(abs(zscores) < stats.norm.ppf((1 + level) / 2)), abs=0.01)
        assert share == pytest.approx(level, abs=0.01) if factor == 1 else 0.6 < share / level < 0.88
    assert (stats.kstest(zscores, "norm").statistic < 0.012) == (factor == 1)


def test_a_dry_value_that_was_all_but_impossible_has_a_finite_zscore():
    arrays = np.zeros(2), np.array([60.0, 0.0]), np.array([1.0, 0.0])
    assert quantile_residuals(*arrays, get_transform("sqrt"), 0)[0] == pytest.approx(-60, abs=0.1)
    assert calibrated_share(*arrays, 0.9, "sqrt") == pytest.approx(0.45)
