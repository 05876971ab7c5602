"""A station's own value of a covariate, such as its true elevation beside a DEM."""

import warnings
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geogmrf.io.tables.slots import Readings

Floats = NDArray[np.float64]

# A column is the raster's quantity if it differs from it by at most the first of these shares of the raster's
# std. Or it may differ by the second, if it rises with the raster by between 1 / MAX_SLOPE and MAX_SLOPE.
CLOSE, LOOSE, MAX_SLOPE = 0.2, 2.0, 1.6


def paired(covariates: Any) -> tuple[Any, dict[str, str]]:
    """From ``{name: (raster, column)}``, the rasters, and the column that goes with each name."""
    if type(covariates) is not dict:
        return covariates, {}
    pairs = {
        name: given
        for name, given in covariates.items()
        if isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], str)
    }
    rasters = covariates | {name: raster for name, (raster, _) in pairs.items()}
    return rasters, {str(name): column for name, (_, column) in pairs.items()}


def own_values(
    readings: Readings,
    filled: Hashable,
    name: str,
    pairs: Mapping[str, str],
    on_raster: Floats,
    spread: float,
) -> Floats | None:
    """For each reading, NaN where it has none. ``on_raster`` is its cell's, ``spread`` the cells' std."""
    if name in pairs:
        if pairs[name] == filled or (own := readings.column(pairs[name])) is None:
            raise ValueError(
                f"The covariate {name!r} is paired with {pairs[name]!r}, which is no other column."
            )
        return own
    try:
        own = None if name == filled else readings.column(name)
    except (TypeError, ValueError) as error:
        reason = f"it cannot be read. {error}"
    else:
        if own is None or np.isnan(own).all() or _agree(own, on_raster, spread):
            return own
        reason = "it does not agree with the raster. Check its units."
    warnings.warn(
        f"The stations' own {name!r} is not used, as {reason} "
        f"To insist on it, pass covariates={{{name!r}: (raster, {name!r})}}.",
        stacklevel=9,
    )
    return None


def _agree(own: Floats, on_raster: Floats, spread: float) -> bool:
    both = ~np.isnan(own + on_raster)
    if not both.any():
        return False
    own, on_raster = own[both], on_raster[both]
    distance, centred = np.sqrt(np.mean((own - on_raster) ** 2)), on_raster - on_raster.mean()
    rise, run = own @ centred, centred @ centred
    return bool(
        distance <= CLOSE * spread
        or (distance <= LOOSE * spread and run / MAX_SLOPE < rise < run * MAX_SLOPE)
    )
