import numpy as np
import pytest
from fields import cloudy, plain_model, smooth, stack
from matplotlib import pyplot

import geogmrf
from geogmrf.interface import options
from geogmrf.interface.options import Options
from geogmrf.samples import with_clouds
from geogmrf.validation.holdout import hidden_rows


def hidden_cells(data, seed=0, **keywords):
    source = Options(**keywords).source(data, None)
    return hidden_rows(source.graph, source.slices, np.random.default_rng(seed))[0].reshape(data.shape)


def test_hidden_blocks_are_shaped_like_the_gaps():
    striped = smooth((60, 60)).where(lambda r: r.y // 30 % 20 >= 3)
    hidden = hidden_cells(striped)
    assert hidden.any() and (hidden.all(axis=1) == hidden.any(axis=1)).all()
    assert not (hidden & striped.isnull()).any()


@pytest.mark.parametrize("cover", [0, 0.02, 0.5, 0.97])
def test_most_observations_are_kept_however_many_the_gaps(cover):
    raster = with_clouds(smooth((80, 80)), cover, 6)
    assert 0.04 < hidden_cells(raster).sum() / raster.count() < 0.35


def test_blocks_on_a_graph_are_connected_where_the_gaps_are():
    path = geogmrf.Graph.from_edges(np.arange(999), np.arange(1, 1000), n_nodes=1000)
    hidden = hidden_cells(np.where(np.arange(1000) % 100 < 10, np.nan, 1.0), graph=path)
    assert hidden.sum() / (np.diff(hidden.astype(int)) == 1).sum() > 7


def test_hidden_values_never_reach_the_fit(monkeypatch):
    seen = []
    monkeypatch.setattr(options, "fit_model", lambda graph, slices, **_: seen.append(slices) or plain_model())
    predictions = geogmrf.cross_validate(stack(), folds=2).predictions
    assert len(seen) == 2 and set(predictions["slice"]) == {0, 1, 2}
    for (fold, number), part in predictions.groupby(["fold", "slice"]):
        assert np.isnan(seen[fold][number].values[part["row"]]).all()


def test_scores_foretell_those_in_the_real_gaps():
    truth, raster = smooth((60, 80)), cloudy((60, 80))
    report, result = geogmrf.cross_validate(raster), geogmrf.interpolate(raster)
    actual = geogmrf.score(truth.where(raster.isnull()), result.posterior_mean, result.predictive_std)
    assert 0.6 < report.mae / actual.mae < 2.2
    assert 0.85 < report.coverage < 0.995 and report.calibration[0.95] == report.coverage
    assert len(report.folds) == 3 and "CRPS" in repr(report)
    figure = report.plot()
    np.testing.assert_array_equal(figure.axes[0].lines[0].get_ydata(), report.calibration)
    pyplot.close(figure)


def test_one_observation_cannot_be_validated():
    with pytest.raises(ValueError, match="too few"):
        geogmrf.cross_validate(smooth().where(lambda r: r == r.max()), model=plain_model())
