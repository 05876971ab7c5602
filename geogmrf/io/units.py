"""The units of values and of distances, and the way from one to another."""

import math
import re
from collections.abc import Hashable
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from geogmrf.io.attributes import quantity_of
from geogmrf.io.datasets import from_dataset
from geogmrf.io.tables.attributes import column_units

if TYPE_CHECKING:
    from pint import UnitRegistry

# Spellings of CF and of EPSG that Pint lacks.
_ALIASES = (
    "degree_Celsius = Celsius = deg_C = degree_C = degrees_C = degrees_Celsius = degrees_celsius",
    "degree_Fahrenheit = Fahrenheit = deg_F = degree_F = degrees_F = degrees_Fahrenheit",
    "kelvin = Kelvin = deg_K = degree_K = degrees_K",
    "meter = Meter",
    "survey_foot = US_survey_foot",
)


def value_units(data: Any, column: Hashable | None) -> str:
    """Empty if the data state none."""
    if isinstance(data, pd.DataFrame):
        return str(column_units(data, column).get("units", ""))
    array = from_dataset(data, column, {})[0] if isinstance(data, xr.Dataset) else data
    return quantity_of(array).get("units", "") if isinstance(array, xr.DataArray) else ""


def conversion(source: str, target: str) -> tuple[float, float] | None:
    """The factor and the offset that take a value from one unit to another. None if there are none."""
    if source == target:
        return 1.0, 0.0
    try:
        with np.errstate(all="ignore"):
            zero, one, ten = _registry().Quantity(np.array([0.0, 1, 10]), _spelt(source)).m_as(_spelt(target))
    except Exception:  # Pint raises errors of many kinds for text that is no unit.
        return None
    # Pint also converts logarithmic units, such as dB.
    if not (math.isfinite(zero) and math.isclose(ten - zero, 10 * (one - zero), rel_tol=1e-6)):
        return None
    return float(f"{one - zero:.12g}"), float(zero)


def _spelt(units: str) -> str:
    """As Pint reads them: "kg m-2" has a power, and "degrees C" is one word."""
    joined = re.sub(r"(?<=\bdeg) |(?<=degree) |(?<=degrees) |(?<=US) |(?<=survey) ", "_", units.strip())
    return re.sub(r"(?<=[A-Za-z])(-?\d+)\b", r"^\1", joined)


@cache
def _registry() -> "UnitRegistry":
    from pint import UnitRegistry

    registry: UnitRegistry = UnitRegistry()
    for alias in _ALIASES:
        registry.define(f"@alias {alias}")
    return registry
