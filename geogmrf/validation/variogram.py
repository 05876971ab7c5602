"""The variogram of the data, beside that of data simulated from a model at the same places."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from geogmrf.api import fit, interpolate
from geogmrf.geometry.grid import Grid
from geogmrf.interface.dgmrf import DGMRF
from geogmrf.interface.incomplete_rows import IncompleteRows
from geogmrf.interface.options import Options, check_count, is_empty, transformed
from geogmrf.interface.signatures import with_keywords_of
from geogmrf.interface.transfer import transferred
from geogmrf.model.observations import Observations, measurements
from geogmrf.simulation.prior_draws import PriorDraws, stationary
from geogmrf.stacks.helpers import is_complete, with_covariates
from geogmrf.transforms import get_transform
from geogmrf.validation.pairs import binned_pairs, diagonal
from geogmrf.validation.windows import Sample, sampled

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Floats = NDArray[np.float64]

# Fewer simulations of more nodes, whose variograms vary less.
N_DRAWS, DRAWN_VALUES = (40, 400), 4_000_000
BAND = 0.9


@dataclass(frozen=True, eq=False, repr=False)
class Variogram:
    """Half the mean squared difference between observations, by their distance."""

    table: pd.DataFrame
    """For each bin: the mean ``distance``, the ``pairs`` used, and the semivariance of the ``data``. Then the
    ``model``'s mean over simulated data, 90% of which lie between ``lower`` and ``upper``."""
    model: DGMRF
    distance_units: str
    units: str
    """Of the data, before any transform."""
    removed: str
    """What was taken out of the values first, and where."""
    direction: float | None = None

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """The data's points over the model's curve and band, on ``ax`` or in a new figure."""
        from geogmrf.plotting.variogram import plot_variogram

        title = f"Variogram, less {self.removed}"
        title += "" if self.direction is None else f", towards {self.direction:g}°"
        return plot_variogram(self.table, title, self.distance_units, self.units, self.model.transform, ax)

    def __repr__(self) -> str:
        scale = f" on the {self.model.transform} scale" if self.model.transform else ""
        table = self.table.to_string(index=False, float_format="{:.5g}".format)
        return f"Variogram{scale}, less {self.removed}. Distances are in {self.distance_units}.\n{table}"


