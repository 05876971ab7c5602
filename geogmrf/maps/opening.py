"""Tell a result from data with gaps, and bring either into the form that the map shows."""

import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from geogmrf.interface.notes import request_notes
from geogmrf.interface.options import Options
from geogmrf.interface.posterior import Posterior
from geogmrf.io.base import Result
from geogmrf.io.devices import on_host
from geogmrf.io.tables.attributes import read_table
from geogmrf.plotting.contents import Quantity, quantity_in, result_in
from geogmrf.reopening import posterior_of
from geogmrf.transforms import get_transform

STDS = ("posterior_std", "predictive_std")


@dataclass(frozen=True, eq=False)
class Opened:
    result: Result
    """For data with gaps: only the observations, as ``filled`` and ``is_observed``."""
    quantity: Quantity
    posterior: Posterior | None = None
    unfitted: Any = None
    """The data, if they have gaps to fill."""


def open_data(data: Any, column: Hashable | None, keywords: Mapping[str, Any], units: str | None) -> Opened:
    if isinstance(data, Posterior):
        data = replace(data, gives_cupy=False).result()
    if isinstance(data, str | os.PathLike):
        data = read_table(data)
    # A table's result still holds its data, so a column with keywords asks for a new fit.
    wants_fit = isinstance(data, pd.DataFrame) and column is not None and bool(keywords)
    result = None if wants_fit else result_in(data, column)
    if result is None:
        return _observations(data, column, keywords, units)
    quantity = quantity_in(result, units)
    if quantity.transform is None and list(keywords) == ["transform"]:
        quantity = replace(quantity, transform=get_transform(keywords["transform"]))
    elif keywords:
        raise TypeError(f"{list(keywords)} would steer a fit, but this is a result already. Leave them out.")
    posterior = None if _is_on_disk(result) else posterior_of(result)
    if posterior is not None and posterior.gives_cupy:
        posterior = replace(posterior, gives_cupy=False)
    return Opened(on_host(result), quantity, posterior)


def _is_on_disk(result: Result) -> bool:
    """The map reads only what it shows of such a result. xarray has no public way to tell."""
    return isinstance(result, xr.Dataset) and not result["posterior_mean"].variable._in_memory


def without(result: Result, names: Sequence[str]) -> Result:
    """A table that was a result before would pass its old columns off as those of a new fit."""
    return result.drop(columns=list(names), errors="ignore") if isinstance(result, pd.DataFrame) else result


def _observations(
    data: Any, column: Hashable | None, keywords: Mapping[str, Any], units: str | None
) -> Opened:
    options = Options(**{name: value for name, value in keywords.items() if name != "std_error"})
    source = options.source(data, column)
    values = np.stack([one.values for one in source.slices])
    result = without(
        source.wrap({"filled": values, "is_observed": ~np.isnan(values)}), ["posterior_mean", *STDS]
    )
    result.attrs |= request_notes(options) | {"geogmrf_column": "" if column is None else column}
    if options.exposure is not None:
        result.attrs["geogmrf_other_inputs"] = '["exposure"]'
    return Opened(result, replace(quantity_in(result, units), transform=options.scale), unfitted=data)
