import itertools
import json
import os
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from fields import cloudy, plain_model, smooth
from raster_models import raster_model

import geogmrf
from geogmrf.io.files import replacing
from geogmrf.model.defaults import ANISOTROPY_LIMITS

VERSION_1 = Path(__file__).parent / "data" / "model-v1.json"
# The fill of cloudy() by that model, from geogmrf 0.1.0 at a3a6298: model format 1, and no checksums.
# Neither file may be written again, since they stand for those that users hold.
RESULT_1 = VERSION_1.with_name("result-v1.nc")


def test_a_fitted_model_comes_back_exactly(tmp_path):
    model = geogmrf.fit(cloudy(), transform="log")
    model.save(tmp_path / "model.json")
    loaded = geogmrf.load(tmp_path / "model.json")
    assert loaded == model and loaded.history == model.history
    assert os.listdir(tmp_path) == ["model.json"]


def test_a_version_1_file_still_loads_and_fills():
    model = geogmrf.load(VERSION_1)
    assert (model.cell_size, model.units, model.trend, model.transform) == (
        (30, 30),
        "map units",
        "linear",
        None,
    )
    assert (model.noise_std, model.scale, model.offset) == pytest.approx((0.03033485, 1.016879, 9.7854))
    (fine,), (coarse,) = (level.layers for level in model.levels)
    assert (fine.alpha, fine.beta, coarse.alpha, coarse.beta) == pytest.approx(
        (16.10735, -15.91084, 1.522541, -1.4426)
    )
    assert fine.weights == pytest.approx((0.187984, 0.2222614, 0.0369577, 0.05279689))
    assert coarse.weights == pytest.approx((0.1703476, 0.2388562, 0.02600174, 0.06479447))
    assert [(level.spacing, level.roughness_exponent) for level in model.levels] == [(1, 0), (4, 0)]
    gaps = geogmrf.interpolate(cloudy(), model=model).where(cloudy().isnull())
    assert abs(gaps.filled - smooth()).mean() < 0.2


def test_a_version_1_model_gives_nearly_the_fill_that_it_gave():
    old, new = xr.load_dataset(RESULT_1), geogmrf.interpolate(cloudy(), model=geogmrf.load(VERSION_1))
    np.testing.assert_allclose(old.filled.where(old.is_observed), cloudy(), 1e-6)
    old, new = (result.where(~result.is_observed) for result in (old, new))
    assert (abs(new.filled - old.filled) / old.posterior_std).median() < 0.35
    assert abs(new.filled - smooth()).mean() < 1.05 * abs(old.filled - smooth()).mean()
    assert (new.posterior_std / old.posterior_std).median() == pytest.approx(1, abs=0.06)


def test_a_version_1_result_leads_back_to_its_posterior():
    old = xr.load_dataset(RESULT_1)
    posterior = geogmrf.posterior_of(old)
    assert posterior.model == geogmrf.load(VERSION_1)
    xr.testing.assert_allclose(posterior.result().filled, old.filled)
    draws = posterior.sample(64)
    assert (draws.std("draw") / old.posterior_std).median() == pytest.approx(1, abs=0.1)


def stored(kind):
    """From the same release, and never to be written again."""
    return xr.load_dataset(RESULT_1.with_name(f"result-v1-{kind}.nc"))


@pytest.mark.parametrize("kind", ["sqrt", "finer", "noise", "domain"])
def test_results_that_would_now_be_made_otherwise_open_unless_edited(kind):
    """Zeros under "sqrt", also with known noise; a coarser model on Mercator cells; and barriers."""
    old = stored(kind)
    again = geogmrf.posterior_of(old).result().where(~old.is_observed)
    assert (abs(again.posterior_mean - old.posterior_mean) / old.predictive_std).median() < 0.3
    # The 6% by which a model's stds may differ between versions, twice over for a square.
    assert (again.predictive_std / old.predictive_std).median() == pytest.approx(1, abs=0.12)
    for names in (["posterior_std"], ["posterior_mean", "filled", "posterior_std", "predictive_std"]):
        edited = old.assign({name: old[name].copy(data=3.28 * old[name].values) for name in names})
        assert geogmrf.posterior_of(edited) is None


def test_a_new_result_of_an_old_model_opens_with_its_zeros_censored():
    old = stored("sqrt")
    new = geogmrf.interpolate(old.filled.where(old.is_observed), model=geogmrf.posterior_of(old).model)
    xr.testing.assert_allclose(geogmrf.posterior_of(new.copy()).result(), new, atol=1e-4)
    assert abs(new.filled - old.filled).max() > 0.1


