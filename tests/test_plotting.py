import numpy as np
import pytest
from fields import plain_model, stack
from matplotlib import pyplot

import geogmrf
from geogmrf import samples


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


def test_the_panels_show_the_chosen_slice_north_up():
    cube = stack()
    result = geogmrf.interpolate(cube[:, ::-1].T.assign_attrs(units=r"$\bad$"), model=plain_model())
    figure = geogmrf.plot(result, time=2)
    figure.canvas.draw()
    data, mean, std = (ax.images[0] for ax in figure.axes[:3])
    np.testing.assert_array_equal(data.get_array().filled(np.nan), cube[2])
    np.testing.assert_array_equal(std.get_array(), result.posterior_std.T[2, ::-1])
    assert data.origin == "lower" and data.get_extent() == [-15, 945, -15, 705]
    assert data.get_clim() == mean.get_clim()


def test_plot_refuses_what_is_no_result():
    with pytest.raises(ValueError, match="result of geogmrf.interpolate"):
        geogmrf.plot(stack())


def test_training_history():
    figure = geogmrf.plot_history(plain_model(history=(1.0, 2.0, 2.5)))
    assert list(figure.axes[0].lines[0].get_ydata()) == [1, 2, 2.5]


def test_the_sample_dem_lies_in_tennessee_under_connected_clouds():
    dem = samples.dem()
    assert 36.4 < dem.lat.min() < dem.lat.max() < 36.8 and -84.5 < dem.lon.min() < dem.lon.max() < -84
    gaps = samples.with_clouds(dem, cover=0.4).isnull().values
    assert gaps.mean() == pytest.approx(0.4, abs=0.001)
    assert (gaps[1:] == gaps[:-1]).mean() > 0.9
