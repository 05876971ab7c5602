"""The functions that users call."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import xarray as xr

from geogmrf.interface.conditioning import conditioned, models_for
from geogmrf.interface.dgmrf import DGMRF
from geogmrf.interface.options import Options, check_count
from geogmrf.interface.posterior import STD_ERROR, Posterior, check_std_error
from geogmrf.interface.signatures import with_keywords_of
from geogmrf.io.base import Result
from geogmrf.io.cleaning import NoObservation
from geogmrf.io.datasets import merged_results, raster_names
from geogmrf.io.devices import device_for, holds_cupy, on_host
from geogmrf.io.graph import Graph
from geogmrf.io.memory import CELLS_PER_TILE, refuse_too_many_draws
from geogmrf.progress import track

if TYPE_CHECKING:
    from geogmrf.chunked.posterior import ChunkedPosterior


def interpolate(
    data: Any,
    column: Hashable | None = None,
    *,
    graph: Graph | None = None,
    grid: Any = None,
    time: Hashable | None = None,
    model: DGMRF | None = None,
    covariates: Any = None,
    domain: Any = None,
    noise_std: Any = None,
    exposure: Any = None,
    transform: str | None = None,
    screen: bool = True,
    std: bool = True,
    std_error: float = STD_ERROR,
    layers: int | None = None,
    levels: int | None = None,
    trend: str | None = None,
    method: str = "likelihood",
    per_slice: bool = False,
    seed: int = 0,
    device: str | None = None,
) -> Result:
    """Fill the gaps in geodata, and say how uncertain each value is.

    Parameters
    ----------
    data
        A DataArray or Dataset of rasters or of stations, a GeoDataFrame of polygons or points, or values
        on the nodes of ``graph``. Gaps are NaN or declared nodata.
    column
        The column of a table, or one variable of a Dataset.
    graph
        Which values are neighbours. Rasters and tables get one by themselves.
    grid
        For points, stations and polygons: a template raster, or a cell size, to predict on.
    time
        The column of dates in a table with a row for each place and date. False pools all dates into one map.
    model
        From ``fit`` or ``load``. Without it a model is fitted to the data.
    covariates
        Predictors: arrays, or names in the table or Dataset. They may have gaps.
    domain
        The cells that belong to the field: a mask, geometries, or "holes" for only enclosed gaps.
        The others stay NaN and are barriers.
    noise_std
        Known measurement noise in the data's units: one number, or one for each observation.
    exposure
        Says that the values are Poisson counts among so many people, or in so much time or area: a name, an
        array or one number. Results are of the rate per unit of it.
    transform
        "log", "sqrt" or "logit". Results are on the original scale. A 0 under "sqrt", and a 0 or 1 under
        "logit", says that the field is at or beyond that bound.
    screen
        Values that look wrong stay in ``filled`` but are not used, with a warning. False trusts all values.
    std
        False leaves out the stds, which take most of the time.
    std_error
        The median Monte Carlo error of the std, as a share of it. Half the error costs four times the draws.
    layers
        The number of layers in each level of a fitted model.
    levels
        The number of coarse levels in a fitted model.
    trend
        The trend of a fitted model: "constant" or "linear".
    method
        What the fit maximises: "likelihood" or "elbo".
    per_slice
        Fill each time, depth or band by itself, with its own model unless one is given.
    seed
        The same seed gives the same result.
    device
        "cpu" or "cuda". By default, where the data are. CuPy arrays in give CuPy arrays out.

    Returns
    -------
    A Dataset or GeoDataFrame labelled as the data were, with ``filled``, ``posterior_mean``,
    ``posterior_std``, ``predictive_std`` and ``is_observed``. For a whole Dataset each of these names
    follows the variable's, as in ``sst_filled``, and classes and directions are passed through unfilled.
    A raster in Dask chunks gives a lazy result.
    """
    check_std_error(std_error)
    options = Options(
        graph=graph,
        grid=grid,
        time=time,
        model=model,
        screen=screen,
        covariates=covariates,
        domain=domain,
        noise_std=noise_std,
        exposure=exposure,
        transform=transform,
        layers=layers,
        levels=levels,
        trend=trend,
        method=method,
        per_slice=per_slice,
        seed=seed,
        device=device_for(data, device),
    )

    def fill(name: Hashable | None) -> Result:
        if (chunked := _chunked(data, name, options)) is not None:
            return chunked.result(std, std_error)
        posterior = conditioned(data, name, options, std_error)
        result = posterior.result(std)
        posterior.slot.release()  # Results are often kept by the dozen, and seldom asked again.
        return result

    if isinstance(data, xr.Dataset) and column is None:
        names = raster_names(on_host(data), options.companions)
        results: dict[Hashable, Any] = dict.fromkeys(names)
        refusals = []
        for name in track(names, "Filling variables"):
            try:
                results[name] = fill(name)
            except NoObservation as refusal:
                refusals.append(refusal)
        if len(refusals) == len(names):
            raise refusals[0]
        return merged_results(data, results)
    return fill(column)


@with_keywords_of(interpolate, but=("model", "per_slice", "std", "std_error"))
def fit(data: Any, column: Hashable | None = None, **keywords: Any) -> DGMRF:
    """Fit one model, to save or to use on other data."""
    options = Options.of(keywords, data)
    chunked = _chunked(data, column, options)
    return (chunked.models if chunked else models_for(*options.opened(data, column)))[0]


@with_keywords_of(interpolate, but=("std", "std_error"))
def simulate(data: Any, column: Hashable | None = None, *, n: int = 1, **keywords: Any) -> Any:
    """Conditional simulations, as from ``condition(...).sample(n)``, but lazy for a chunked raster.

    Parameters
    ----------
    n
        How many to draw.
    """
    check_count("n", n, 1)
    options = Options.of(keywords, data)
    if (found := options.chunked(data, column)) is not None:
        refuse_too_many_draws(n, min(found[0].size, CELLS_PER_TILE))
    return (_chunked(data, column, options) or conditioned(data, column, options, STD_ERROR, n)).sample(n)


@with_keywords_of(interpolate, but=("std",))
def condition(
    data: Any, column: Hashable | None = None, *, std_error: float = STD_ERROR, **keywords: Any
) -> Posterior:
    """The posterior, for simulations, quantiles, regional means and added measurements.

    A chunked raster is loaded into memory.
    """
    check_std_error(std_error)
    return conditioned(data, column, Options.of(keywords, data), std_error)


def _chunked(data: Any, column: Hashable | None, options: Options) -> "ChunkedPosterior | None":
    if (found := options.chunked(data, column)) is None:
        return None
    from geogmrf.chunked.posterior import ChunkedPosterior

    return ChunkedPosterior(*found, options, column, gives_cupy=holds_cupy(data))
