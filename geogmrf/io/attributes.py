"""The CF attributes of a result's variables."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

RESULT_NAMES = ("filled", "posterior_mean", "posterior_std", "predictive_std", "is_observed")

_LONG_NAMES = {
    "filled": "{}, gaps filled",
    "posterior_mean": "posterior mean of {}",
    "posterior_std": "posterior standard deviation of {}",
    "predictive_std": "standard deviation of a new measurement of {}",
    "is_observed": "whether {} was observed",
    "exceedance": "probability that {} exceeds the threshold",
    "correlation": "posterior correlation of {} with one place",
}
PER_EXPOSURE = ", per unit of exposure"
"""Ends the long names of rates."""
WITHOUT_UNITS = ("is_observed", "exceedance", "correlation")


def quantity_of(array: xr.DataArray) -> dict[str, Any]:
    """What an array measures. Its other attributes, such as ranges and statistics, go stale on filling."""
    quantity = {"long_name": "the field" if array.name is None else str(array.name)}
    for key in ("long_name", "standard_name", "units"):
        # rioxarray gives a tuple with an entry for each band.
        entries = set(np.ravel(array.attrs.get(key, ())).tolist())
        if len(entries) == 1:
            quantity[key] = str(entries.pop())
    return quantity


def variable_attributes(name: Hashable, quantity: Mapping[str, Any]) -> dict[str, Any]:
    attributes = {"long_name": _LONG_NAMES.get(str(name), "{}").format(quantity["long_name"])}
    if name in WITHOUT_UNITS:
        return attributes if name == "is_observed" else attributes | {"units": "1"}
    if "units" in quantity:
        attributes["units"] = quantity["units"]
    if "standard_name" in quantity:
        modifier = " standard_error" if str(name).endswith("_std") else ""
        attributes["standard_name"] = f"{quantity['standard_name']}{modifier}"
    return attributes
