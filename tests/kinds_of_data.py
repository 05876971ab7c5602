"""Small data of the kinds that are not plainly Gaussian."""

import geopandas
import numpy as np
import shapely
import xarray as xr

GAP, TYPO = 27, 44


def districts():
    """Squares of side 10, eight by eight. Those labelled ``GAP`` and 9 did not report."""
    rng, (y, x) = np.random.default_rng(0), np.divmod(np.arange(64), 8)
    wave, people = np.sin(x / 2.5) * np.cos(y / 3), rng.integers(50, 2000, 64)
    columns = {
        "cases": rng.poisson(people * 0.004 * np.exp(wave)),
        "share": 20 + 3 * wave + rng.normal(0, 0.3, 64),
    }
    frame = geopandas.GeoDataFrame(
        columns, geometry=shapely.box(10 * x, 10 * y, 10 * x + 10, 10 * y + 10), crs=32633
    )
    frame[list(columns)] = frame[list(columns)].astype(float)
    frame.loc[[9, GAP], list(columns)] = np.nan
    return frame.assign(people=people, typo=frame["share"] * np.where(frame.index == TYPO, 100, 1))


def cells():
    """Rasters with a gap around (x, y) = (120, 120). The height at (40, 30) is a spike."""
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:24, :28]
    wave, people = np.sin(x / 4) * np.cos(y / 9) + rng.normal(0, 0.02, x.shape), 100.0 + 10 * x
    fields = {
        "cases": rng.poisson(people * 0.02 * np.exp(wave)),
        "rain": 9 * np.maximum(wave, 0) ** 2,
        "cover": np.clip(0.5 + wave, 0, 1),
        "height": np.where((x == 4) & (y == 3), 900, wave),
    }
    is_gap = (abs(x - 12) < 4) & (abs(y - 12) < 4)
    variables = {name: (("y", "x"), np.where(is_gap, np.nan, own)) for name, own in fields.items()}
    data = xr.Dataset(variables | {"people": (("y", "x"), people)}, {"y": 10.0 * y[:, 0], "x": 10.0 * x[0]})
    data["cases"].attrs["units"] = "persons"
    return data
