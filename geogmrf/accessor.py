"""``.gmrf`` on DataArrays and Datasets."""

from typing import TYPE_CHECKING, Any

import xarray as xr

import geogmrf

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@xr.register_dataarray_accessor("gmrf")
@xr.register_dataset_accessor("gmrf")
class GMRFAccessor:
    """``raster.gmrf.interpolate(...)`` is ``geogmrf.interpolate(raster, ...)``, and so on."""

    def __init__(self, data: xr.DataArray | xr.Dataset) -> None:
        self._data = data

    def interpolate(self, *args: Any, **keywords: Any) -> xr.Dataset:
        """Fill the gaps. See ``geogmrf.interpolate``."""
        return geogmrf.interpolate(self._data, *args, **keywords)

    def fit(self, *args: Any, **keywords: Any) -> "geogmrf.DGMRF":
        """Fit a model. See ``geogmrf.fit``."""
        return geogmrf.fit(self._data, *args, **keywords)

    def condition(self, *args: Any, **keywords: Any) -> "geogmrf.Posterior":
        """The posterior. See ``geogmrf.condition``."""
        return geogmrf.condition(self._data, *args, **keywords)

    def simulate(self, *args: Any, **keywords: Any) -> xr.DataArray:
        """Conditional simulations. See ``geogmrf.simulate``."""
        return geogmrf.simulate(self._data, *args, **keywords)

    def cross_validate(self, *args: Any, **keywords: Any) -> "geogmrf.CrossValidation":
        """Score the fill on hidden data. See ``geogmrf.cross_validate``."""
        return geogmrf.cross_validate(self._data, *args, **keywords)

    def plot(self, *args: Any, **keywords: Any) -> "Figure":
        """Draw a result. See ``geogmrf.plot``."""
        return geogmrf.plot(self._data, *args, **keywords)

    def explore(self, *args: Any, **keywords: Any) -> Any:
        """The interactive map. See ``geogmrf.explore``."""
        return geogmrf.explore(self._data, *args, **keywords)
