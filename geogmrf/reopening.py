"""From a result back to its posterior."""

import json
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np
import xarray as xr
from scipy import ndimage

from geogmrf.geometry.grid import Grid
from geogmrf.geometry.network import Space
from geogmrf.inference.parts import Independent
from geogmrf.inference.slice_posterior import SlicePosterior
from geogmrf.interface.conditioning import conditioned
from geogmrf.interface.dgmrf import DGMRF, model_of
from geogmrf.interface.options import Options, transformed
from geogmrf.interface.posterior import POSTERIORS_OF_RESULTS, STD_ERROR, Posterior
from geogmrf.interface.screening import suspects_of
from geogmrf.interface.stack_axes import stack_axes
from geogmrf.io.attributes import RESULT_NAMES
from geogmrf.io.base import Result
from geogmrf.io.checksums import fingerprint, has_same_stack, is_unedited
from geogmrf.io.devices import on_host
from geogmrf.io.memory import available_bytes, needed_bytes
from geogmrf.io.rasters.axes import spatial_dims
from geogmrf.io.rasters.crs import MERCATOR_UNITS, select_raster
from geogmrf.io.rasters.geometry import read_geometry
from geogmrf.io.rasters.source import RasterSource
from geogmrf.transforms import Transform

# How far a new solve may be from an unedited result, which was solved in tiles or by another version.
_TYPICAL_STDS, _LARGEST_STDS, _STD_RATIO, _SPREAD_RATIO = 0.5, 6.0, 1.3, 1.5
_ROUGH_STD_ERROR = 0.1
# Earlier versions gave stds up to twice as wide within so many cells of a barrier.
_BARRIER_REACH = 3


class _AsStored(Options):
    """A result's model has filled these very cells, so it is neither converted nor refused."""

    def applied_to(self, space: Space, units: str) -> Self:
        return self


class _AsInFormat1(_AsStored):
    """As results were made whose model is of format 1."""

    def applied_to(self, space: Space, units: str) -> Self:
        """Mercator's metres were metres."""
        if (
            self.model
            and isinstance(space, Grid)
            and (self.model.units, space.units) == ("m", MERCATOR_UNITS)
        ):
            return replace(self, model=replace(self.model, units=MERCATOR_UNITS))
        return self

    @property
    def scale(self) -> Transform:
        """A value at a bound was not censored."""
        scale = copy(super().scale)
        scale.bounds = Transform.bounds
        return scale


def posterior_of(result: Result) -> Posterior | None:
    """The posterior behind a result, without fitting again. None if it cannot be had, or after an edit.

    The object that ``interpolate`` returned has one. So does a raster result that was copied, or
    opened from a file without Dask, if memory would hold its fill. It must not be cropped, nor have taken
    what a result does not store: ``grid=``, covariates, an exposure, per-cell noise or several models.
    """
    kept, result = POSTERIORS_OF_RESULTS.get(id(result)), on_host(result)
    if kept is not None and kept.fingerprint == fingerprint(result):
        return kept.posterior
    if not isinstance(result, xr.Dataset) or not _can_be_repeated(result):
        return None
    model = model_of(result)
    try:
        return _repeated(result, model)
    except ValueError:  # Only an edit makes a result unfit to be filled.
        return None


def _can_be_repeated(result: xr.Dataset) -> bool:
    needed = ("filled", "is_observed", "posterior_mean")
    return (
        {"geogmrf_model", "geogmrf_seed", "geogmrf_grid_shape"} <= result.attrs.keys()
        and "geogmrf_other_inputs" not in result.attrs
        and all(name in result for name in needed)
        # Chunks may stand for a fill that has yet to be computed.
        and all(result[name].chunks is None for name in RESULT_NAMES if name in result)
    )


