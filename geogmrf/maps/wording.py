"""Numbers and positions as short plain text."""

from typing import Any

import numpy as np
import pandas as pd

from geogmrf.maps.drawing.projection import nearest_turn
from geogmrf.maps.study import Study


def estimate_text(mean: float, std: float, units: str) -> str:
    """With the digits that the std supports."""
    if not std > 1e-6 * abs(mean):
        return f"{mean:.6g}{'' if np.isnan(std) else f' ± {std:.2g}'} {units}".strip()
    decimals = 1 - int(np.floor(np.log10(std)))
    if not -6 < decimals < 7:
        return f"{mean:.5g} ± {std:.2g} {units}".strip()
    shown = (f"{round(number, decimals):,.{max(decimals, 0)}f}" for number in (mean, std))
    return f"{' ± '.join(shown)} {units}".strip()


def longitude_text(longitude: float) -> str:
    east = round(float(nearest_turn(longitude, 0)), 4)
    return f"{abs(east):.7g}°{'' if east % 180 == 0 else 'E' if east > 0 else 'W'}"


def latitude_text(latitude: float) -> str:
    north = round(latitude, 4)
    return f"{abs(north):.6g}°{'' if north == 0 else 'N' if north > 0 else 'S'}"


def place_text(study: Study, reading: pd.Series) -> str:
    x, y = reading["x"], reading["y"]
    is_spherical = study.atlas.projection.spherical
    where = f"{latitude_text(y)} {longitude_text(x)}" if is_spherical else f"x {x:.8g}, y {y:.8g}"
    return where if reading.name is None else f"{reading.name} · {where}"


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
    return f"Regional mean {mean} · 95% interval {region['lower']:.5g} to {region['upper']:.5g}"


def label_text(label: Any) -> str:
    """A coordinate of the stack, without a midnight that says nothing."""
    return f"{label:.6g}" if isinstance(label, float | np.floating) else str(label).removesuffix(" 00:00:00")


def title_text(study: Study) -> str:
    slices = (
        f"{dim} {label_text(labels[at])}"
        for (dim, labels), at in zip(study.atlas.stack.items(), study.position, strict=True)
    )
    return " · ".join(part for part in (study.name, *slices) if part)


def length_text(length: float, units: str) -> str:
    return f"{length / 1000:g} km" if units == "m" and length >= 1000 else f"{length:g} {units}"
