"""Counts and their exposure, as observed rates."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import xarray as xr

from geogmrf.io.attributes import PER_EXPOSURE, WITHOUT_UNITS
from geogmrf.io.base import Result, Source
from geogmrf.io.graph import Graph
from geogmrf.io.rasters.source import RasterSource
from geogmrf.model.observations import Floats, Observations
from geogmrf.transforms import Log

# Counts that were stored as float32, or as averages and multiplied back, are whole to about this.
_ROUNDING = 1e-3
# What a model of counts records as the units of its values.
RATE_UNITS = "per unit of exposure"


@dataclass(frozen=True, eq=False, kw_only=True)
class Rates(Observations):
    """The values are Poisson counts divided by their exposure."""

    exposure: Floats
    """For each row. NaN where it is not known, which is only so in gaps."""

    @classmethod
    def of(cls, counts: Observations) -> "Rates":
        """``counts.noise_std`` holds the exposure."""
        values, exposure = counts.values, counts.row_noise
        if (odd := values[(values < 0) | (abs(values - values.round()) > _ROUNDING)]).size:
            raise ValueError(
                f"With exposure= the values are counts, but {odd.size} are negative or not whole, such as "
                f"{odd[0]:g}. Pass the counts and not their rate. For an average over years, multiply it and "
                "the exposure by their number."
            )
        for is_bad, fault in (
            (~np.isnan(values) & np.isnan(exposure), "have no exposure. Give them one, or make them gaps"),
            ((values > 0) & (exposure == 0), "are above 0 with an exposure of 0. Correct one or the other"),
        ):
            if is_bad.any():
                raise ValueError(f"{is_bad.sum()} counts {fault}.")
        kept: dict[str, Any] = {field.name: getattr(counts, field.name) for field in fields(counts)}
        kept.update(values=values.round() / np.where(exposure > 0, exposure, np.nan), noise_std=None)
        return cls(**kept, exposure=exposure)

    def moments(self, mean: Floats, std: Floats, with_stds: bool) -> dict[str, Floats]:
        """A result's mean and stds, from those of the log rate. A measurement is a count over exposure."""
        mean, std = Log().moments(mean, std)
        predictive = np.sqrt(std**2 + mean / np.where(self.exposure > 0, self.exposure, np.inf))
        return {"posterior_mean": mean} | (
            {"posterior_std": std, "predictive_std": predictive} if with_stds else {}
        )


@contextmanager
def naming_exposure(are_counts: bool = True) -> Iterator[None]:
    """An exposure says how precise each value is, so sources read it as they do ``noise_std``."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if are_counts:
            message = str(error).replace("noise_std", "exposure")
            error.args = (message.removesuffix(" Leave it out to have it fitted."),)
        raise


def as_rates(source: Source) -> Source:
    """From a source of counts that was given their exposure as its noise."""
    rates: Any = copy.copy(source)
    rates.slices = [Rates.of(one) for one in source.slices]
    if source.graph.grid is not None and source.slices[0].nodes is not None:
        # One number is the exposure of each station or polygon, and not of the cells that receive them.
        rates.slices = [
            replace(one, exposure=np.where(np.isnan(one.values), np.nan, one.exposure))
            for one in rates.slices
        ]
    if all(np.isnan(one.values).all() for one in rates.slices):
        raise ValueError("No count has an exposure above 0, so nothing is known of the rate.")
    return rates


def with_equal_neighbours(source: Source) -> Source:
    """Counts are noisy, so their average gains more from every neighbour than from the nearest."""
    equal: Any = copy.copy(source)
    dataset = source.graph.dataset
    equal.graph = Graph(dataset.assign(weight=xr.ones_like(dataset["weight"])), source.graph.index)
    return equal


def wrapped_rates(source: Source, variables: Mapping[str, Any]) -> Result:
    """The source labels them as the counts that it was given."""
    if isinstance(source, RasterSource):
        return raster_of_rates(source.wrap, variables)
    result = source.wrap(variables)
    if isinstance(result, xr.Dataset):
        return _relabelled(result)
    result.attrs = {key: held for key, held in result.attrs.items() if key != "units"}
    return result


def raster_of_rates(
    wrap: Callable[[Mapping[str, Any]], xr.Dataset], variables: Mapping[str, Any]
) -> xr.Dataset:
    result = wrap(variables)
    if "filled" in variables:
        # With the other variables, a repeated column at the dateline would get its counts back.
        result["filled"] = wrap({"filled": variables["filled"]})["filled"]
    return _relabelled(result)


def _relabelled(result: xr.Dataset) -> xr.Dataset:
    """The units and the standard name of a count are not those of its rate."""
    for name, array in result.items():
        if name not in WITHOUT_UNITS:
            array.attrs.pop("units", None)
            array.attrs.pop("standard_name", None)
            array.attrs["long_name"] += PER_EXPOSURE
    return result
