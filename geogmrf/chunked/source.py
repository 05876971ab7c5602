"""A chunked raster and its companions, as one lazy array in the canonical layout."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr

from geogmrf.chunked.blocks import Channels
from geogmrf.chunked.regions import with_holes
from geogmrf.interface.stack_axes import stack_axes
from geogmrf.io.graph import Graph
from geogmrf.io.rasters.domain import centres_within, domain_kind, mask_stack, single_mask, united
from geogmrf.io.rasters.reading import RasterReading, refuse_empty_covariate
from geogmrf.stacks.lags import Axis

# The side of a tile. Larger ones spend less on halos, and smaller ones need less memory. A multiple of 64.
TILE = 512


def retiled(array: da.Array, chunks: Any) -> da.Array:
    """By plain tasks, since peer-to-peer rechunking would read everything for the smallest window."""
    return array.rechunk(chunks, method="tasks")


class ChunkedRaster(RasterReading):
    """Making one computes nothing, so values are checked only when they are read."""

    def __init__(
        self,
        raster: xr.DataArray,
        transform: str | None,
        *,
        graph: Graph | None,
        covariates: Any,
        domain: Any,
        noise_std: Any,
        screen: bool = True,
    ) -> None:
        super().__init__(raster, load=False)
        self.side = TILE
        self.grid, self._canonical = self.geometry.grid, self.geometry.to_canonical(self.raster)
        self.values = self._tiled(self._canonical)
        """Of shape (slices, rows, columns)."""
        covariates, domain, noise_std = _lazy([covariates, domain, noise_std], self.side)
        self.domain = None if domain is None else self._read_domain(domain)
        if (own := self.graph_domain(graph)) is not None:
            self.domain = da.from_array(own, self.side) & (True if self.domain is None else self.domain)
        self.has_only_holes = isinstance(domain, str) and own is None

        named, noise = self.companions(covariates, noise_std)
        self._covariates, self.axes = named, stack_axes(self.stack)
        self.helpers: dict[str, da.Array] = {}
        """The covariates that ``find_gaps`` has set aside. They are NaN outside the domain."""
        self.n_own = self.n_slices
        """Any further slices are made of helpers."""
        rasters = [*named.values(), *([noise] if isinstance(noise, xr.DataArray) else [])]
        self._layers = [self.values, *map(self._tiled, rasters)]
        self.noise: Any = self._layers[-1] if isinstance(noise, xr.DataArray) else noise
        known = None if isinstance(noise, xr.DataArray) else noise
        self.channels = Channels(
            tuple(named),
            known,
            len(rasters) > len(named),
            self.domain is not None,
            transform,
            screen,
            self.grid.shape[1] * self.grid.wraps,
        )

    def find_gaps(self) -> None:
        """Read the covariates, and move those with gaps in the domain from the channels to ``helpers``."""
        layers = dict(zip(self._covariates, self._layers[1:], strict=False))
        (has_nan,) = dask.compute({name: np.isnan(one.data).any() for name, one in self._covariates.items()})
        # A domain can be costly, so it is asked only about these.
        inside = True if self.domain is None else self.domain
        gaps = {name: da.isnan(layers[name]) for name in layers if has_nan[name]}
        (found,) = dask.compute(
            {name: ((own & inside).any(), (~own & inside).any()) for name, own in gaps.items()}
        )
        for name, (has_gaps, has_values) in found.items():
            refuse_empty_covariate(name, has_values)
            if has_gaps:
                self.helpers[name] = da.where(inside, layers.pop(name), np.nan)
            else:
                layers[name] = da.where(gaps[name], 0, layers[name])
        self._layers[1 : 1 + len(self._covariates)] = layers.values()
        self.channels = replace(self.channels, covariate_names=tuple(layers))

    def extended(self, helpers: da.Array, covariates: np.ndarray, axes: list[Axis]) -> "ChunkedRaster":
        """With further slices, which have these constant covariates and no known noise."""
        layers, constants, channels = list(self._layers), covariates.tolist(), self.channels
        if channels.noise_std is not None:
            layers.append(da.full_like(self.values, channels.noise_std))
            channels = replace(channels, noise_std=None, has_noise_raster=True)
        constants += [np.nan] * channels.has_noise_raster
        further = [helpers, *(da.full_like(helpers, constant) for constant in constants)]
        other = self._with_layers([*map(da.concatenate, zip(layers, further, strict=True))], axes)
        other.channels, other.helpers = channels, {}
        return other

    def one_slice(self, number: int) -> "ChunkedRaster":
        other = self._with_layers([layer.blocks[number] for layer in self._layers], [])
        other.n_own, other.helpers = 1, {name: layer.blocks[number] for name, layer in self.helpers.items()}
        return other

    def _with_layers(self, layers: Sequence[da.Array], axes: list[Axis]) -> "ChunkedRaster":
        other = copy.copy(self)
        other._layers, other.values, other.n_slices, other.axes = (
            list(layers),
            layers[0],
            len(layers[0]),
            axes,
        )
        return other

    def on_model_scale(self, values: da.Array, noise_std: da.Array) -> "ChunkedRaster":
        """With other values and their noise, which need no transform and no screening."""
        other = copy.copy(self)
        other.values, other.noise = values, noise_std
        other._layers = [values, *self._layers[1 : 1 + len(self.channels.covariate_names)], noise_std]
        other.channels = replace(
            self.channels, noise_std=None, has_noise_raster=True, transform=None, screens=False
        )
        return other

    def _tiled(self, canonical: xr.DataArray) -> da.Array:
        data = canonical.variable.data
        chunks = (*[1] * (data.ndim - 2), self.side, self.side)
        tiles = retiled(data, chunks) if canonical.chunks else da.from_array(data, chunks)
        stack = xr.Variable(canonical.dims, tiles).set_dims(dict(self._canonical.sizes)).data
        return retiled(stack, (*[1] * (stack.ndim - 2), self.side, self.side)).reshape(
            -1, *self.grid.shape, merge_chunks=False
        )

    def _read_domain(self, domain: Any) -> da.Array:
        kind, geometry = domain_kind(domain), self.geometry
        if kind == "holes":
            return with_holes((~da.isnan(self.values)).any(axis=0), self.grid.wraps)
        meta = np.empty((0, 0), bool)
        if kind == "shapes":
            y, x = (
                da.broadcast_to(da.from_array(centres, self.side), self.grid.shape, self.values.chunks[1:])
                for centres in geometry.centres()
            )
            area = da.from_array(np.array(united(domain, geometry), object))
            return da.map_blocks(centres_within, area, y, x, geometry.spherical, meta=meta)
        masks = da.asarray(mask_stack(domain, geometry).data)
        masks = retiled(masks, (*[-1] * (masks.ndim - 2), self.side, self.side))
        return masks.map_blocks(single_mask, drop_axis=list(range(masks.ndim - 2)), meta=meta)

    def chunks(self, basins: da.Array | None = None) -> da.Array:
        """Of shape (slices, channels, rows, columns). Without ``basins``, the whole domain counts as one."""
        layers = list(self._layers)
        if self.domain is not None:
            inside = self.domain[None] if basins is None else basins
            layers.append(da.broadcast_to(inside, self.values.shape, self.values.chunks))
        return da.map_blocks(
            _stacked,
            *layers,
            new_axis=1,
            chunks=(self.values.chunks[0], (len(layers),), *self.values.chunks[1:]),
            meta=np.empty((0,) * 4, np.result_type(*(layer.dtype for layer in layers))),
        )

    @property
    def stack(self) -> xr.DataArray:
        """The dimensions and labels of the slices."""
        return self._canonical.isel(dict.fromkeys(self._canonical.dims[-2:], 0))

    def wrap(self, variables: Mapping[str, da.Array]) -> xr.Dataset:
        """Label arrays of shape (slices, rows, columns), in the even chunks that Zarr needs."""
        result, dims = self.labelled(variables, merge_chunks=False), self._canonical.dims
        for array in result.values():
            array.data = retiled(array.data, [self.side if dim in dims[-2:] else 1 for dim in array.dims])
        return result


def _lazy(companion: Any, side: int) -> Any:
    """In chunks, so that one that is still in its file stays there."""
    if isinstance(companion, xr.Dataset):
        return companion.map(_lazy, keep_attrs=True, args=(side,))
    if isinstance(companion, xr.DataArray) and companion.ndim and not companion.chunks:
        return companion.copy(deep=False, data=companion.variable.chunk(side).data)
    if isinstance(companion, dict):
        return {name: _lazy(part, side) for name, part in companion.items()}
    return [_lazy(part, side) for part in companion] if type(companion) in (list, tuple) else companion


def _stacked(*layers: np.ndarray) -> np.ndarray:
    return np.stack(layers, axis=1)
