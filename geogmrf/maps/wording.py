"""Numbers and positions as short plain text."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from geogmrf.maps.drawing.projection import nearest_turn
from geogmrf.maps.study import Study


def rounded_text(number: float, precision: float) -> str:
    """Down to the second digit of ``precision``."""
    if not precision > 1e-6 * abs(number):
        return f"{number:.6g}"
    decimals = 1 - int(np.floor(np.log10(precision)))
    rounded = round(number, decimals) + 0.0
    return f"{rounded:,.{max(decimals, 0)}f}" if -6 < decimals < 7 else f"{rounded:.6g}"


def estimate_text(mean: float, std: float, units: str) -> str:
    spread = "" if np.isnan(std) else f" ± {rounded_text(std, std)}"
    return f"{rounded_text(mean, std)}{spread} {units}".strip()


def longitude_text(longitude: float) -> str:
    east = round(float(nearest_turn(longitude, 0)), 4)
    return f"{abs(east):.7g}°{'' if east % 180 == 0 else 'E' if east > 0 else 'W'}"


def latitude_text(latitude: float) -> str:
    north = round(latitude, 4)
    return f"{abs(north):.6g}°{'' if north == 0 else 'N' if north > 0 else 'S'}"


def place_text(study: Study, reading: pd.Series) -> str:
    x, y = reading["x"], reading["y"]
    is_spherical = study.atlas.projection.spherical
    where = f"{latitude_text(y)} {longitude_text(x)}" if is_spherical else f"x {x:.7g}, y {y:.7g}"
    if reading.name is None:
        return where
    return f"{'' if isinstance(reading.name, str) else 'row '}{reading.name} · {where}"


def reading_text(study: Study, reading: pd.Series) -> str:
    parts = [place_text(study, reading)]
    mean = reading.get("posterior_mean", np.nan)
    if np.isfinite(mean):
        parts.append(estimate_text(mean, reading.get("posterior_std", np.nan), study.units))
    if reading.get("is_observed") and "filled" in reading:
        parts.append(f"observed: {reading['filled']:.6g}")
    elif np.isnan(mean):
        parts.append("no value")
    elif "is_observed" in reading:
        parts.append("not observed")
    return " · ".join(parts)


def region_text(study: Study, region: pd.Series) -> str:
    if not region["area"] > 0:
        return "The region holds no values."
    mean = estimate_text(region["posterior_mean"], region["posterior_std"], study.units)
    lower, upper = (rounded_text(region[end], region["posterior_std"]) for end in ("lower", "upper"))
    return f"Regional mean {mean} · 95% interval {lower} to {upper}"


def slice_text(dim: Hashable, labels: pd.Index, position: int) -> str:
    if labels.dtype.kind == "f":
        return f"{dim} {labels[position]:.6g}"
    # As a whole, an index of dates leaves out the time of day only if all are midnight.
    return f"{dim} {labels.astype(str)[position]}"


def title_text(study: Study) -> str:
    stack = study.atlas.stack
    slices = (slice_text(dim, stack[dim], at) for dim, at in study.indexers(study.position).items())
    return " · ".join(part for part in (study.name, *slices) if part)


def length_text(length: float, units: str) -> str:
    return f"{length / 1000:g} km" if units == "m" and length >= 1000 else f"{length:g} {units}"
