"""Simulate from a model without conditioning on data."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from geogmrf.interface.dgmrf import DGMRF
from geogmrf.interface.options import Options, check_count, transformed
from geogmrf.interface.transfer import transferred
from geogmrf.io.attributes import quantity_of
from geogmrf.io.datasets import from_dataset
from geogmrf.io.devices import on_host
from geogmrf.io.graph import Graph
from geogmrf.io.memory import refuse_too_many_draws
from geogmrf.io.rasters.crs import TEXT_ATTRIBUTES
from geogmrf.io.rasters.result import stacked_layers
from geogmrf.io.units import conversion, value_units
from geogmrf.simulation.prior_draws import PriorDraws, stationary

_COLUMN = "geogmrf_template"


def simulate_unconditional(
    model: DGMRF,
    template: Any,
    column: Hashable | None = None,
    *,
    n: int = 1,
    graph: Graph | None = None,
    domain: Any = None,
    noise: bool = False,
    local_roughness: bool = False,
    seed: int = 0,
) -> Any:
    """Fields with a model's mean and covariance that pass through no observation.

    They hold no slope and no effect of covariates, whose coefficients are no part of a model.

    Parameters
    ----------
    model
        From ``fit`` or ``load``.
    template
        Where to simulate: a raster, a table of points or polygons, an array of stations, or a Graph.
    column
        One variable of a Dataset. For a table, only ``local_roughness`` needs it.
    n
        How many to draw.
    graph
        Which rows of the template are neighbours. Rasters and tables get one by themselves.
    domain
        The cells of a raster to keep: a mask, or geometries. The others are NaN.
    noise
        Add the model's measurement noise, to simulate data and not the field.
    local_roughness
        Be rough and smooth where the template's values are. By default they are not read. Not for points.
    seed
        The same seed gives the same fields.

    Returns
    -------
    As ``simulate`` does: a DataArray along ``draw``, or a table with the columns ``draw_0``, ``draw_1``, ...
    """
    check_count("n", n, 1)
    if not isinstance(model, DGMRF):
        raise TypeError(f"The first argument is a model from geogmrf.fit, not {type(model).__name__}.")
    if local_roughness and model.is_continuous:
        raise ValueError("A model of points is simulated with one roughness. Leave local_roughness= out.")
    if isinstance(template, Graph):
        template, graph = np.ones(template.index.size), template
    if not local_roughness:
        model = DGMRF.of(stationary(model))
        template, column = _blank(on_host(template), column, model.value_units)
    time = False if isinstance(template, pd.DataFrame) else None
    options = Options(model=model, graph=graph, domain=domain, time=time, seed=seed)
    source = options.source(template, column)
    model = transferred(model, source.graph.space, value_units(template, column), True)
    if len(source.slices) > 1:
        raise ValueError(
            "A model does not say how slices go together. Select one, as with template.isel(time=0)."
        )
    (one,), grid = source.slices, source.graph.grid
    refuse_too_many_draws(n, one.values.size)
    one = transformed(one, options.scale) if local_roughness else one
    draws = options.scale.inverse(
        model.offset + PriorDraws(model, source.graph.space, one).draws(n, seed, noise)
    )
    if grid is not None and grid.domain is not None:
        draws[:, ~grid.domain.ravel()[one.row_nodes]] = np.nan
    names = [f"draw_{number}" for number in range(n)]
    wrapped = source.wrap(dict(zip(names, draws[:, None], strict=True)))
    if isinstance(wrapped, xr.Dataset):
        return stacked_layers(wrapped[names], "draw", range(n))
    return wrapped[[*names, *wrapped.columns[wrapped.dtypes.astype(str) == "geometry"]]]


def _blank(template: Any, column: Hashable | None, units: str) -> tuple[Any, Hashable | None]:
    """The template's places and labels with ones for values, since a source takes no data without any.

    It has the model's ``units`` unless it states some that they convert to.
    """
    if isinstance(template, pd.DataFrame):
        table = template.assign(**{_COLUMN: 1.0})
        table.attrs.pop("units", None)  # A table of draws has no label for them.
        return table, _COLUMN
    if isinstance(template, xr.Dataset):
        template, column = from_dataset(template, column, {})[0], None
    if isinstance(template, pd.Series):
        return pd.Series(1.0, template.index), column
    if not isinstance(template, xr.DataArray):
        return np.ones(np.shape(template)) if np.ndim(template) else template, column
    blank = template.copy(deep=False, data=np.broadcast_to(1.0, template.shape))
    placing = {key: held for key, held in template.attrs.items() if key in (*TEXT_ATTRIBUTES, "grid_mapping")}
    quantity = quantity_of(template)
    if units and ("units" not in quantity or conversion(units, quantity["units"]) is None):
        blank.name, quantity = None, {"units": units}
    blank.attrs = quantity | placing
    blank.encoding = {key: held for key, held in template.encoding.items() if key == "grid_mapping"}
    return blank, column
