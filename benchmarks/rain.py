"""Rain under transform="sqrt": how dry the fill is where it should be. And what rain and counts cost."""

from functools import partial

import numpy as np
import xarray as xr
from scipy import ndimage

import geogmrf
from benchmarks.common import DATA, print_table, timed, warm_up
from benchmarks.speed import cloudy
from geogmrf.samples import with_clouds

# In cells from the nearest rain, and in mm.
FAR, DRIZZLE = 8, 0.01


def scored(name, truth, observed):
    posterior, seconds = timed(partial(geogmrf.condition, observed, transform="sqrt"))
    result, more = timed(posterior.result)
    gap, hours = observed.isnull().values, truth.values.reshape(-1, *truth.shape[-2:])
    is_far = gap & (
        np.reshape([ndimage.distance_transform_edt(hour == 0) for hour in hours], gap.shape) > FAR
    )
    lower, upper = posterior.quantile([0.025, 0.975]).values
    return {
        "case": name,
        "RMSE": float(np.sqrt(((result.filled - truth).values[gap] ** 2).mean())),
        "dry, truth": float((truth.values[gap] == 0).mean()),
        "dry, draws": float((posterior.sample(8).values[:, gap] == 0).mean()),
        "chance of rain far from any": float(posterior.exceedance(0).values[is_far].mean()),
        "drizzle far from rain": float((result.filled.values[is_far] > DRIZZLE).mean()),
        "coverage where wet": float(
            ((lower <= truth) & (truth <= upper)).values[gap & (truth.values > 0)].mean()
        ),
        "seconds": seconds + more,
    }


def costs(side):
    """Seconds for fit, mean and std of one simulated field, as it is, as rain and as counts."""
    field = cloudy(side)
    counts = field.copy(data=np.random.default_rng(0).poisson(np.exp(field.fillna(0) / 2)))
    for name, raster, keywords in (
        ("plain", field, {}),
        ("rain", field.clip(0) ** 2, {"transform": "sqrt"}),
        ("counts", counts.where(field.notnull()), {"exposure": 1}),
    ):
        seconds = {
            route: timed(lambda own=own, keywords=keywords: geogmrf.interpolate(own, **keywords).compute())[1]
            for route, own in (("in memory", raster), ("Dask threads", raster.chunk(512)))
        }
        yield {"case": f"{side}², {name}", **seconds}


def run():
    warm_up()
    (rain,) = xr.load_dataset(DATA / "files/test_stageiv_xyt.nc").values()
    hour, rng = rain[12], np.random.default_rng(0)
    clouded = xr.concat([with_clouds(one, seed=i) for i, one in enumerate(rain)], "time")
    cases = (
        ("one hour, clouds", hour, clouded[12]),
        ("one hour, 3% of cells", hour, hour.where(rng.random(hour.shape) < 0.03)),
        ("23 hours, clouds", rain, clouded),
    )
    print_table([scored(*case) for case in cases])
    print_table([*costs(128), *costs(1024)])
