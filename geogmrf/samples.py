"""Data to try things on, with no download."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray


def dem() -> xr.DataArray:
    """The elevation model of the Jacksboro fault, Tennessee, that comes with matplotlib. It has no gaps."""
    from matplotlib.cbook import get_sample_data

    with np.load(str(get_sample_data("jacksboro_fault_dem.npz", asfileobj=False))) as sample:
        elevation = sample["elevation"].astype(np.float32)
        # The first row is the northern one, although the file calls its edge "ymin".
        lat = sample["ymin"] - sample["dy"] * (np.arange(elevation.shape[0]) + 0.5)
        lon = sample["xmin"] + sample["dx"] * (np.arange(elevation.shape[1]) + 0.5)
    coords = {
        "lat": ("lat", lat, {"standard_name": "latitude", "units": "degrees_north"}),
        "lon": ("lon", lon, {"standard_name": "longitude", "units": "degrees_east"}),
    }
    return xr.DataArray(elevation, coords, ("lat", "lon"), "elevation", {"units": "m"})


def cloud_mask(
    shape: tuple[int, ...], cover: float = 0.3, size: float = 20, seed: int = 0
) -> NDArray[np.bool_]:
    """True under ragged clouds, about ``size`` cells wide, that hide the share ``cover`` of a raster."""
    if not 0 <= cover <= 1 or size <= 0:
        raise ValueError(f"cover must be between 0 and 1 and size positive, not {cover} and {size}.")
    rows, columns = shape[-2:]
    frequency = np.hypot(np.fft.fftfreq(rows)[:, None], np.fft.rfftfreq(columns))
    # A stream of its own, or the clouds would lie on the peaks of a field simulated from the same seed.
    (random,) = np.random.default_rng(seed).spawn(1)
    white = np.fft.rfft2(random.standard_normal(shape))
    thickness = np.fft.irfft2(white / (1 + (2 * size * frequency) ** 2), (rows, columns))
    return thickness > np.quantile(thickness, 1 - cover, axis=(-2, -1), keepdims=True)


def with_clouds(raster: xr.DataArray, cover: float = 0.3, size: float = 20, seed: int = 0) -> xr.DataArray:
    """A copy of a raster with cloud-shaped gaps in its last two dimensions."""
    return raster.where(~cloud_mask(raster.shape, cover, size, seed))