@with_keywords_of(interpolate, but=("std", "std_error", "per_slice", "exposure"))
def variogram(
    data: Any,
    column: Hashable | None = None,
    *,
    bins: int | ArrayLike = 15,
    max_distance: float | None = None,
    direction: float | None = None,
    **keywords: Any,
) -> Variogram:
    """Compare the data's variogram with a model's. Without ``model=`` one is fitted.

    Both are taken after the transform, and after the trend and the covariates are removed by least squares.
    A stack's slices are pooled, and a large raster is sampled in windows.

    Parameters
    ----------
    bins
        How many of equal width, or their edges.
    max_distance
        In map units, or km on lon/lat data. By default a third of the diagonal of the data, or of a window.
    direction
        Only pairs within 22.5° of this azimuth, in degrees clockwise from north.
    """
    edges = _checked_edges(bins, max_distance, direction)
    options = Options.of(keywords, data)
    found = sampled(data, column, options, max_distance if edges is None else edges[-1])
    model = options.model or fit(
        data, column, **{key: own for key, own in keywords.items() if key != "model"}
    )
    model = transferred(model, found.samples[0].space, found.units, options.grid is None)
    samples = [
        _prepared(sample, model, options.screen)
        for sample in found.samples
        if not all(map(is_empty, sample.slices))
    ]
    if not samples:
        raise ValueError("There is no observation to take a variogram of.")
    if edges is None:
        longest = max_distance or max(diagonal(own.places[_seen(own)]) for own in samples) / 3
        edges = np.linspace(0, longest, int(np.asarray(bins)) + 1)
    n_draws = int(np.clip(DRAWN_VALUES // sum(len(own.places) for own in samples), *N_DRAWS))
    sums = sum(
        _sums(sample, model, edges, direction, n_draws, np.random.default_rng([options.seed, number]))
        for number, sample in enumerate(samples)
    )
    counts, distances, squares, *simulated = np.transpose(sums)[:, np.transpose(sums)[0] > 0]
    if not counts.size:
        raise ValueError(
            f"No two observations lie within {edges[-1]:g} {found.distance_units}. Raise max_distance."
        )
    curves = np.array(simulated) / (2 * counts)
    lower, upper = np.quantile(curves, [(1 - BAND) / 2, (1 + BAND) / 2], axis=0, method="weibull")
    columns = {"distance": distances / counts, "pairs": counts.astype(int), "data": squares / (2 * counts)}
    table = pd.DataFrame(columns | {"model": curves.mean(axis=0), "lower": lower, "upper": upper})
    is_regressed = not isinstance(samples[0].space, Grid) or is_complete(found.samples[0].slices).any()
    removed = "a linear trend" if model.trend == "linear" else "the mean"
    if found.samples[0].slices[0].covariates is not None and is_regressed:
        removed += " and the covariates"
    if len(found.samples) > 1:
        removed += f", in each of {len(samples)} windows"
    return Variogram(table, model, found.distance_units, found.units, removed, direction)


def _checked_edges(bins: Any, max_distance: Any, direction: Any) -> Floats | None:
    if max_distance is not None and not (isinstance(max_distance, Real) and 0 < float(max_distance) < np.inf):
        raise ValueError(f"max_distance must be a positive number, not {max_distance!r}.")
    if direction is not None and not (isinstance(direction, Real) and np.isfinite(float(direction))):
        raise ValueError(f"direction is one azimuth in degrees, not {direction!r}.")
    if not np.ndim(bins):
        check_count("bins", bins, 1)
        return None
    edges = np.asarray(bins, np.float64)
    is_rising = edges.ndim == 1 and edges.size > 1 and edges[0] >= 0 and (np.diff(edges) > 0).all()
    if not is_rising or np.isinf(edges).any() or max_distance is not None:
        raise ValueError("The edges of bins must be finite and rise from 0 or above, without max_distance.")
    return edges


def _seen(sample: Sample) -> NDArray[np.int64]:
    return np.flatnonzero(np.any([~np.isnan(one.values) for one in sample.slices], axis=0))


def _prepared(sample: Sample, model: DGMRF, screen: bool) -> Sample:
    """The observed slices as the fit sees them, with a linear trend among their covariates."""
    if not isinstance(sample.space, Grid) and not is_complete(sample.slices).all():
        names = [f"number {number + 1}" for number in range(sample.slices[0].row_covariates.shape[1])]
        sample = sample._replace(slices=IncompleteRows(sample.slices, names).left_out())
    is_regressor, scale = is_complete(sample.slices), get_transform(model.transform)
    slices = [
        transformed(with_covariates(one, is_regressor), scale) for one in sample.slices if not is_empty(one)
    ]
    for number, found in enumerate(sample.suspects(slices) if screen else ()):
        is_suspect = np.isin(np.arange(len(sample.places)), found.rows)
        slices[number] = replace(slices[number], values=np.where(is_suspect, np.nan, slices[number].values))
    if model.trend == "linear" and isinstance(sample.space, Grid):
        cells = np.column_stack(np.divmod(slices[0].row_nodes, sample.space.shape[1]))
        slopes = cells[:, list(sample.space.slope_axes)]
        slices = [replace(one, covariates=np.hstack([one.row_covariates, slopes])) for one in slices]
    return sample._replace(slices=slices)


def _residuals(one: Observations, columns: Floats) -> Floats:
    """Of ``columns``, of shape (rows, k), after a regression over the observed rows. NaN in the others."""
    is_seen, residuals = ~np.isnan(one.values), np.full(columns.shape, np.nan)
    design = measurements(replace(one, nodes=None), np.arange(is_seen.size)).design
    residuals[is_seen] = columns[is_seen] - design @ (design.T @ columns[is_seen]) / len(design)
    return residuals


def _sums(
    sample: Sample,
    model: DGMRF,
    edges: Floats,
    direction: float | None,
    n_draws: int,
    rng: np.random.Generator,
) -> Floats:
    """For each bin: its pairs, their distances, and the squared differences of the data and of each draw."""
    slices, seen = sample.slices, _seen(sample)
    values = np.hstack([_residuals(one, one.values[:, None]) for one in slices])[seen]
    one, own_model = slices[0], model
    if len(slices) > 1:
        # The same draws stand for every slice, with each place's usual noise and covariates.
        noises = pd.DataFrame([each.row_noise**2 for each in slices]).mean().to_numpy() ** 0.5
        usual = np.mean([each.row_covariates for each in slices], axis=0)
        anywhere = np.where(np.isin(np.arange(one.values.size), seen), 0.0, np.nan)
        one = replace(one, values=anywhere, covariates=usual, noise_std=noises)
        own_model = DGMRF.of(stationary(model))
    draws = PriorDraws(own_model, sample.space, one).draws(n_draws, int(rng.integers(2**31)), noise=True)
    if np.isfinite(bounds := get_transform(model.transform).bounds).any():
        effects = one.values - _residuals(one, one.values[:, None])[:, 0]
        draws = np.clip(draws + model.offset + effects - np.nanmean(effects), *bounds)
    draws = _residuals(one, draws.T)[seen].astype(np.float32)
    sums = np.zeros((edges.size - 1, 3 + n_draws))
    for total, pairs in zip(sums, binned_pairs(sample.places[seen], edges, direction, rng), strict=True):
        n_parts = 1 + pairs.first.size * (n_draws + len(slices)) // 2**20
        for first, second, distances in zip(*(np.array_split(own, n_parts) for own in pairs), strict=True):
            squares = (values[first] - values[second]) ** 2
            counts = (~np.isnan(squares)).sum(axis=1)
            total[:3] += counts.sum(), counts @ distances, np.nansum(squares)
            total[3:] += counts @ (draws[first] - draws[second]) ** 2
    return sums
