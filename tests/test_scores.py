import numpy as np
import pytest
from scipy import integrate, stats

from geogmrf import score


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