def _repeated(result: xr.Dataset, model: DGMRF) -> Posterior | None:
    attributes, mean, filled = result.attrs, result["posterior_mean"], select_raster(result, "filled")
    geometry, checksums = read_geometry(filled), attributes.get("geogmrf_checksums")
    if "{} x {}".format(*geometry.grid.shape) != attributes["geogmrf_grid_shape"]:
        return None
    # A part of a stack that was filled together cannot tell what the other slices said.
    n_slices, n_together = filled.size // geometry.grid.n_cells, attributes.get("geogmrf_slices_together")
    if n_together not in (None, n_slices):
        return None
    # So far no value has been read from a file.
    if needed_bytes(geometry.grid.n_cells, n_slices) > available_bytes():
        return None
    if checksums is not None and not is_unedited(result, geometry, checksums):
        return None
    observations = filled.copy(data=np.where(result["is_observed"] == 1, filled, np.nan)).compute()
    # They were taken for data once, even if the extremes look like nodata.
    observations.attrs["valid_range"] = float(observations.min()), float(observations.max())
    observations.encoding = {key: name for key, name in filled.encoding.items() if key == "grid_mapping"}
    known, is_format_1 = mean.notnull(), json.loads(attributes["geogmrf_model"])["version"] == 1
    options = (_AsInFormat1 if is_format_1 else _AsStored)(
        model=model,
        per_slice=n_together is None,
        domain=known.any([dim for dim in known.dims if dim not in spatial_dims(known)]),
        noise_std=attributes.get("geogmrf_noise_std"),
        seed=int(attributes["geogmrf_seed"]),
    )
    std_error = float(attributes.get("geogmrf_std_error", STD_ERROR))
    posterior = conditioned(observations, None, replace(options, screen=False), std_error)
    if _was_screened(mean, posterior):
        posterior = conditioned(observations, None, options, std_error)
    if checksums is None and not _agrees(result, posterior, is_format_1):
        return None
    # Its model was given to this repeat, but perhaps not to the fill.
    notes = {key: attributes[key] for key in posterior.notes if key in attributes}
    posterior = replace(posterior, notes=notes, column=attributes.get("geogmrf_column"))
    source = posterior.source
    assert isinstance(source, RasterSource)
    positions = [axis.positions for axis in stack_axes(source.stack)]
    if n_together and checksums is not None and not has_same_stack(result, geometry, positions, checksums):
        return None
    if posterior.transform.name is None and "posterior_std" in result:
        means, stds = source.rows(mean), source.rows(result["posterior_std"])
        solved = posterior.whole.slices if isinstance(posterior.whole, Independent) else [posterior.whole]
        means, stds = (rows.reshape(len(solved), -1) for rows in (means, stds))
        for one, mean_rows, std_rows in zip(solved, means, stds, strict=True):
            if isinstance(one, SlicePosterior):
                one.remember(mean_rows, std_rows, posterior.std_error)
    return posterior


def _was_screened(mean: xr.DataArray, trusting: Posterior) -> bool:
    """Whether at its suspects a mean is nearer to what is expected there than to what trusting them gives."""
    source, scale = trusting.source, trusting.transform
    assert isinstance(source, RasterSource)
    found = suspects_of(source, [transformed(one, scale) for one in source.slices])
    balance = 0.0
    for (rows, expected), stored, one in zip(found, source.rows(mean), trusting.slices, strict=True):
        if rows.size:
            misses = np.abs(stored[rows] - scale.inverse(np.stack([one.mean[rows], expected])))
            balance += float(np.sum(misses[0] - misses[1]))
    return balance > 0


def _agrees(result: xr.Dataset, posterior: Posterior, is_format_1: bool) -> bool:
    """Whether a result without checksums, as a chunked one is, holds what its model makes of its data."""
    filled, mean, is_observed = result["filled"], result["posterior_mean"], result["is_observed"] == 1
    if not filled.where(~is_observed).equals(mean.where(~is_observed)):
        return False
    stds = [name for name in ("posterior_std", "predictive_std") if name in result]
    if is_format_1 and len(stds) == 2 and (noise := result.attrs.get("geogmrf_noise_std")):
        # Known noise counted as roughness then, so the field's std is checked through the predictive one.
        field, predictive = result[stds.pop(0)], result["predictive_std"]
        if not np.allclose(np.hypot(field, noise), predictive, 1e-4, 0, equal_nan=True):
            return False
    is_open = _far_from_barriers(mean)
    # The mean is linear in the data, so it cannot show a change of scale.
    if not stds or not (is_open & ~is_observed).any() and not is_open.all():
        spread = np.std(posterior.transform.forward(filled.values[is_observed.values]), dtype=np.float64)
        if spread and not _is_near(spread / posterior.model.scale, _SPREAD_RATIO):
            return False
    again = posterior.result(std_error=max(posterior.std_error, _ROUGH_STD_ERROR))
    rounding = 1e-6 * abs(again["posterior_mean"]) + np.finfo(np.float32).tiny
    errors = abs(mean - again["posterior_mean"]) / (again["predictive_std"] + rounding)
    if is_format_1:  # Barriers bent the mean in another way, all through the gaps that touch them.
        errors = errors * ~_through_gaps(~is_open, ~is_observed)
    ratios = [(result[name] + rounding) / (again[name] + rounding) for name in stds]
    return all(
        errors.where(part).median() < _TYPICAL_STDS
        and errors.where(part).max() < _LARGEST_STDS
        and all(
            _is_near(float(ratio.where(part & is_open).median()), _STD_RATIO)
            for ratio in ratios
            if (part & is_open).any()
        )
        for part in (is_observed, ~is_observed & errors.notnull())
        if part.any()
    )


def _far_from_barriers(mean: xr.DataArray) -> xr.DataArray:
    is_open = mean.notnull()
    for dim in tuple(spatial_dims(mean)) * _BARRIER_REACH:
        is_open = is_open & is_open.shift({dim: 1}, True) & is_open.shift({dim: -1}, True)
    return is_open


def _through_gaps(start: xr.DataArray, is_gap: xr.DataArray) -> xr.DataArray:
    """Those cells, and the gaps that join them within a slice."""
    shape = [3 if dim in spatial_dims(start) else 1 for dim in start.dims]
    return start.copy(data=ndimage.binary_propagation(start, np.ones(shape), is_gap.transpose(*start.dims)))


def _is_near(ratio: float, factor: float) -> bool:
    return 1 / factor < ratio < factor
