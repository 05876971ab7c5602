"""``.gmrf`` on DataArrays and Datasets."""

from collections.abc import Callable
from types import MethodType
from typing import Any

import xarray as xr

import geogmrf


class _Function:
    """The public function of the same name, bound to the data. It is imported on first use."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, accessor: "GMRFAccessor | None", owner: type | None = None) -> Callable[..., Any]:
        function = getattr(geogmrf, self._name)
        return function if accessor is None else MethodType(function, accessor._data)


@xr.register_dataarray_accessor("gmrf")
@xr.register_dataset_accessor("gmrf")
class GMRFAccessor:
    """``raster.gmrf.interpolate(...)`` is ``geogmrf.interpolate(raster, ...)``, and so on."""

    interpolate = _Function()
    fit = _Function()
    condition = _Function()
    simulate = _Function()
    cross_validate = _Function()
    variogram = _Function()
    suspects = _Function()
    describe = _Function()
    plot = _Function()
    explore = _Function()

    def __init__(self, data: xr.DataArray | xr.Dataset) -> None:
        self._data = data
