"""What is known about a field after seeing the data, in the user's own layout and units."""

import weakref
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import sparse

from geogmrf.inference.field_posterior import FieldPosterior
from geogmrf.inference.parts import Independent, Part, selected
from geogmrf.inference.slice_posterior import Rows, Slice, SolverSlot
from geogmrf.inference.summaries import correlation_with, most_informative_row, weighted_sums
from geogmrf.interface.dgmrf import DGMRF
from geogmrf.interface.notes import data_notes, suspect_notes
from geogmrf.interface.options import check_count
from geogmrf.interface.regions import by_slice, regional_totals
from geogmrf.interface.screening import Record
from geogmrf.interface.stack_axes import stack_axes
from geogmrf.interface.what_if import with_count, with_measurement
from geogmrf.io.base import Result, Source
from geogmrf.io.checksums import checksum_attribute, fingerprint
from geogmrf.io.cleaning import checked_noise
from geogmrf.io.counts import Rates, wrapped_rates
from geogmrf.io.devices import on_gpu
from geogmrf.io.memory import refuse_too_many_draws
from geogmrf.io.provenance import provenance
from geogmrf.io.rasters.result import stacked_layers
from geogmrf.io.rasters.source import RasterSource
from geogmrf.io.stacks import positions_of
from geogmrf.progress import track
from geogmrf.stacks.helpers import is_complete
from geogmrf.transforms import Transform, get_transform, result_moments

STD_ERROR = 0.04
# Each exact sum takes a solve of the whole stack. More than so many share one set of draws.
MAX_EXACT_SUMS = 64


class Kept(NamedTuple):
    posterior: "Posterior"
    fingerprint: int
    """Of its result, as that was made."""


POSTERIORS_OF_RESULTS: dict[int, Kept] = {}
"""By the id of each live result. One cannot be a key, and what it held itself would be copied and saved."""


def check_std_error(std_error: float) -> None:
    if not isinstance(std_error, Real) or not 0 < std_error < 1:
        raise ValueError(f"std_error is a share of the std, such as 0.02, not {std_error!r}.")


def field_moments(
    one: Slice | FieldPosterior,
    transform: Transform,
    known_noise: float | Rows | None,
    std: bool,
    error: float,
) -> dict[str, Rows]:
    """A result's mean and, if ``std``, its two stds."""
    if std:
        return result_moments(transform, one.mean, one.std(error), one.noise_std, known_noise)
    # With a transform, the mean on the data's scale depends on the std on the model's.
    mean = one.mean if transform.name is None else transform.moments(one.mean, one.std(error))[0]
    return {"posterior_mean": mean}


