"""From the keywords of the public functions to data on the model's scale, and fitted models."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import xarray as xr

from geogmrf.fitting.copies import without_copies
from geogmrf.fitting.dispatch import fit_model
from geogmrf.geometry.network import Network, Points, Space
from geogmrf.interface.dgmrf import DGMRF
from geogmrf.interface.disjoint_copies import disjoint_copies
from geogmrf.interface.transfer import transferred
from geogmrf.io.base import Source
from geogmrf.io.counts import RATE_UNITS, as_rates, naming_exposure, with_equal_neighbours
from geogmrf.io.devices import device_for, on_host
from geogmrf.io.dispatch import open_source, places_dim, selected
from geogmrf.io.graph import Graph
from geogmrf.io.units import value_units
from geogmrf.kernels.device import device_named
from geogmrf.model.observations import Floats, Observations
from geogmrf.progress import track
from geogmrf.transforms import Transform, get_transform

_FITTING_KEYWORDS = ("layers", "levels", "trend")


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    """The keywords that the public functions share. ``interpolate`` describes them."""

    graph: Graph | None = None
    grid: Any = None
    time: Hashable | None = None
    covariates: Any = None
    domain: Any = None
    noise_std: Any = None
    exposure: Any = None
    transform: str | None = None
    screen: bool = True
    model: DGMRF | None = None
    layers: int | None = None
    levels: int | None = None
    trend: str | None = None
    method: str = "likelihood"
    per_slice: bool = False
    seed: int = 0
    device: str = "cpu"
    value_units: str = ""
    """No keyword: it comes from the data."""

    def __post_init__(self) -> None:
        get_transform(self.transform)
        check_count("seed", self.seed, 0)
        device_named(self.device)
        if self.seed >= 2**63:
            raise ValueError(f"seed must be below 2**63, not {self.seed}.")
        if self.exposure is not None:
            if self.noise_std is not None or self.transform not in (None, "log"):
                raise ValueError(
                    "Counts have their own noise and scale. With exposure=, drop noise_std= and transform=."
                )
            object.__setattr__(self, "transform", "log")
        if self.model is None:
            return
        if not isinstance(self.model, DGMRF):
            raise TypeError(
                f"model= takes a model from geogmrf.fit or geogmrf.load, not {type(self.model).__name__}."
            )
        if self.method not in ("likelihood", self.model.method) or any(
            getattr(self, name) is not None for name in _FITTING_KEYWORDS
        ):
            raise ValueError("layers, levels, trend and method steer a fit. Leave them out with model=.")
        if self.exposure is not None and self.model.transform != "log":
            raise ValueError("Counts need a model of the log of their rate. Fit one with exposure=.")
        if self.transform not in (None, self.model.transform, self.scale.family):
            raise ValueError(
                f"The model was fitted with transform={self.model.transform!r}, not {self.transform!r}. "
                "Leave transform= out, or fit again."
            )

    @classmethod
    def of(cls, keywords: Mapping[str, Any], data: Any = None) -> Self:
        names = [own.name for own in fields(cls) if own.name != "value_units"]
        if unknown := [name for name in keywords if name not in names]:
            raise TypeError(f"Unknown keywords {unknown}. Choose from {names}.")
        return cls(**{**keywords, "device": device_for(data, keywords.get("device"))})

    @property
    def companions(self) -> dict[str, Any]:
        """An exposure stands in the place of the noise."""
        noise_std = self.noise_std if self.exposure is None else self.exposure
        return on_host({"covariates": self.covariates, "domain": self.domain, "noise_std": noise_std})

    def with_companions(self, companions: Mapping[str, Any]) -> Self:
        """The way back from ``companions``."""
        named = dict(companions)
        if self.exposure is not None:
            named["exposure"] = named.pop("noise_std")
        return replace(self, **named)

    @property
    def scale(self) -> Transform:
        return get_transform(self.transform if self.model is None else self.model.transform)

    def suited_to(self, samples: Sequence[Floats]) -> Self:
        """With what the transform takes from the values that a model is to be fitted to."""
        return self if self.model is not None else replace(self, transform=self.scale.suited_to(samples).name)

    def with_models(self, models: Sequence[DGMRF]) -> "Options":
        """Options that fit nothing, but give each slice its model."""
        kept = {"per_slice": self.per_slice, "seed": self.seed, "device": self.device}
        return _Fitted(**kept, model=models[0], slice_models=models)  # type: ignore[arg-type]

    def opened(self, data: Any, column: Hashable | None) -> tuple[Source, Self]:
        """The source, and these options as they apply to it."""
        source = self.source(data, column)
        return source, self.applied_to(source.graph.space, value_units(on_host(data), column))

    def applied_to(self, space: Space, units: str) -> Self:
        """With any model in the data's units, which a fitted one will record."""
        if self.exposure is None and self.model and self.model.value_units == RATE_UNITS:
            raise ValueError("This is a model of counts. Pass their exposure=, or fit a new model.")
        units = units if self.exposure is None else RATE_UNITS
        model = self.model and transferred(self.model, space, units, has_own_cells=self.grid is None)
        return replace(self, model=model, value_units=units)

    def source(self, data: Any, column: Hashable | None) -> Source:
        if self.exposure is None:
            source = self._source(data, column)
            return self._for_counts(source) if self.model and self.model.value_units == RATE_UNITS else source
        if isinstance(self.exposure, str) and self.exposure == column:
            raise ValueError(
                f"{column!r} holds the counts, so it cannot be their exposure. Name the population."
            )
        with naming_exposure():
            return self._for_counts(as_rates(self._source(data, column)))

    def _for_counts(self, source: Source) -> Source:
        return with_equal_neighbours(source) if self.graph is None and source.slices[0].are_areas else source

    def _source(self, data: Any, column: Hashable | None) -> Source:
        return open_source(
            on_host(data),
            column,
            graph=self.graph,
            grid=on_host(self.grid),
            time=self.time,
            **self.companions,
        )

    def chunked(self, data: Any, column: Hashable | None) -> tuple[xr.DataArray, dict[str, Any]] | None:
        """The raster and its companions, if it is held in Dask chunks. Stations are always loaded."""
        if not isinstance(data, xr.DataArray | xr.Dataset) or self.grid is not None:
            return None
        array, companions = selected(on_host(data), column, None, self.time, self.companions)
        is_lazy = array.chunks and array.ndim > 1 and places_dim(array, self.graph) is None
        return (array, companions) if is_lazy else None

    def kept(self) -> dict[Hashable, Any]:
        """What later solves may take over from earlier ones. Only options ``with_models`` keep anything."""
        return {}

    def given_models(self, n_slices: int) -> list[DGMRF]:
        return [self.model] * n_slices if self.model else []

    def models(self, space: Space, slices: Sequence[Observations]) -> list[DGMRF]:
        """The model of each slice, given or fitted. The slices are on the model's scale."""
        if self.model is not None:
            return self.given_models(len(slices))
        observed = [one for one in slices if not is_empty(one)]
        if not self.per_slice:
            return [self.fit(space, observed)] * len(slices)
        fitted = {one: self.fit(space, [one]) for one in track(observed, "Fitting slices")}
        return [fitted.get(one, fitted[observed[0]]) for one in slices]

    def fit(self, space: Space, slices: Sequence[Observations]) -> DGMRF:
        slices = [without_copies(one) for one in slices]
        if isinstance(space, Network) and not isinstance(space, Points) and len(slices) > 1:
            space, joined = disjoint_copies(space, slices)
            slices = [joined]
        settings = {name: getattr(self, name) for name in (*_FITTING_KEYWORDS, "method", "seed", "device")}
        return DGMRF.of(
            replace(
                fit_model(space, slices, **settings), transform=self.transform, value_units=self.value_units
            )
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class _Fitted(Options):
    slice_models: Sequence[DGMRF]
    _kept: dict[Hashable, Any] = field(default_factory=dict)

    def kept(self) -> dict[Hashable, Any]:
        return self._kept

    def given_models(self, n_slices: int) -> list[DGMRF]:
        return list(self.slice_models)


def check_count(name: str, value: Any, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}.")


def is_empty(observations: Observations) -> bool:
    return bool(np.isnan(observations.values).all())


def transformed(observations: Observations, transform: Transform) -> Observations:
    values, noise = transform.forward(observations.values), observations.noise_std
    if noise is not None:
        noise = transform.forward_noise(observations.values, noise)
    return replace(observations, values=values, noise_std=noise)