def test_a_file_is_overwritten_only_when_asked(tmp_path):
    plain_model().save(tmp_path / "model.json")
    with pytest.raises(FileExistsError):
        plain_model(scale=2.0).save(tmp_path / "model.json")
    plain_model(scale=3.0).save(tmp_path / "model.json", overwrite=True)
    assert geogmrf.load(tmp_path / "model.json").scale == 3


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (tmp_path / "kept").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "kept", overwrite=True) as draft:
        draft.write_text("ha")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def changed(**fields):
    document = json.loads(VERSION_1.read_text())
    return json.dumps(document | {"model": document["model"] | fields}).encode()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (VERSION_1.read_bytes()[:200], "truncated"),
        (b"\x80\x04\x95", "not a geogmrf model"),
        (b"[1]", "not a geogmrf model"),
        (b'{"format": "geogmrf-model", "version": 3}', "version 3.*newer"),
        (changed(noise_std="low"), "damaged.*noise_std"),
        (changed(levels=[]), "damaged.*level"),
        (changed(colour="red"), "damaged.*colour"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused_by_name(tmp_path, content, message):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(ValueError, match=f"bad.json.*{message}"):
        geogmrf.load(tmp_path / "bad.json")


def raster_layer(**fields):
    return {"alpha": 2.0, "beta": -1.9, "weights": [0.2, 0.2, 0.05, 0.05]} | fields


def levels(*spacings, layer=None, **fields):
    return [{"layers": [layer or raster_layer()], "spacing": spacing} | fields for spacing in spacings]


IMPOSSIBLE = [
    ({"scale": 0}, "scale"),
    ({"noise_std": -0.1}, "noise_std"),
    ({"offset": float("nan")}, "offset"),
    ({"scale": float("inf")}, "scale"),
    ({"cell_size": [30, 0]}, "cell_size"),
    ({"trend": "cubic"}, "trend"),
    ({"method": "guess"}, "method"),
    ({"transform": "exp"}, "transform"),
    *(
        ({"levels": levels(*own)}, "spacings")
        for own in [(4,), (1, 3), (1, 1), (1, 16, 4), (1, -4), (1, 2**40)]
    ),
    ({"levels": levels(1, roughness_unit=0)}, "roughness_unit"),
    ({"levels": levels(1, roughness_exponent=50)}, "roughness_exponent"),
    ({"levels": levels(1, layer=raster_layer(beta=-2.0))}, "beta"),
    ({"levels": levels(1, layer=raster_layer(beta=0.5))}, "impossible"),
    ({"levels": levels(1, layer=raster_layer(bias=1.0))}, "bias"),
    ({"levels": levels(1, layer=raster_layer(weights=[0.25, 0.25]))}, "weights"),
    *(
        ({"levels": levels(1, layer=raster_layer(weights=own))}, "impossible")
        for own in ([0, 0, 0, 0], [0.5, -0.2, 0.05, 0.05], [0.2, 0.2, 0.4, -0.3], [-0.1, -0.1, 0.35, 0.35])
    ),
    ({"levels": levels(1) + levels(4, layer=raster_layer(weights=None))}, "all be a raster's"),
    ({"levels": levels(1, 4, layer=raster_layer(weights=None)), "trend": "constant"}, "one level"),
    ({"levels": levels(1, layer=raster_layer(weights=None, gamma=40)), "trend": "constant"}, "gamma"),
]


@pytest.mark.parametrize(("fields", "message"), IMPOSSIBLE)
def test_impossible_values_are_refused(tmp_path, fields, message):
    (tmp_path / "bad.json").write_bytes(changed(**fields))
    with pytest.raises(ValueError, match=f"bad.json is damaged.*{message}"):
        geogmrf.load(tmp_path / "bad.json")


def test_every_anisotropy_that_a_fit_may_reach_comes_back(tmp_path):
    for corner in itertools.product(*((-limit, limit) for limit in ANISOTROPY_LIMITS)):
        model = raster_model(anisotropy=corner)
        model.save(tmp_path / "model.json", overwrite=True)
        assert geogmrf.load(tmp_path / "model.json") == model


def test_a_version_2_model_opens():
    # Of simulated fractions at points. It may not be written again either.
    model = geogmrf.load(VERSION_1.with_name("model-v2.json"))
    assert (model.transform, model.units, model.value_units) == ("logit(0.083)", "m", "1")
    np.testing.assert_allclose(model.variogram([500, 5000], azimuth=30), [0.09091, 1.7659], 1e-4)
