"""A given model in the units of the data that it is to fill, or the reason why it cannot fill them."""

import math
from dataclasses import replace

import numpy as np

from geogmrf.geometry.grid import Grid
from geogmrf.geometry.network import Points, Space
from geogmrf.interface.dgmrf import DGMRF
from geogmrf.io.units import conversion
from geogmrf.model.raster_prior import row_widths

# A model knows nothing of detail within its cells. Below this share of their size, its intervals fail.
FINEST_SHARE = 0.8


def transferred(model: DGMRF, space: Space, value_units: str, has_own_cells: bool) -> DGMRF:
    """``has_own_cells`` is false for a grid that only receives stations or polygons."""
    model = _in_value_units(model, value_units)
    if model.is_continuous:
        return _for_points(model, space)
    if isinstance(space, Grid) and model.cell_size is not None and "cells" not in (model.units, space.units):
        return _for_grid(model, model.cell_size, space, has_own_cells)
    return model


def _in_value_units(model: DGMRF, units: str) -> DGMRF:
    if not units or model.value_units in ("", units):
        return model
    factor, offset = conversion(model.value_units, units) or (None, 0.0)
    if factor is None or (model.transform and offset) or (factor != 1 and "logit" in str(model.transform)):
        under = f" under transform={model.transform!r}" if factor else ""
        raise ValueError(
            f"The model was fitted on values in {model.value_units!r}, which cannot be converted{under} to "
            f"the data's {units!r}. Fit a new model, or correct the data's attrs['units']."
        )
    if model.transform == "log":
        factor, offset = 1.0, math.log(factor)
    elif model.transform == "sqrt":
        factor = math.sqrt(factor)
    return replace(model.scaled(factor), offset=factor * model.offset + offset, value_units=units)


def _length_factor(model: DGMRF, units: str, is_same_size: bool = False) -> float:
    """From the model's unit of distance. Coordinates without a CRS are taken to be in the other's metres."""
    if found := conversion(model.units, units):
        return found[0]
    if is_same_size or {model.units, units} == {"map units", "m"}:
        return 1.0
    raise ValueError(
        f"The model has its ranges in {model.units}, which cannot be converted to the data's {units}. "
        "Give both the same CRS, or fit a new model."
    )


def _for_points(model: DGMRF, space: Space) -> DGMRF:
    if not isinstance(space, Points):
        raise ValueError(
            "This model was fitted on points, and fills only points, without graph= or grid=. "
            "Fit a new model, with the keywords that you fill with."
        )
    (level,), factor = model.levels, _length_factor(model, space.units)
    (layer,) = level.layers
    layer = replace(layer, parts=tuple(replace(part, range=factor * part.range) for part in layer.parts))
    return replace(model, levels=(replace(level, layers=(layer,)),), units=space.units)


def _for_grid(model: DGMRF, fitted: tuple[float, float], grid: Grid, has_own_cells: bool) -> DGMRF:
    cells = grid.cell_size[0], float(np.median(row_widths(grid, len(model.levels[0].layers))))
    factor = _length_factor(model, grid.units, np.allclose(cells, fitted, 0.01, 0))
    height, width = factor * fitted[0], factor * fitted[1]
    # Lon/lat cells narrow towards the poles, so one side may shrink.
    if has_own_cells and max(cells[0] / height, cells[1] / width) < FINEST_SHARE:
        raise ValueError(
            f"The model was fitted on cells of {height:.3g} by {width:.3g} {grid.units}, and knows nothing "
            f"of the detail in these finer ones of {cells[0]:.3g} by {cells[1]:.3g}. Fit a model to them."
        )
    return replace(model, cell_size=(height, width), units=grid.units)