def only_model(models: Sequence[DGMRF]) -> DGMRF:
    if len(set(models)) > 1:
        raise ValueError("Each slice has its own model. Select one with isel, or see .models.")
    return models[0]


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """The answer of ``geogmrf.condition``. It solves when first asked, and keeps the mean and std.

    Answers describe the field without measurement noise, on the data's own scale. Maps come back as
    DataArrays or, for a table, as pandas objects with its index. A place is an (x, y) pair in the data's
    coordinates, or an index label. In a stack, ``at`` names the slice, as in ``{"time": "2020-03-01"}``.
    """

    source: Source
    models: Sequence[DGMRF]
    whole: Slice
    """Over the rows of all slices."""
    slot: SolverSlot
    regressors: tuple[str, ...] = ()
    n_together: int = 1
    """How many slices were looked at together, some of which may since have been left out."""
    seed: int = 0
    std_error: float = STD_ERROR
    column: Hashable | None = None
    n_added: int = 0
    """By ``with_observation``."""
    gives_cupy: bool = False
    suspects: Sequence[Record] = ()
    """The values that were screened out."""
    notes: Mapping[str, Any] = field(default_factory=dict)
    """What a result is to record of the request."""

    @cached_property
    def slices(self) -> Sequence[Slice]:
        return [selected(self.whole, [number], self._n_rows) for number in range(len(self.models))]

    @property
    def _n_rows(self) -> int:
        return self.source.slices[0].values.size

    @property
    def _are_rates(self) -> bool:
        return isinstance(self.source.slices[0], Rates)

    @property
    def model(self) -> DGMRF:
        return only_model(self.models)

    @property
    def transform(self) -> Transform:
        return get_transform(self.models[0].transform)

    def result(self, std: bool = True, std_error: float | None = None) -> Result:
        """What ``interpolate`` returns. ``std_error`` is the median Monte Carlo error of the std."""
        error = self.std_error if std_error is None else std_error
        check_std_error(error)
        slices = [
            self._variables(number, std, error) for number, _ in enumerate(self._each("Filling slices"))
        ]
        result = self._on_host({name: np.stack([one[name] for one in slices]) for name in slices[0]})
        result.attrs |= self._attributes(error if std else None)
        if isinstance(self.source, RasterSource) and "geogmrf_other_inputs" not in result.attrs:
            result.attrs["geogmrf_checksums"] = checksum_attribute(
                result, self.source.geometry, [axis.positions for axis in stack_axes(self.source.stack)]
            )
        kept = Kept(replace(self, std_error=error), fingerprint(result))
        result = on_gpu(result) if self.gives_cupy else result
        POSTERIORS_OF_RESULTS[id(result)] = kept
        weakref.finalize(result, POSTERIORS_OF_RESULTS.pop, id(result), None)
        return result

    def sample(self, n: int = 1, seed: int | None = None) -> Any:
        """Conditional simulations, along a dimension ``draw`` or in columns ``draw_0``, ``draw_1``, ..."""
        check_count("n", n, 1)
        refuse_too_many_draws(
            n, self._n_rows * max(len(self.models), self.n_together * isinstance(self.whole, Part))
        )
        check_count("seed", seed := self.seed if seed is None else seed, 0)
        draws = self.whole.draws(n, seed).reshape(n, -1, self._n_rows)
        return self._layers("draw", range(n), self.transform.inverse(draws))

    def quantile(self, q: ArrayLike) -> Any:
        """The value that the field stays below with probability ``q``: one number, or several."""
        probabilities = pd.unique(np.ravel(np.asarray(q, dtype=np.float64)))
        if probabilities.size == 0 or not ((probabilities > 0) & (probabilities < 1)).all():
            raise ValueError(f"q must lie between 0 and 1, as in quantile([0.05, 0.95]), not {q!r}.")
        mean, std = self._marginals()
        quantiles = np.stack([self.transform.quantile(mean, std, p) for p in probabilities])
        if np.ndim(q) == 0:
            return self._map("quantile", quantiles[0])
        return self._layers("quantile", probabilities.tolist(), quantiles)

    def exceedance(self, threshold: float) -> Any:
        """The probability that the field is above a threshold."""
        _check_number("threshold", threshold)
        return self._map("exceedance", self.transform.exceedance(*self._marginals(), threshold))

    def regional_mean(
        self, polygons: Any = None, over: Hashable | list[Hashable] | None = None
    ) -> pd.DataFrame:
        """The area-weighted mean over each polygon, or over everything, with its joint uncertainty.

        There is a row for each polygon and slice. ``over`` names dimensions of a stack to average along too,
        such as "time". ``lower`` and ``upper`` bound a 95% interval, and ``area`` is how much of the polygon
        has a value: in km² on lon/lat data, else in squared map units. Rates are weighted by their
        ``exposure``, which then takes the place of ``area``.
        """
        table, n_summed = self._totals(polygons, over)
        table.iloc[:, :-1] = table.iloc[:, :-1].div(n_summed * table.iloc[:, -1], axis=0)
        return table

    def regional_total(
        self, polygons: Any = None, over: Hashable | list[Hashable] | None = None
    ) -> pd.DataFrame:
        """The sum of value times area over each polygon, and along ``over``, as in ``regional_mean``.

        For rates it is the sum of rate times exposure: the expected count.
        """
        table = self._totals(polygons, over)[0]
        if self._are_rates and "exposure" not in table:
            raise ValueError(
                "The grid's cells have no exposure, so their rates give no count. Multiply the draws of "
                "sample() by a raster of the exposure, and sum those."
            )
        return table

    def _totals(self, polygons: Any, over: Hashable | list[Hashable] | None) -> tuple[pd.DataFrame, int]:
        is_apart = self.n_together == 1 or isinstance(self.whole, Independent)

        def summed(one: Slice, weights: sparse.csr_array) -> dict[str, Rows]:
            is_exact = is_apart or weights.shape[0] <= MAX_EXACT_SUMS
            return weighted_sums(one, weights, self.transform, self.std_error, self.seed, is_exact)

        return regional_totals(self.source, self.whole, polygons, over, summed)

    @property
    def coefficients(self) -> pd.DataFrame:
        """The effect of one unit of each covariate without gaps, on the transformed scale if there is one."""
        tables = [
            pd.DataFrame(
                {"posterior_mean": mean.ravel(), "posterior_std": np.linalg.norm(root, axis=-1).ravel()}
            )
            for mean, root in (one.coefficients for one in self.slices)
        ]
        return by_slice(pd.concat(tables), self.source.stack, pd.Index(self.regressors, name="covariate"))

    def correlation(self, place: Any, at: Mapping[str, Any] | None = None) -> Any:
        """How the errors everywhere go with the error at one place, on the transformed scale."""
        correlation = correlation_with(self.whole, self._row(place, at), self.std_error)
        return self._map("correlation", correlation.reshape(-1, self._n_rows))

    def with_observation(
        self, place: Any, value: float, noise_std: float | None = None, at: Mapping[str, Any] | None = None
    ) -> Self:
        """A new posterior that has also seen this measurement. The model is not fitted again."""
        _check_number("value", value)
        row, depth = self._row(place, at), self.n_added + 1
        own = self.source.slices[row // self._n_rows]
        known = own.noise_std if noise_std is None else float(checked_noise(noise_std))
        if isinstance(own, Rates) and known is None and (exposure := own.exposure[row % self._n_rows]) > 0:
            after = with_count(self.whole, row, float(value), exposure, depth)
        elif self._are_rates and (value <= 0 or known is None):
            raise ValueError(
                "Without an exposure at that place to say how exact it is, a rate must be above 0 and have a "
                "noise_std."
            )
        else:
            known = known if isinstance(known, float) else None
            after = with_measurement(self.whole, row, float(value), known, self.transform, depth)
        return replace(self, whole=after, n_added=depth)

    def best_next_place(self) -> Any:
        """Where one more measurement would remove most variance, among a sample of uncertain places."""
        if len(self.models) > 1:
            raise ValueError("This is a stack. Select one slice first, as with posterior.isel(time=0).")
        row = most_informative_row(self.whole, self.source.areas(None), self.std_error, self.seed)
        return self.source.place(row)

    def isel(self, **indexers: Any) -> Self:
        """Some slices of a stack, selected by position as in xarray. They keep what the others told them."""
        if not indexers:
            return self
        source, numbers = self.source.isel(indexers)
        if not numbers:
            raise ValueError("That selects no slice.")
        whole = selected(self.whole, numbers, self._n_rows)
        suspects = [
            (new, *one[1:]) for new, old in enumerate(numbers) for one in self.suspects if one[0] == old
        ]
        models = [self.models[i] for i in numbers]
        return replace(self, source=source, models=models, whole=whole, suspects=suspects)

    def sel(self, method: str | None = None, **labels: Any) -> Self:
        """As ``isel``, but by label, as in ``sel(time="2020-03")``. ``method`` may be "nearest"."""
        return self.isel(**positions_of(self.source.stack, labels, method))

    def _row(self, place: Any, at: Mapping[str, Any] | None) -> int:
        if not isinstance(at, Mapping | None):
            raise TypeError(f"at= names the dimension too, as in at={{'time': {at!r}}}.")
        numbers = self.source.stack.isel(positions_of(self.source.stack, at or {})).values
        if numbers.size != 1:
            raise ValueError(
                f"{numbers.size} slices of a stack are meant. Name one slice, "
                "as with at={'time': '2020-03-01'}, or select it first with posterior.isel(time=0)."
            )
        return int(numbers.item()) * self._n_rows + self.source.locate(place)

    def __repr__(self) -> str:
        observed = sum(int((~np.isnan(one.values)).sum()) for one in self.source.slices) + self.n_added
        return (
            f"<Posterior: {len(self.slices)} slice(s) of {self.source.slices[0].values.size:,} places, "
            f"{observed:,} observations>"
        )

    def _each(self, description: str) -> Iterator[Slice]:
        return track(self.slices, description) if len(self.slices) > 1 else iter(self.slices)

    def _marginals(self) -> tuple[Rows, Rows]:
        pairs = np.array([(one.mean, one.std(self.std_error)) for one in self._each("Filling slices")])
        return pairs[:, 0], pairs[:, 1]

    def _variables(self, number: int, std: bool, error: float) -> dict[str, Any]:
        one, observations = self.slices[number], self.source.slices[number]
        if isinstance(observations, Rates):
            moments = observations.moments(one.mean, one.std(error), std)
        else:
            moments = field_moments(one, self.transform, observations.noise_std, std, error)
        observed = ~np.isnan(observations.values)
        return {
            "filled": np.where(observed, observations.values, moments["posterior_mean"]),
            **moments,
            "is_observed": observed,
        }

    def _attributes(self, std_error: float | None) -> dict[str, Any]:
        noise, grid = self.source.slices[0].noise_std, self.source.graph.grid
        needs = {
            "graph": not isinstance(self.source, RasterSource),
            "covariates": self.source.covariate_names,
            "noise_std": isinstance(noise, np.ndarray),
            "exposure": self._are_rates,
            "added observations": self.n_added,
        }
        attributes = provenance(
            self.models,
            seed=int(self.seed),
            std_error=std_error,
            noise_std=noise if isinstance(noise, float) else None,
            needs=[name for name, needed in needs.items() if needed],
            column=self.column,
            grid_shape=None if grid is None else grid.shape,
        )
        attributes |= {**self.notes, **data_notes(self.source), **suspect_notes(self.source, self.suspects)}
        names = self.source.covariate_names
        if names and (helpers := list(compress(names, ~is_complete(self.source.slices)))):
            attributes["geogmrf_covariates_with_gaps"] = ", ".join(helpers)
        if self.n_together > 1:
            attributes["geogmrf_slices_together"] = self.n_together
        if self.regressors:
            table = self.coefficients
            attributes["covariates"] = ", ".join(self.regressors)
            attributes["covariate_coefficients"] = table["posterior_mean"].tolist()
            attributes["covariate_coefficient_stds"] = table["posterior_std"].tolist()
        return attributes

    def _on_host(self, variables: Mapping[str, Any]) -> Result:
        return wrapped_rates(self.source, variables) if self._are_rates else self.source.wrap(variables)

    def _wrap(self, variables: Mapping[str, Any]) -> Result:
        wrapped = self._on_host(variables)
        return on_gpu(wrapped) if self.gives_cupy else wrapped

    def _map(self, name: str, rows: Rows) -> Any:
        return self._wrap({name: rows})[name]

    def _layers(self, dim: str, labels: Sequence[Any], layers: Rows) -> Any:
        named = {f"{dim}_{label}": rows for label, rows in zip(labels, layers, strict=True)}
        wrapped = self._wrap(named)
        if not isinstance(wrapped, xr.Dataset):
            return wrapped[[*named, *wrapped.columns[wrapped.dtypes.astype(str) == "geometry"]]]
        return stacked_layers(wrapped[list(named)], dim, labels)


def _check_number(name: str, value: Any) -> None:
    if np.ndim(value) or np.asarray(value).dtype.kind not in "iuf" or not np.isfinite(value):
        raise ValueError(f"{name} must be one finite number, not {value!r:.60}.")
